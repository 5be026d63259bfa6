"""ATen's ops that sort, rank or look for elements."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape, product
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, FLOAT, INDEX, Aten, aten_op
from shapestep.ops.search.chosen import NonZero, true_count
from shapestep.ops.search.ranking import TopK
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.search import top_k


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


@aten_op("topk")
class AtenTopK(Aten, TopK):
    def axis(self, at: Operands) -> int:
        return self.dim(at, default=-1)


@aten_op("sort sort.stable argsort argsort.stable")
class Sort(Aten):
    """Equal elements keep their order."""

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return INDEX if output == len(self.node.outputs) - 1 else at.dtype(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, output), at.shape(0)) for output in range(len(self.node.outputs))]

    def run(self, at: RunContext) -> Outputs:
        x, axis = at.array(0), self.dim(at, default=-1)
        found = top_k(x, x.shape[axis], axis, largest=bool(self.attr("descending", False)))
        return (found[0], found[1].astype(INDEX, copy=False))[-len(self.node.outputs) :]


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


@aten_op("where nonzero_numpy")
class NonZeroByAxis(Aten):
    rule = "Gives one vector of coordinates for each axis; data decides how long they are."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        found = true_count(at, 0, "nonzero", product(at.shape(0)))
        return [Fact(INDEX, (found,))] * len(self.node.outputs)

    def run(self, at: RunContext) -> Outputs:
        return tuple(axis.astype(INDEX, copy=False) for axis in np.atleast_1d(at.array(0)).nonzero())


@aten_op("histc")
class Histogram(Aten):
    rule = "Has one count for each bin."

    def shape(self, at: ShapeContext) -> Shape:
        return self.listed_shape(at, "bins") if "bins" in self.node.attrs else (100,)

    def run(self, at: RunContext) -> Array:
        x, low, high = at.array(0), self.number(at, "min", 0), self.number(at, "max", 0)
        if low == high and x.size:
            low, high = x.min().item(), x.max().item()
        low, high = (low - 1, high + 1) if low == high else (low, high)
        at.require(bool(np.isfinite([low, high]).all()) and low < high, "the range must be finite and rising")
        return np.histogram(x.astype(np.float64), self.number(at, "bins", 100), (low, high))[0].astype(
            x.dtype
        )


@aten_op("bincount")
class BinCount(Aten):
    rule = "Has one count for each number up to the greatest, which data decides."

    def _result_type(self, at: Operands) -> DType:
        if (weights := self.slot("weights")) is None:
            return INDEX
        return FLOAT if at.dtype(weights) == FLOAT else np.dtype(np.float64)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._result_type(at)

    def shape(self, at: ShapeContext) -> Shape:
        least = self.size(at, "minlength", 0)
        return (
            at.fresh("bins", "one more than the greatest number", at_least=0 if least is None else least),
        )

    def run(self, at: RunContext) -> Array:
        x, weights = at.array(0), self.slot("weights")
        at.require(x.ndim == 1 and int(x.min(initial=0)) >= 0, "it counts a vector of numbers from 0 on")
        counts = np.bincount(
            x, None if weights is None else at.array(weights), self.number(at, "minlength", 0)
        )
        return counts.astype(self._result_type(at))
