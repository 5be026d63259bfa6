"""Convolutions and pools. Their input may lack the batch axis."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, maximum, product
from shapestep.ir import Node
from shapestep.ops import Datum, Fact, Op, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import INDEX, Aten, aten_op, call_with, stated_rank
from shapestep.ops.spatial.conv import Conv, ConvTranspose, OnnxConvTranspose
from shapestep.ops.spatial.convolution import Convolution, TransposedConvolution
from shapestep.ops.spatial.pool import AveragePool, MaxPool, Pool
from shapestep.ops.spatial.window import MUST_FIT, Window, Windowed, numbers
from shapestep_kernels import adaptive_pooling, pooling, windows
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.reduction import widened


def spatial_rank(op: Op) -> int:
    """The 2 of `max_pool2d`."""
    return int(re.findall(r"(\d)d", op.node.op)[0])


class _Sliding(Aten, Windowed):
    def axis_count(self, at: Operands) -> int:
        return spatial_rank(self)

    def each(self, at: Operands, name: str, default: object = ...) -> tuple[int, ...]:
        """An argument with one number for each spatial axis, or one for all."""
        found, count = self.ints(at, name, default), self.axis_count(at)
        at.require(len(found) in (1, count), f"{name} must have one number, or one for each spatial axis")
        return found * (count // len(found))

    def stated_windows(self, at: Operands, strides: Sequence[int], pads: Sequence[int]) -> list[Window]:
        dilations = self.each(at, "dilation", 1)
        at.require(min(*strides, *dilations) >= 1, "a window's stride and dilation must be at least 1")
        return list(map(Window, self.kernel_shape(at), strides, dilations, pads, pads))

    def lengths(self, at: Operands) -> Shape:
        count = self.axis_count(at)
        at.require(at.rank(0) - count in (1, 2), f"the input must have {count + 1} or {count + 2} axes")
        return at.shape(0)[-count:]

    def channels(self, at: Operands) -> Dim:
        return at.shape(0)[-len(self.lengths(at)) - 1]

    def shape(self, at: ShapeContext) -> Shape:
        lengths = self.output_lengths(at)
        return (*at.shape(0)[: -len(lengths) - 1], self.output_channels(at), *lengths)

    def evaluate(self, at: RunContext) -> list[Datum]:
        if at.rank(0) > self.axis_count(at) + 1:
            return super().evaluate(at)
        results = super().evaluate(call_with(at, [at.array(0)[None], *at.inputs[1:]]))
        return [None if result is None else result[0] for result in results]


class _Convolution(_Sliding, Convolution):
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
    pass


class AtenTransposedConvolution(_Convolution, TransposedConvolution):
    """Its weights are laid out as ONNX's are."""

    renamed: ClassVar = {"group": "groups"}
    output_channel_axis = 1
    input_channel_axis = 0
    filter_count = OnnxConvTranspose.filter_count
    output_length = OnnxConvTranspose.output_length

    def windows(self, at: Operands) -> Sequence[Window]:
        pairs = zip(super().windows(at), self.each(at, "output_padding", 0))
        return [window._replace(pad_after=window.pad_after - extra) for window, extra in pairs]


class AtenConvTranspose(AtenTransposedConvolution, ConvTranspose):
    pass


class _Pool(_Sliding, Pool):
    def kernel_shape(self, at: Operands) -> Shape:
        return self.each(at, "kernel_size")

    def windows(self, at: Operands) -> Sequence[Window]:
        strides = self.each(at, "stride" if self.attr("stride", ()) else "kernel_size")
        return self.stated_windows(at, strides, self.each(at, "padding", 0))

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        at.require(length >= 1, "a pooled axis cannot be empty")
        room = window.room(length)
        if self.ceil_mode:  # Round up, but drop a last window that would start in the padding at the end.
            room += window.stride - 1 - maximum(window.pad_after + window.stride - window.span, 0)
        at.require(room >= 0, MUST_FIT)
        return room // window.stride + 1

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        sizes = [size for size in self.attr("kernel_size") if isinstance(size, int)]
        return product([*outputs[0], *(sizes * spatial_rank(self))[: spatial_rank(self)]])


