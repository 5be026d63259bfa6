"""ATen's ops that sort, rank or look for elements."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape, product
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, INDEX, Aten, aten_op
from shapestep.ops.search.chosen import NonZero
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
