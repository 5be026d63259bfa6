"""Ops that hold every row of one tensor against every row of another, or pool the rows of a table."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, INDEX, Aten, aten_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.indexing.bounds import require_inside
from shapestep.ops.layout.sizes import numbers
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array, DType


def _norms(differences: Array, order: float) -> Array:
    return np.asarray(np.linalg.norm(differences, order, -1), differences.dtype)


@aten_op("cdist _cdist_forward")
class Distances(Aten):
    rule = "Has a distance for each row of the first input and each of the second; other axes broadcast."

    def shape(self, at: ShapeContext) -> Shape:
        (*first, rows, width), (*second, columns, other_width) = at.shape(0), at.shape(1)
        at.same(width, other_width, "the rows of both inputs must be equally long")
        return (*at.broadcast(tuple(first), tuple(second)), rows, columns)

    def run(self, at: RunContext) -> Array:
        return _norms(at.array(0)[..., None, :] - at.array(1)[..., None, :, :], self.attr("p", 2))


@aten_op("pdist _pdist_forward")
class PairDistances(Aten):
    rule = "Has a distance for each pair of rows."

    def shape(self, at: ShapeContext) -> Shape:
        rows = ranked(at, 0, "the input", 2)[0]
        return (rows * (rows - 1) // 2,)

    def run(self, at: RunContext) -> Array:
        first, second = (at.array(0)[rows] for rows in np.triu_indices(at.shape(0)[0], 1))
        return _norms(first - second, self.attr("p", 2))


@aten_op("meshgrid meshgrid.indexing")
class Grid(Aten):
    rule = "Each output has one axis for each of the vectors."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape = [product(ranked(at, index, "each input", 0, 1)) for index in range(len(at.facts))]
        if self.attr("indexing", "ij") == "xy":
            shape[:2] = shape[1::-1]
        return [Fact(at.dtype(index), tuple(shape), extent=at.extent(index)) for index in range(len(shape))]

    def run(self, at: RunContext) -> Outputs:
        return tuple(np.meshgrid(*at.inputs, indexing=self.attr("indexing", "ij")))


@aten_op("broadcast_tensors")
class BroadcastAll(Aten):
    rule = "Broadcasts its inputs against each other, aligned at the last axis."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        inputs = range(len(at.facts))
        shape = at.broadcast(*map(at.shape, inputs))
        return [Fact(at.dtype(index), shape) for index in inputs]

    def run(self, at: RunContext) -> Outputs:
        shape = np.broadcast_shapes(*(x.shape for x in at.inputs))
        return tuple(np.broadcast_to(x, shape) for x in at.inputs)


@aten_op("isin.Tensor_Tensor")
class IsIn(Aten):
    def dtype(self, at: ShapeContext, output: int) -> DType:
        return BOOL

    def run(self, at: RunContext) -> Array:
        return np.isin(at.array(0), at.array(1), invert=self.attr("invert", False))


@aten_op("bucketize.Tensor")
class AtenBucketize(Aten):
    def _index_type(self) -> DType:
        return np.dtype(np.int32) if self.attr("out_int32", False) else INDEX

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._index_type()

    def run(self, at: RunContext) -> Array:
        places = np.searchsorted(at.array(1), at.array(0), "right" if self.attr("right", False) else "left")
        return np.asarray(places, self._index_type())


@aten_op("embedding_bag embedding_bag.padding_idx _embedding_bag _embedding_bag_forward_only")
class EmbeddingBag(Aten):
    """The inputs are a table, indices and where each bag starts. Further outputs serve only gradients."""

    rule = "Has one row of the table's width for each bag."

    def _bags(self, at: Operands) -> Dim:
        count = ranked(at, 2, "the offsets", 1)[0] - bool(self.attr("include_last_offset", False))
        at.require(count >= 0, "the offsets must include the end of the last bag")
        return count

    def shape(self, at: ShapeContext) -> Shape:
        rows, width = ranked(at, 0, "the table", 2)
        require_inside(at, 1, rows, wraps=False)
        return self._bags(at), width

    def run(self, at: RunContext) -> Array:
        table, indices, count = at.array(0), at.array(1).ravel(), numbers([self._bags(at)])[0]
        bags = np.searchsorted(at.array(2), np.arange(len(indices)), "right") - 1
        kept = (indices != self.attr("padding_idx", -1)) & (bags < count)
        rows, bags = table[indices[kept]], bags[kept]
        if (weights := self.slot("per_sample_weights")) is not None:
            rows = rows * at.array(weights)[kept, None]
        pooled, mode = (
            np.zeros((count, table.shape[1]), table.dtype),
            ("sum", "mean", "max")[self.attr("mode", 0)],
        )
        if mode == "max":
            return indexing.scatter(indexing.scatter(pooled, (bags,), rows), (bags,), rows, "max")
        if mode == "mean":
            rows = rows / np.bincount(bags)[bags, None].astype(table.dtype)
        return indexing.scatter(pooled, (bags,), rows, "add")
