"""TopK and Bucketize."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.scalars import count, scalar
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.search import top_k


@onnx_op("TopK")
class TopK(Op):
    """The `k` largest or smallest elements along an axis, and their indices."""

    rule = "The searched axis shrinks to k."

    @property
    def largest(self) -> bool:
        return bool(self.attr("largest", 1))

    @property
    def index_type(self) -> DType:
        return np.dtype(np.int64)

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", -1), at.rank(0))

    def k(self, at: Operands, length: Dim) -> Dim:
        return count(at, 1, "k", at_most=length) if at.has(1) else int(self.attr("k"))

    def checked_k(self, at: Operands) -> Dim:
        length = at.shape(0)[self.axis(at)]
        k = self.k(at, length)
        at.require(k <= length, "k cannot exceed the length of the searched axis")
        return k

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.index_type if output else at.fact(0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        source, axis = at.shape(0), self.axis(at)
        shape = (*source[:axis], self.checked_k(at), *source[axis + 1 :])
        return [Fact(self.dtype(at, 0), shape), Fact(self.dtype(at, 1), shape)]

    def explain(self, at: ShapeContext) -> str:
        axis = self.axis(at)
        k = "k" if at.has(1) and scalar(at, 1) is None else self.checked_k(at)
        return f"Keeps {k} of the {at.shape(0)[axis]} elements along axis {axis}."

    def run(self, at: RunContext) -> Outputs:
        k = self.checked_k(at)
        assert isinstance(k, int)
        values, places = top_k(at.array(0), k, self.axis(at), largest=self.largest)
        return values, places.astype(self.index_type, copy=False)

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


@lite_op("TOPK_V2")
class LiteTopK(TopK):
    @property
    def index_type(self) -> DType:
        return np.dtype(self.node.output(1).declared.dtype or np.int32)


@lite_op("BUCKETIZE")
class Bucketize(Op):
    """For each element, how many boundaries are at or below it."""

    def run(self, at: RunContext) -> Array:
        boundaries = np.asarray(self.attr("boundaries", ()), np.float32)
        return np.asarray(np.searchsorted(boundaries, at.array(0), side="right"), np.int32)
