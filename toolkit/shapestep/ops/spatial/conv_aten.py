"""ATen's convolutions."""

from collections.abc import Sequence
from typing import ClassVar

from shapestep.dims import Dim, Shape
from shapestep.ir import Node
from shapestep.ops import Broken, Op, Operands, ShapeContext
from shapestep.ops.aten.base import aten_op, stated_rank
from shapestep.ops.spatial.conv import ChannelsFirstTransposed, Conv, ConvTranspose
from shapestep.ops.spatial.convolution import Convolution
from shapestep.ops.spatial.window import Window
from shapestep.ops.spatial.window_aten import AtenWindowed


class _Convolution(AtenWindowed, Convolution):
    def axis_count(self, at: Operands) -> int:
        at.require(at.rank(1) >= 3, "the weights must have a spatial axis")
        return at.rank(1) - 2

    def groups(self, at: Operands) -> Dim:
        [groups] = self.ints(at, "groups", 1)
        at.require(groups >= 1, "there must be at least one group")
        return groups

    def kernel_shape(self, at: Operands) -> Shape:
        return at.shape(1)[2:]

    def windows(self, at: Operands) -> Sequence[Window]:
        mode = self.attr("padding", 0)
        pads = self.each(at, "", 0) if isinstance(mode, str) else self.each(at, "padding", 0)
        stated = self.stated_windows(at, self.each(at, "stride", 1), pads)
        return [w.padded((w.span - 1) // 2, w.span - 1) for w in stated] if mode == "same" else stated


@aten_op("convolution _convolution conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding")
@aten_op("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
class AtenConvolution(_Convolution):
    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        """Passes take the channels of the kinds `Conv` and `ConvTranspose` to be on axis 1."""
        is_batched = len({stated_rank(value) for value in node.reads[:2]}) == 1
        if node.attrs.get("transposed") or "transpose" in node.op:
            return AtenConvTranspose if is_batched else AtenTransposedConvolution
        return AtenConv if is_batched else cls


class AtenConv(_Convolution, Conv):
    def with_padding(
        self, at: ShapeContext, lengths: Shape, before: Sequence[int], after: Sequence[int]
    ) -> Node:
        own = self.attr("padding", (0,))
        if before != after or not all(isinstance(amount, int) for amount in own):
            raise Broken("its own padding is not in numbers, or the two sides of an axis would differ")
        return self.node.with_attr("padding", tuple(map(sum, zip(own * len(before), before))))


class AtenTransposedConvolution(_Convolution, ChannelsFirstTransposed):
    renamed: ClassVar = {"group": "groups"}

    def windows(self, at: Operands) -> Sequence[Window]:
        pairs = zip(super().windows(at), self.each(at, "output_padding", 0))
        return [window._replace(pad_after=window.pad_after - extra) for window, extra in pairs]


class AtenConvTranspose(AtenTransposedConvolution, ConvTranspose):
    pass
