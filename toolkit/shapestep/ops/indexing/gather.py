"""Ops that read a table at given indices."""

from collections.abc import Sequence
from typing import ClassVar

from shapestep.dims import Shape
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.indexing.bounds import indexed_sizes, require_inside
from shapestep.ops.layout.sizes import listed, same_shape
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array


class Lookup(Rearrange):
    """Every op that reads one input, the table, at the indices that another holds."""

    operand_names = ("data", "indices")
    table: ClassVar[int] = 0
    indices: ClassVar[int] = 1
    wraps: ClassVar[bool] = True
    """Whether a negative index counts from the end, or is an error."""

    def sources(self) -> Sequence[int]:
        return (self.table,)

    def table_shape(self, at: Operands) -> Shape:
        return at.shape(self.table)

    def axis(self, at: Operands) -> int:
        """The table's axis that the indices run along; the first of them if an index has several parts."""
        return at.axis(self.attr("axis", 0), len(self.table_shape(at)))

    def limits(self, at: ShapeContext) -> Shape:
        """The sizes that indices must stay below: one, or one for each coordinate of an index."""
        return (self.table_shape(at)[self.axis(at)],)

    def index_array(self, at: RunContext) -> Array:
        indices = at.array(self.indices)
        if not self.wraps:
            at.require(int(indices.min(initial=0)) >= 0, "an index cannot be negative")
        return indices


class SliceLookup(Lookup):
    """A lookup in which each index picks a whole slice of the table."""

    rule = "Replaces one axis of the table by the axes of the indices."

    def batch_dims(self, at: Operands) -> int:
        """How many leading axes the table and the indices share."""
        return 0

    def require_valid_indices(self, at: ShapeContext) -> None:
        require_inside(at, self.indices, self.limits(at)[0], wraps=self.wraps)

    def shape(self, at: ShapeContext) -> Shape:
        table, indices = self.table_shape(at), at.shape(self.indices)
        axis, shared = self.axis(at), self.batch_dims(at)
        batch = same_shape(at, table[:shared], indices[:shared], "the table and the indices")
        self.require_valid_indices(at)
        return batch + table[shared:axis] + indices[shared:] + table[axis + 1 :]

    def explain(self, at: ShapeContext) -> str:
        table, indices = listed(self.table_shape(at)), listed(at.shape(self.indices))
        return f"Indices of shape {indices} take the place of axis {self.axis(at)} in {table}."


@onnx_op("Gather")
class Gather(SliceLookup):
    def run(self, at: RunContext) -> Array:
        return indexing.gather(at.array(self.table), self.index_array(at), self.axis(at), self.batch_dims(at))


@lite_op("GATHER")
class LiteGather(Gather):
    wraps = False
    integer_inputs = (1,)

    def batch_dims(self, at: Operands) -> int:
        count = int(self.attr("batch_dims", 0))
        count += at.rank(1) if count < 0 else 0
        at.require(0 <= count <= min(self.axis(at), at.rank(1)), "the batch axes must come before the axis")
        return count

    def run(self, at: RunContext) -> Array:
        picked = super().run(at)  # Tables of 4 bits give 8, and formulas stay as they are.
        return picked.astype(self.node.output().declared.dtype) if picked.dtype.kind == "V" else picked


@onnx_op("GatherElements")
class GatherElements(Lookup):
    rule = "Has the shape of the indices: each of them picks one element along an axis."

    def shape(self, at: ShapeContext) -> Shape:
        require_aligned(at, self.axis(at))
        require_inside(at, 1, self.limits(at)[0], wraps=self.wraps)
        return at.shape(1)

    def run(self, at: RunContext) -> Array:
        require_aligned(at, self.axis(at))
        picked: Array = at.array(0)[indexing.places_along(self.index_array(at), self.axis(at))]
        return picked


def require_aligned(at: Operands, axis: int) -> None:
    """Require that input 1 indexes input 0 along one axis, and by its own position on the others."""
    table, indices = at.shape(0), at.shape(1)
    at.require(len(table) == len(indices), "the table and the indices must have the same rank")
    for other, (size, used) in enumerate(zip(table, indices)):
        if other != axis:
            at.require(used <= size, f"the indices cannot be larger than the table on axis {other}")


@onnx_op("GatherND")
class GatherND(Lookup):
    rule = "The last axis of the indices lists coordinates; the table's axes that they leave open follow."

    def axis(self, at: Operands) -> int:
        shared = int(self.attr("batch_dims", 0))
        at.require(0 <= shared < at.rank(1), "the batch axes must come before the coordinates")
        return shared

    def limits(self, at: ShapeContext) -> Shape:
        return indexed_sizes(at, 1, at.shape(0)[self.axis(at) :], wraps=self.wraps)

    def shape(self, at: ShapeContext) -> Shape:
        table, indices, shared = at.shape(0), at.shape(1), self.axis(at)
        batch = same_shape(at, table[:shared], indices[:shared], "the table and the indices")
        return batch + indices[shared:-1] + table[shared + len(self.limits(at)) :]

    def explain(self, at: ShapeContext) -> str:
        *count, depth = at.shape(1)
        return f"{listed(count)} indices of {depth} coordinates each pick from {listed(at.shape(0))}."

    def run(self, at: RunContext) -> Array:
        return indexing.gather_nd(at.array(0), self.index_array(at), self.axis(at))


@lite_op("GATHER_ND")
class LiteGatherND(GatherND):
    wraps = False
