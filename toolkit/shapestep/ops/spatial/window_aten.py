"""How ATen describes a sliding window. The input may lack the batch axis."""

import math
import re
from collections.abc import Sequence

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Datum, Op, Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op, with_inputs
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.spatial.window import Window, Windowed
from shapestep_kernels import windows
from shapestep_kernels.arrays import Array


def spatial_rank(op: Op) -> int:
    """The 2 of `max_pool2d`."""
    return int(re.findall(r"(\d)d", op.node.op)[0])


class AtenWindowed(Aten, Windowed):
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
        results = super().evaluate(with_inputs(at, [at.array(0)[None], *at.inputs[1:]]))
        return [None if result is None else result[0] for result in results]


@aten_op("im2col")
class ImageToColumns(AtenWindowed):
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
