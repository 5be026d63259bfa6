"""Ops that write into a table at given indices."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Op, Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.indexing.bounds import indexed_sizes, require_inside
from shapestep.ops.indexing.gather import require_aligned
from shapestep.ops.layout.sizes import same, same_shape
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array


class Scatter(Rearrange):
    """The inputs are a table, indices and updates."""

    rule = "Keeps the shape of the table that it writes into."

    @property
    def reduction(self) -> str:
        """How an update is combined with what is there; "none" replaces it."""
        return str(self.attr("reduction", "none"))

    def sources(self) -> Sequence[int]:
        return (0, 2) if self.reduction == "none" else ()

    def places(self, at: RunContext) -> indexing.Places:
        raise NotImplementedError

    def run(self, at: RunContext) -> Array:
        known = self.reduction in ("none", "mean", *indexing.COMBINERS)
        at.require(known, f"there is no reduction {self.reduction!r}")
        return indexing.scatter(at.array(0), self.places(at), at.array(2), self.reduction, out=at.spare(0))


@onnx_op("Scatter", "ScatterElements")
class ScatterElements(Scatter):
    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", 0), at.rank(0))

    def _require_fit(self, at: Operands) -> None:
        same_shape(at, at.shape(1), at.shape(2), "the indices and the updates")
        require_aligned(at, self.axis(at))

    def shape(self, at: ShapeContext) -> Shape:
        if all(at.fact(index).shape is not None for index in (1, 2)):
            self._require_fit(at)
            require_inside(at, 1, at.shape(0)[self.axis(at)], wraps=True)
        return at.shape(0)

    def places(self, at: RunContext) -> indexing.Places:
        self._require_fit(at)
        return indexing.places_along(at.array(1), self.axis(at))


@onnx_op("ScatterND")
class ScatterND(Scatter):
    def shape(self, at: ShapeContext) -> Shape:
        table = at.shape(0)
        if all(at.fact(index).shape is not None for index in (1, 2)) and isinstance(at.shape(1)[-1], int):
            _require_updates(at, 1, 2, table[len(indexed_sizes(at, 1, table, wraps=True)) :])
        return table

    def places(self, at: RunContext) -> indexing.Places:
        _require_updates(at, 1, 2, at.shape(0)[at.shape(1)[-1] :])
        return indexing.places_listed(at.array(1))


def _require_updates(at: Operands, indices: int, updates: int, part: Shape) -> None:
    """Require one update, of the shape `part`, for each index."""
    same_shape(at, at.shape(indices)[:-1] + part, at.shape(updates), "the indexed parts and the updates")


@lite_op("SCATTER_ND")
class ScatterIntoZeros(Op):
    """The inputs are indices, updates and the output's shape."""

    category = "layout"
    rule = "Adds the updates into zeros of the listed shape."

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.sizes(2)
        if isinstance(at.shape(0)[-1], int):
            _require_updates(at, 0, 1, shape[len(indexed_sizes(at, 0, shape, wraps=False)) :])
        return shape

    def run(self, at: RunContext) -> Array:
        zeros, places = np.zeros(at.ints(2), at.dtype(1)), indexing.places_listed(at.array(0))
        at.require(int(at.array(0).min(initial=0)) >= 0, "an index cannot be negative")
        return indexing.scatter(zeros, places, at.array(1), "add", out=zeros)


@lite_op("SPARSE_TO_DENSE")
class SparseToDense(Rearrange):
    """The inputs are indices, the output's shape, the values, and what the other elements are."""

    integer_inputs = (0, 1)
    rule = "Writes values into a filled tensor of the listed shape."

    def sources(self) -> Sequence[int]:
        return (2, 3)

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.sizes(1)
        if at.rank(0) < 2:
            at.require(len(shape) == 1, "plain indices need an output of 1 axis")
            require_inside(at, 0, shape[0], wraps=False)
        else:
            same(at, at.shape(0)[1], len(shape), "an index needs one coordinate for each axis")
            indexed_sizes(at, 0, shape, wraps=False)
        if at.rank(0) and at.rank(2):
            same(at, at.shape(0)[0], at.shape(2)[0], "each index needs one value")
        return shape

    def run(self, at: RunContext) -> Array:
        dense = np.full(at.ints(1), at.array(3).reshape(()), at.dtype(2))
        places = indexing.places_listed(at.array(0).reshape(-1, dense.ndim))
        return indexing.scatter(dense, places, at.array(2), out=dense)


@onnx_op("TensorScatter")
class WriteCache(Rearrange):
    """The inputs are a cache, new steps, and where each sample's steps start."""

    rule = "Keeps the shape of the cache that it writes into."

    def sources(self) -> Sequence[int]:
        return (0, 1)

    def axis(self, at: Operands) -> int:
        """The axis of the steps. On the others, the update must be like the cache."""
        cache, update = at.shape(0), at.shape(1)
        axis = at.axis(self.attr("axis", -2), len(cache))
        at.require(axis > 0, "the steps cannot lie on the batch axis")
        same_shape(at, cache, (*update[:axis], cache[axis], *update[axis + 1 :]), "the cache and the update")
        at.require(update[axis] <= cache[axis], "the update cannot be longer than the cache")
        if at.has(2):
            same_shape(at, cache[:1], at.shape(2), "the batch and the write indices")
        return axis

    def shape(self, at: ShapeContext) -> Shape:
        self.axis(at)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        cache, update, axis = at.array(0), at.array(1), self.axis(at)
        positions = (at.array(2)[:, None] if at.has(2) else 0) + np.arange(update.shape[axis])
        if self.attr("mode", "linear") == "circular":
            positions %= cache.shape[axis]
        at.require(int(positions.min(initial=0)) >= 0, "a write index cannot be negative")
        at.require(int(positions.max(initial=-1)) < cache.shape[axis], "the new steps must fit in the cache")
        return indexing.write_steps(cache, update, positions, axis, out=at.spare(0))


@lite_op("DYNAMIC_UPDATE_SLICE")
class WriteBlock(Rearrange):
    """The inputs are a table, a block, and the corner at which the block goes."""

    rule = Scatter.rule

    def sources(self) -> Sequence[int]:
        return (0, 1)

    def _require_fit(self, at: Operands) -> None:
        at.require(at.rank(0) == at.rank(1), "the table and the update must have the same rank")
        same_shape(at, at.shape(2), (at.rank(0),), "the corner and a list of the axes")
        for axis, (size, side) in enumerate(zip(at.shape(0), at.shape(1))):
            at.require(side <= size, f"the update cannot be larger than the table on axis {axis}")

    def shape(self, at: ShapeContext) -> Shape:
        self._require_fit(at)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        self._require_fit(at)
        return indexing.write_block(at.array(0), at.array(1), at.ints(2), out=at.spare(0))
