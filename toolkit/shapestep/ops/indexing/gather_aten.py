"""ATen's ops that read a tensor at indices."""

from typing import Any

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, INDEX, Aten, aten_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.indexing.bounds import require_inside
from shapestep.ops.indexing.gather import Gather, GatherElements
from shapestep.ops.layout.sizes import numbers, same_shape
from shapestep.ops.search.chosen import true_count
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array, DType


@aten_op("embedding")
class Embedding(Aten, Gather):
    wraps = False


@aten_op("index_select")
class IndexSelect(Aten, Rearrange):
    """Not a `Gather`, because an index of rank 0 keeps the axis."""

    rule = "One axis becomes as long as the list of indices."

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.dim(at)
        require_inside(at, 1, shape[axis], wraps=False)
        return (*shape[:axis], product(ranked(at, 1, "the indices", 0, 1)), *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        return indexing.gather(at.array(0), nonnegative_indices(at, 1).ravel(), self.dim(at))


def nonnegative_indices(at: RunContext, index: int) -> Array:
    at.require(int(at.array(index).min(initial=0)) >= 0, "an index cannot be negative")
    return at.array(index)


@aten_op("gather")
class AtenGather(Aten, GatherElements):
    wraps = False


class Subscripting(Aten):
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
                    at.require(at.dtype(index).kind in "iu", "an index must be integers or a mask")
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
class AtenIndex(Subscripting, Rearrange):
    rule = "The indices broadcast against each other, and their shape replaces the axes that they index."

    def shape(self, at: ShapeContext) -> Shape:
        return self.selection(at)

    def run(self, at: RunContext) -> Array:
        return np.asarray(at.array(0)[self.subscript(at)])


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
        indices, stated = nonnegative_indices(at, 0), self.number(at, "num_classes", -1)
        needed = int(indices.max(initial=-1)) + 1
        at.require(stated == -1 or needed <= stated, "an index must be less than the number of classes")
        return np.asarray(indices[..., None] == np.arange(max(stated, needed)), INDEX)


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
