"""Ops that take parts of a tensor, write parts of it, or join several."""

import functools
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, ceil_div, eq, maximum, minimum
from shapestep.ir import Node
from shapestep.ops import Fact, Op, Operands, Outputs, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, Writing, aten_op, call_with, site_with, stated_rank
from shapestep.ops.aten.promotion import converted, promote
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep.ops.layout import Concat, Cut, Slice, Split, Stack, Unstack
from shapestep.ops.layout.cuts import FAR, cut_between, from_front
from shapestep.ops.layout.sizes import Sizes, same_shape
from shapestep.ops.layout.slicing import single_index
from shapestep_kernels.arrays import Array, DType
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
    """Input 0, with input 1 in the place of the part that the op of the same arguments would take."""

    @functools.cached_property
    def _part(self) -> Op:
        kinds = {"slice_scatter": AtenSlice, "select_scatter": AtenSelect, "diagonal_scatter": AtenDiagonal}
        return kinds[self.name](self.node, self.module)

    def shape(self, at: ShapeContext) -> Shape:
        same_shape(at, self._part.shape(at), at.shape(1), "the part and what is written there")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        result = at.array(0).copy()
        part = np.asarray(self._part.run(call_with(at, [result, *at.inputs[1:]])))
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


class _Joining(Aten):
    """Joins tensors of any types. A vector of length 0 is passed over, whatever the rank of the others."""

    plain: type[Concat | Stack]

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._common_type(at)

    def _common_type(self, at: Operands) -> DType:
        return functools.reduce(promote, map(at.dtype, range(len(self.node.inputs))))

    def _join(self, at: Operands) -> tuple[Op, list[int]]:
        """The plain op on the inputs that count, and which those are."""
        every = list(range(len(self.node.inputs)))
        kept = [index for index in every if self.name == "stack" or at.shape(index) != (0,)]
        attrs = {"axis": self.attr("dim", 0) if kept else 0}
        inputs = tuple(self.node.inputs[index] for index in kept or every)
        return self.plain(Node(self.node.op, inputs, self.node.outputs, attrs), self.module), kept or every

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        (join, kept), dtype = self._join(at), self._common_type(at)
        parts = site_with(at, [converted(self, at, at.fact(index), dtype) for index in kept])
        parts.node = join.node
        return join.infer(parts)

    def run(self, at: RunContext) -> Outputs:
        (join, kept), dtype = self._join(at), self._common_type(at)
        return join.run(RunContext(join.node, [cast(at.array(index), dtype) for index in kept]))


class MixedCat(_Joining):
    rule = Concat.rule
    plain = Concat


class MixedStack(_Joining):
    rule = Stack.rule
    plain = Stack


def _are_alike(node: Node) -> bool:
    return len({(value.declared.dtype, stated_rank(value)) for value in node.reads}) == 1


@aten_op("cat concat concatenate")
class Cat(Aten, Concat):
    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        is_empty = all(value.declared.shape == (0,) for value in node.reads)
        return cls if _are_alike(node) and not is_empty else MixedCat


@aten_op("stack")
class AtenStack(Aten, Stack):
    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return cls if _are_alike(node) else MixedStack


@aten_op("split_with_sizes split_with_sizes_copy split.sizes")
class SplitWithSizes(Aten, Split):
    def listed_lengths(self, at: Operands) -> Sizes:
        return self.listed(at, "split_size" if self.name == "split" else "split_sizes")


@aten_op("split.Tensor split_copy.Tensor chunk")
class Chunks(Aten, Split):
    rule = "Cuts one axis into parts of one length, of which the last may be shorter."

    def listed_lengths(self, at: Operands) -> Sizes:
        size, count = at.shape(0)[self.axis(at)], len(self.node.outputs)
        chunks = self.attr("chunks", None)
        length = ceil_div(size, chunks) if chunks else self.size(at, "split_size")
        if length is None:
            return (None,) * count
        last = size - length * (count - 1)
        is_needed = any_of(last >= 1, all_of(eq(size, 0), count == (chunks or 1)))
        at.require(
            all_of(is_needed, last <= length), f"the axis must make {count} parts, as it did when traced"
        )
        return (*[length] * (count - 1), last)


@aten_op("tensor_split.sections")
class Sections(Aten, Split):
    rule = "Cuts one axis into parts that differ in length by at most 1, the longer ones first."

    def listed_lengths(self, at: Operands) -> Sizes:
        size, count = at.shape(0)[self.axis(at)], len(self.node.outputs)
        return tuple([ceil_div(size - part, count) for part in range(count)])


@aten_op("unbind.int unbind_copy.int")
class Unbind(Aten, Unstack):
    pass