@aten_op("max_pool1d max_pool2d max_pool3d")
@aten_op("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
class AtenMaxPool(_Pool, MaxPool):
    def dtype(self, at: ShapeContext, output: int) -> DType:
        return INDEX if output else at.dtype(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, output), self.shape(at)) for output in range(len(self.node.outputs))]

    def run(self, at: RunContext) -> Outputs:
        maxima = np.asarray(super().run(at))
        if not any(self.node.outputs[1:]):
            return maxima
        places = pooling.max_pool_indices(at.array(0), maxima, self.slides(at))
        return maxima, places % math.prod(at.shape(0)[2:])


@aten_op("avg_pool1d avg_pool2d avg_pool3d")
class AtenAveragePool(_Pool, AveragePool):
    @property
    def counts_padding(self) -> bool:
        return bool(self.attr("count_include_pad", True))

    def pooled(self, at: RunContext, x: Array) -> Array:
        if (divisor := self.attr("divisor_override", None)) is None:
            return super().pooled(at, x)
        return np.asarray(pooling.sum_pool(x, self.slides(at), 2) / divisor)


@aten_op(
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d"
)
@aten_op("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
class AdaptivePool(Aten):
    category = "normalize"
    rule = "The spatial axes take the listed sizes, whatever their own."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return INDEX if output else at.dtype(0)

    def _check(self, at: Operands) -> None:
        count = spatial_rank(self)
        at.require(
            at.rank(0) > count == len(self.listed(at, "output_size")), "each spatial axis needs a size"
        )
        for length in at.shape(0)[-count:]:
            at.require(length >= 1, "a pooled axis cannot be empty")

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        self._check(at)
        shape = at.shape(0)[: -spatial_rank(self)] + self.listed_shape(at, "output_size")
        return [Fact(self.dtype(at, output), shape) for output in range(len(self.node.outputs))]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product(inputs[0] or outputs[0])

    def run(self, at: RunContext) -> Outputs:
        self._check(at)
        x, sizes = at.array(0), self.ints(at, "output_size")
        if "max" in self.name:
            return adaptive_pooling.adaptive_max(x, sizes)
        return adaptive_pooling.adaptive_mean(widened(x), sizes).astype(x.dtype, copy=False)


@aten_op("im2col")
class ImageToColumns(_Sliding):
    rule = "Has a row for each element of a window in each channel, and a column for each place of it."

    def axis_count(self, at: Operands) -> int:
        return 2

    def kernel_shape(self, at: Operands) -> Shape:
        return self.each(at, "kernel_size")

    def windows(self, at: Operands) -> Sequence[Window]:
        return self.stated_windows(at, self.each(at, "stride"), self.each(at, "padding"))

    def _columns(self, at: Operands) -> Shape:
        rows = product([self.channels(at), *self.kernel_shape(at)])
        return (*at.shape(0)[:-3], rows, product(self.output_lengths(at)))

    def shape(self, at: ShapeContext) -> Shape:
        return self._columns(at)

    def run(self, at: RunContext) -> Array:
        patches = windows.windows(at.array(0), self.slides(at), 2)
        return patches.transpose(0, 1, 4, 5, 2, 3).reshape(numbers(self._columns(at)))


@aten_op("col2im")
class ColumnsToImage(ImageToColumns):
    rule = "Sums each column, as one window of every channel, into an image of the listed size."

    def lengths(self, at: Operands) -> Shape:
        return (
            self.listed_shape(at, "output_size")
            if isinstance(at, ShapeContext)
            else self.ints(at, "output_size")
        )

    def shape(self, at: ShapeContext) -> Shape:
        *batch, rows, columns = at.shape(0)
        taps = product(self.kernel_shape(at))
        at.same(rows % taps, 0, "the rows must make whole windows")
        at.same(
            columns, product(self.output_lengths(at)), "there must be a column for each place of the window"
        )
        return (*batch, rows // taps, *self.lengths(at))

    def evaluate(self, at: RunContext) -> list[Datum]:
        return [self.run(at)]

    def run(self, at: RunContext) -> Array:
        *batch, rows, _ = at.shape(0)
        window, image = numbers(self.kernel_shape(at)), numbers(self.lengths(at))
        shape = (math.prod(batch), rows // math.prod(window), *window, *numbers(self.output_lengths(at)))
        summed = windows.overlap_add(at.array(0).reshape(shape), self.slides(at), image)
        return summed.reshape(*batch, *summed.shape[1:])
