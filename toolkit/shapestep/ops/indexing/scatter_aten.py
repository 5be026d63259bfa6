"""ATen's ops that write into a tensor at indices."""

from typing import Any

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, Writing, aten_op
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep.ops.indexing.bounds import require_inside
from shapestep.ops.indexing.gather import require_aligned
from shapestep.ops.indexing.gather_aten import IndexSelect, Subscripting, nonnegative_indices
from shapestep.ops.layout.sizes import same_shape
from shapestep_kernels import indexing, layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.casts import cast


@aten_op("index_put", in_place=True)
class IndexPut(Subscripting, Writing):
    def shape(self, at: ShapeContext) -> Shape:
        selection, values = self.selection(at), at.shape(len(self.node.inputs) - 1)
        while values[:1] == (1,):
            values = values[1:]
        require_broadcasts_to(at, values, selection, "the values must broadcast to the indexed part")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        result, values = at.array(0).copy(), cast(at.inputs[-1], at.dtype(0))
        if self.attr("accumulate", False):
            np.add.at(result, self.subscript(at), values)
        else:
            result[self.subscript(at)] = values
        return result


_REDUCTIONS = {"sum": "add", "multiply": "mul", "prod": "mul", "amax": "max", "amin": "min"}


@aten_op("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_add", in_place=True)
@aten_op("scatter_reduce.two", in_place=True)
class AtenScatter(Writing):
    """Not a `Scatter`, because its source may be one number, or larger than its indices."""

    def _check(self, at: Operands) -> None:
        require_aligned(at, self.dim(at))
        if self.slot("src") is not None:
            at.require(at.rank(1) == at.rank(2), "the indices and the source must have the same rank")
            for used, size in zip(at.shape(1), at.shape(2)):
                at.require(used <= size, "the indices cannot be larger than the source")

    def shape(self, at: ShapeContext) -> Shape:
        self._check(at)
        require_inside(at, 1, at.shape(0)[self.dim(at)], wraps=False)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        self._check(at)
        table, places = at.array(0), indexing.places_along(nonnegative_indices(at, 1), self.dim(at))
        if self.slot("src") is None:
            updates = cast(np.asarray(self.number(at, "value")), table.dtype)
        else:
            updates = layout.view(at.array(2), map(slice, at.shape(1)))
        stated = self.attr("reduce", "add" if self.name == "scatter_add" else "none")
        reduction = _REDUCTIONS.get(stated, stated)
        if self.attr("include_self", True):
            return indexing.scatter(table, places, updates, reduction)
        if reduction != "mean":
            start = {"add": np.zeros_like(updates), "mul": np.ones_like(updates)}.get(reduction, updates)
            return indexing.scatter(indexing.scatter(table, places, start), places, updates, reduction)
        zeros = np.zeros(table.shape)
        sums, counts = (indexing.scatter(zeros, places, x, "add") for x in (updates, np.ones(())))
        means = sums // counts if table.dtype.kind in "iu" else sums / counts
        return np.where(counts > 0, means, table).astype(table.dtype)


@aten_op("index_add index_copy", in_place=True)
class WriteSlices(Writing):
    def shape(self, at: ShapeContext) -> Shape:
        part = IndexSelect(self.node, self.module).shape(at)
        same_shape(at, part, at.shape(2), "the indexed part and the source")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        result = at.array(0).copy()
        places: tuple[Any, ...] = (*[slice(None)] * self.dim(at), nonnegative_indices(at, 1).ravel())
        if self.name == "index_add":
            np.add.at(result, places, at.array(2) * self.number(at, "alpha", 1))
        else:
            result[places] = at.array(2)
        return result


@aten_op("masked_scatter", in_place=True)
class MaskedScatter(Aten):
    rule = "Broadcasts its input and the mask against each other."

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(at.shape(0), at.shape(1))

    def run(self, at: RunContext) -> Array:
        x, mask = np.broadcast_arrays(at.array(0), at.array(1))
        result, count = x.copy(), int(np.count_nonzero(mask))
        at.require(at.array(2).size >= count, "the source must have an element for each that the mask picks")
        result[mask] = at.array(2).ravel()[:count]
        return result
