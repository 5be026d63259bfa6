"""The kinds `Conv` and `ConvTranspose`, and ONNX's ops of these kinds."""

from collections.abc import Sequence
from typing import ClassVar

from shapestep.dims import Dim, Shape, eq, maximum
from shapestep.ir import Node
from shapestep.ops.core.operands import Broken, Operands
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.spatial.convolution import Convolution, TransposedConvolution
from shapestep.ops.spatial.window import Window, auto_pad, onnx_padded, onnx_windows


class Conv(Convolution):
    """`conv(x, weights) + bias` on reals, followed by nothing but TFLite's fused activation."""

    operand_names = ("input", "weight", "bias")

    def with_padding(
        self, at: ShapeContext, lengths: Shape, before: Sequence[int], after: Sequence[int]
    ) -> Node:
        """The node that takes an input of these spatial lengths, and adds so many more zeros itself.

        Raises `Broken` if the dialect cannot state that padding.
        """
        raise Broken("its padding cannot be changed")


class ConvTranspose(TransposedConvolution):
    """`conv_transpose(x, weights) + bias` on reals, followed by nothing but TFLite's fused activation."""

    operand_names: ClassVar[Sequence[str]] = ("input", "weight", "bias")


class OnnxConvolution(Convolution):
    """Reads the window as ONNX's Conv describes it."""

    def windows(self, at: Operands) -> Sequence[Window]:
        return onnx_padded(self, _stated_windows(self, at), self.lengths(at))


@onnx_op("Conv")
class OnnxConv(OnnxConvolution, Conv):
    def with_padding(
        self, at: ShapeContext, lengths: Shape, before: Sequence[int], after: Sequence[int]
    ) -> Node:
        mode, added = auto_pad(self), (*before, *after)
        if mode.startswith("SAME"):
            raise Broken("its own padding follows from the padded size")
        own = (mode == "NOTSET" and self.attr("pads", None)) or [0] * len(added)
        return self.node.with_attr("auto_pad", "NOTSET").with_attr("pads", tuple(map(sum, zip(own, added))))


class ChannelsFirstTransposed(TransposedConvolution):
    """The weights are `[input channels, output channels per group, ...]`, as in ONNX and torch."""

    output_channel_axis = 1
    input_channel_axis = 0

    def filter_count(self, at: Operands) -> Dim:
        (taken, count), groups = at.shape(1)[:2], self.groups(at)
        at.require(eq(self.channels(at), taken), "the input must have the channels that the weights take")
        at.require(eq(taken % groups, 0), "the input channels must divide into the groups")
        return count * groups

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        reach = window.reach(length)
        at.require(reach >= 1, "the padding must leave some output")
        return reach


@onnx_op("ConvTranspose")
class OnnxConvTranspose(ChannelsFirstTransposed, ConvTranspose):
    def windows(self, at: Operands) -> Sequence[Window]:
        """`output_padding` counts as negative padding at the end."""
        windows, lengths = _stated_windows(self, at), self.lengths(at)
        extras = self.attr("output_padding", None) or (0,) * len(windows)
        targets = (self.attr("output_shape", None) or (None,) * len(windows))[-len(windows) :]
        at.require(len(extras) == len(targets) == len(windows), "every spatial axis needs its output size")
        return [self._trimmed(at, *axis) for axis in zip(windows, lengths, extras, targets)]

    def _trimmed(self, at: Operands, window: Window, length: Dim, extra: int, target: int | None) -> Window:
        mode = auto_pad(self)
        if target is None and not mode.startswith("SAME"):
            return window._replace(pad_after=window.pad_after - extra)
        full = window.padded(0, -extra).reach(length)
        if target is None:
            excess = maximum(full - length * window.stride, 0)
        else:
            excess = full - target
            at.require(
                excess > -window.stride, "output_shape must be less than a stride beyond the last window"
            )
        return window.padded((maximum(excess, 0) + (mode != "SAME_UPPER")) // 2, excess - extra)


def _stated_windows(op: Convolution, at: Operands) -> list[Window]:
    rank, sizes = len(op.lengths(at)), op.kernel_shape(at)
    stated = op.attr("kernel_shape", None) or sizes
    if stated != sizes:
        for size, claimed in zip(sizes, stated):
            at.require(eq(size, claimed), "the weights must match kernel_shape")
    return onnx_windows(op, tuple(stated), rank)
