"""Ops that read or write a tensor at indices."""

from typing import Any

import numpy as np

from shapestep.dims import Shape, product
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, INDEX, Aten, Writing, aten_op
from shapestep.ops.core.fitting import ranked, require_broadcasts_to
from shapestep.ops.indexing.bounds import require_inside
from shapestep.ops.indexing.gather import Gather, GatherElements, require_aligned
from shapestep.ops.layout.sizes import same_shape
from shapestep.ops.search.chosen import NonZero, true_count
from shapestep_kernels import indexing, layout
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast


@aten_op("embedding")
class Embedding(Aten, Gather):
    wraps = False


@aten_op("index_select")
class IndexSelect(Aten, Rearrange):
    """No `Gather`: an index of rank 0 keeps the axis."""

    rule = "One axis becomes as long as the list of indices."

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.dim(at)
        require_inside(at, 1, shape[axis], wraps=False)
        return (*shape[:axis], product(ranked(at, 1, "the indices", 0, 1)), *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        return indexing.gather(at.array(0), _not_negative(at, 1).ravel(), self.dim(at))


def _not_negative(at: RunContext, index: int) -> Array:
    at.require(int(at.array(index).min(initial=0)) >= 0, "an index cannot be negative")
    return at.array(index)


@aten_op("gather")
class AtenGather(Aten, GatherElements):
    wraps = False


class _Subscript(Aten):
    """`x[a, :, b]`, where each index is a tensor of integers or a mask over one or more axes."""

    def _slots(self) -> list[int | None]:
        return [None if entry is None else entry.index for entry in self.attr("indices")]

    def selection(self, at: ShapeContext) -> Shape:
        """The indices broadcast. Their axes replace those they index if these are adjacent, else go first."""
        table, shapes, axis = at.shape(0), list[Shape](), 0
        used: list[int] = []
        for index in self._slots():
            is_mask = index is not None and _is_mask(at.dtype(index))
            span = at.rank(index) if index is not None and is_mask else 1
            at.require(axis + span <= len(table), "there are more indices than axes")
            if index is not None:
                used += range(axis, axis + span)
                if is_mask:
                    same_shape(
                        at, table[axis : axis + span], at.shape(index), "the mask and the axes it covers"
                    )
                    shapes.append((true_count(at, index, "selected", product(at.shape(index))),))
                else:
                    require_inside(at, index, table[axis], wraps=True)
                    shapes.append(at.shape(index))
            axis += span
        others = [size for axis, size in enumerate(table) if axis not in used]
        place = used[0] if used and used[-1] - used[0] == len(used) - 1 else 0
        return (*others[:place], *at.broadcast((), *shapes), *others[place:])

    def subscript(self, at: RunContext) -> tuple[Any, ...]:
        arrays = [None if index is None else at.array(index) for index in self._slots()]
        entries = [slice(None) if x is None else x.astype(bool) if _is_mask(x.dtype) else x for x in arrays]
        return (*entries, ...)


def _is_mask(dtype: DType) -> bool:
    return dtype in (BOOL, np.uint8)


@aten_op("index.Tensor _unsafe_index.Tensor")
class AtenIndex(_Subscript, Rearrange):
    rule = "The indices broadcast against each other, and their shape replaces the axes that they index."

    def shape(self, at: ShapeContext) -> Shape:
        return self.selection(at)

    def run(self, at: RunContext) -> Array:
        return np.asarray(at.array(0)[self.subscript(at)])


@aten_op("index_put", in_place=True)
class IndexPut(_Subscript, Writing):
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
    """No `Scatter`: its source may be one number, or larger than its indices."""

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
        table, places = at.array(0), indexing.places_along(_not_negative(at, 1), self.dim(at))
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
        places: tuple[Any, ...] = (*[slice(None)] * self.dim(at), _not_negative(at, 1).ravel())
        if self.name == "index_add":
            np.add.at(result, places, at.array(2) * self.number(at, "alpha", 1))
        else:
            result[places] = at.array(2)
        return result


@aten_op("nonzero")
class AtenNonZero(NonZero):
    row_per_element = True


@aten_op("masked_select")
class MaskedSelect(Aten):
    rule = "Lists the elements that the mask picks; data decides how many those are."

    def shape(self, at: ShapeContext) -> Shape:
        among = product(at.broadcast(at.shape(0), at.shape(1)))
        return (at.fresh("selected", f"the elements that {self.node.input(1).name!r} picks", at_most=among),)

    def run(self, at: RunContext) -> Array:
        x, mask = np.broadcast_arrays(at.array(0), at.array(1))
        return np.asarray(x[mask])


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


@aten_op("repeat_interleave.self_int")
class RepeatEach(Aten, Rearrange):
    rule = "Multiplies one axis, or else the number of elements, by the number of repeats."
    keeps_every_element = True

    def shape(self, at: ShapeContext) -> Shape:
        has_axis = "dim" in self.node.attrs
        shape, axis = at.shape(0) if has_axis else (product(at.shape(0)),), self.dim(at, default=0)
        [repeats] = self.listed_shape(at, "repeats")
        return (*shape[:axis], shape[axis] * repeats, *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        return np.repeat(at.array(0), self.number(at, "repeats"), self.attr("dim", None))


@aten_op("one_hot")
class AtenOneHot(Aten):
    rule = "Adds a last axis with one place for each class."

    def shape(self, at: ShapeContext) -> Shape:
        classes = self.size(at, "num_classes", -1)
        if classes is None or classes == -1:
            return (*at.shape(0), at.fresh("classes", "one more than the greatest index"))
        require_inside(at, 0, classes, wraps=False)
        return (*at.shape(0), classes)

    def run(self, at: RunContext) -> Array:
        indices, stated = _not_negative(at, 0), self.number(at, "num_classes", -1)
        needed = int(indices.max(initial=-1)) + 1
        at.require(stated == -1 or needed <= stated, "an index must be less than the number of classes")
        return np.asarray(indices[..., None] == np.arange(max(stated, needed)), INDEX)
