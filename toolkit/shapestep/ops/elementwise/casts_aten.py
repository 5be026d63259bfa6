"""ATen's type conversions, and its ops that change nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Shape, eq, product
from shapestep.ir import Node
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, INDEX, Aten, aten_op, python_op
from shapestep.ops.aten.promotion import converted
from shapestep.ops.core.scalars import scalar
from shapestep.ops.elementwise import Cast, Identity
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast


@aten_op("to.dtype to.device to.dtype_layout to.other _to_copy type_as")
class AtenCast(Aten, Cast):
    def target(self, at: Operands) -> DType:
        return self.stated_dtype(at.dtype(1 if at.has(1) else 0))

    def run(self, at: RunContext) -> Array:
        return cast(at.array(0), self.target(at), saturate=False)


@aten_op("view.dtype")
class Reinterpret(Aten):
    rule = "Reads the same bytes as another type, which rescales the last axis."

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.stated_dtype(at.dtype(0))

    def shape(self, at: ShapeContext) -> Shape:
        shape, before, after = at.shape(0), at.dtype(0).itemsize, self.stated_dtype(at.dtype(0)).itemsize
        if before == after:
            return shape
        at.require(
            eq(shape[-1] * before % after, 0), "the last axis must hold whole elements of the new type"
        )
        return (*shape[:-1], shape[-1] * before // after)

    def run(self, at: RunContext) -> Array:
        return np.asarray(at.array(0), order="C").view(self.stated_dtype(at.dtype(0)))


@python_op("math.trunc torch.sym_int torch.sym_float")
class NumberCast(Cast):
    def target(self, at: Operands) -> DType:
        return np.dtype(np.float64 if self.node.op.endswith("float") else np.int64)


@python_op("_operator.pos")
@aten_op(
    "alias clone contiguous detach detach_ lift_fresh lift_fresh_copy alias_copy resolve_conj resolve_neg"
)
class AtenIdentity(Identity):
    pass


@aten_op("native_dropout")
@aten_op("dropout feature_dropout", in_place=True)
class AtenDropout(Aten):
    """Out of training it is an `Identity`, unless it also gives a mask."""

    rule = "The output and the mask have the shape of the input."

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return AtenIdentity if len(node.outputs) == 1 and not _dropped_share(node) else cls

    @property
    def is_pure(self) -> bool:
        return not _dropped_share(self.node)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(at.dtype(0), at.shape(0)), Fact(BOOL, at.shape(0))][: len(self.node.outputs)]

    def run(self, at: RunContext) -> Outputs:
        x, share = at.array(0), _dropped_share(self.node)
        if not share:
            return x, np.ones(x.shape, bool)
        drawn = (*x.shape[:2], *[1] * (x.ndim - 2)) if self.name == "feature_dropout" else x.shape
        kept = np.asarray(at.machine.rng.random(drawn) >= share)
        return np.where(kept, x / (1 - share or 1), 0).astype(x.dtype), kept


def _dropped_share(node: Node) -> Any:
    return node.attrs.get("p", 0) if node.attrs.get("train", True) else 0


@aten_op("item _local_scalar_dense")
class Item(Op):
    rule = "Gives a tensor's only element as a number."

    def _number_type(self, at: Operands) -> DType:
        return {"b": BOOL, "i": INDEX, "u": INDEX}.get(at.dtype(0).kind, np.dtype(np.float64))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._number_type(at)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.require(eq(product(at.shape(0)), 1), "the tensor must have exactly one element")
        return [converted(self, at, Fact.holding(at.dtype(0), [scalar(at, 0)], ()), self._number_type(at))]

    def run(self, at: RunContext) -> Array:
        return at.array(0).reshape(()).astype(self._number_type(at))
