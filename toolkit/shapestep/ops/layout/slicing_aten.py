"""ATen's ops that take a part of a tensor, or overwrite one."""

import functools
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, all_of, maximum, minimum
from shapestep.ops import Op, Operands, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, Writing, aten_op, with_inputs
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep.ops.layout import (
    Cut,
    Slice,
    Triangle,
)
from shapestep.ops.layout.cuts import FAR, cut_between, from_front
from shapestep.ops.layout.sizes import same_shape
from shapestep.ops.layout.slicing import single_index
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.casts import cast


class _AxisSlice(Aten, Slice):
    def cut(self, at: Operands, size: Dim) -> Cut:
        raise NotImplementedError

    def cuts(self, at: Operands) -> list[Cut]:
        at.require(at.rank(0) >= 1, "a scalar has no axis to take a part of")
        cut_axis = self.dim(at, default=0)
        return [
            self.cut(at, size) if axis == cut_axis else Cut(0, size) for axis, size in enumerate(at.shape(0))
        ]


@aten_op("slice.Tensor slice_copy.Tensor")
class AtenSlice(_AxisSlice):
    def cut(self, at: Operands, size: Dim) -> Cut:
        step = self.size(at, "step", 1)
        at.require(step is None or step >= 1, "the step must be positive")
        return cut_between(at, size, self.size(at, "start", 0), self.size(at, "end", FAR), step)


@aten_op("narrow")
class Narrow(_AxisSlice):
    rule = "Keeps a listed number of indices on one axis."

    def cut(self, at: Operands, size: Dim) -> Cut:
        start, length = self.size(at, "start"), self.size(at, "length")
        first = None if start is None else from_front(at, start, size)
        least, count = 0 if first is None else first, 0 if length is None else length
        at.require(all_of(least >= 0, count >= 0, least + count <= size), "the part must lie within its axis")
        return Cut(first, length)


@aten_op("select.int select_copy.int")
class AtenSelect(_AxisSlice):
    rule = "Keeps one index of an axis, and drops that axis."

    def cut(self, at: Operands, size: Dim) -> Cut:
        return single_index(at, size, self.size(at, "index"))

    def output_axes(self, at: Operands) -> Sequence[int | None]:
        return [axis for axis in range(at.rank(0)) if axis != self.dim(at)]


@aten_op("diagonal diagonal_copy")
class AtenDiagonal(Aten, Rearrange):
    rule = "Drops two axes, and adds a last one as long as their diagonal."

    def _settings(self, at: Operands) -> tuple[int, int, int]:
        return self.attr("offset", 0), self.dim(at, "dim1", 0), self.dim(at, "dim2", 1)

    def shape(self, at: ShapeContext) -> Shape:
        shape, (offset, rows, columns) = at.shape(0), self._settings(at)
        at.require(rows != columns, "the two axes must differ")
        length = maximum(minimum(shape[rows] + min(offset, 0), shape[columns] - max(offset, 0)), 0)
        return (*(size for axis, size in enumerate(shape) if axis not in (rows, columns)), length)

    def run(self, at: RunContext) -> Array:
        return at.array(0).diagonal(*self._settings(at))


@aten_op("slice_scatter select_scatter diagonal_scatter")
class WritePart(Writing):
    """Writes input 1 over the part of input 0 that `slice`, `select` or `diagonal` would return."""

    @functools.cached_property
    def _part(self) -> Op:
        kinds = {"slice_scatter": AtenSlice, "select_scatter": AtenSelect, "diagonal_scatter": AtenDiagonal}
        return kinds[self.name](self.node, self.module)

    def shape(self, at: ShapeContext) -> Shape:
        same_shape(at, self._part.shape(at), at.shape(1), "the part and what is written there")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        result = at.array(0).copy()
        part = np.asarray(self._part.run(with_inputs(at, [result, *at.inputs[1:]])))
        at.require(part.shape == at.shape(1), "the part and what is written there must have the same shape")
        part.flags.writeable = True  # NumPy hands out diagonals read-only.
        part[...] = at.array(1)
        return result


@aten_op("copy fill.Tensor", in_place=True)
class Copy(Aten):
    rule = "Broadcasts its second input to the shape of its first."

    def shape(self, at: ShapeContext) -> Shape:
        require_broadcasts_to(at, at.shape(1), at.shape(0), "the source must broadcast to the destination")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        return np.broadcast_to(cast(at.array(1), at.dtype(0)), at.shape(0))


@aten_op("tril triu", in_place=True)
class AtenTriangle(Aten, Triangle):
    def run(self, at: RunContext) -> Array:
        return layout.triangle(at.array(0), self.number(at, "diagonal", 0), upper=self.name == "triu")
