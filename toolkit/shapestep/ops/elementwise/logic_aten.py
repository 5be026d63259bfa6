"""ATen's comparisons, logic and selection, on tensors and on symbolic numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Scalar, Shape
from shapestep.ir import Node
from shapestep.ops import Op, Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, Aten, aten_op, python_op, tensor_or_scalar
from shapestep.ops.aten.promotion import Promoting, adapt
from shapestep.ops.elementwise import logic
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast

adapt(
    logic.LeftShift,
    f"bitwise_left_shift.Tensor {tensor_or_scalar('__lshift__')}",
    "_operator.lshift",
    in_place=False,
)
adapt(
    logic.RightShift,
    f"bitwise_right_shift.Tensor {tensor_or_scalar('__rshift__')}",
    "_operator.rshift",
    in_place=False,
)

for _names, _kind in {
    ("eq",): logic.Equal,
    ("ne", "not_equal"): logic.NotEqual,
    ("lt", "less"): logic.Less,
    ("le", "less_equal"): logic.LessOrEqual,
    ("gt", "greater"): logic.Greater,
    ("ge", "greater_equal"): logic.GreaterOrEqual,
}.items():
    _overloads = " ".join(map(tensor_or_scalar, _names))
    adapt(_kind, _overloads, f"_operator.{_names[0]}", in_place=False, takes_conditions=True)


class _Logical(Promoting):
    """Anything but zero is true."""

    takes_conditions = True

    def common_type(self, at: Operands) -> DType:
        return BOOL


@python_op("torch.sym_not")
@aten_op("logical_not", in_place=True)
class AtenNot(_Logical, logic.Not):
    pass


@aten_op("logical_and", in_place=True)
class AtenAnd(_Logical, logic.And):
    pass


@aten_op("logical_or", in_place=True)
class AtenOr(_Logical, logic.Or):
    pass


@aten_op("logical_xor", in_place=True)
class AtenXor(_Logical, logic.Xor):
    pass


class _Bitwise(Promoting):
    """On booleans it is the logical op, which is how masks are combined."""

    logical: type[Op]

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return cls.logical if all(value.declared.dtype == BOOL for value in node.reads) else cls


@aten_op("bitwise_not", in_place=True)
class AtenBitwiseNot(_Bitwise, logic.BitwiseNot):
    logical = AtenNot


@python_op("_operator.and_")
@aten_op(" ".join(map(tensor_or_scalar, ("bitwise_and", "bitwise_and_", "__and__", "__iand__"))))
class AtenBitwiseAnd(_Bitwise, logic.BitwiseAnd):
    logical = AtenAnd


@python_op("_operator.or_")
@aten_op(" ".join(map(tensor_or_scalar, ("bitwise_or", "bitwise_or_", "__or__", "__ior__"))))
class AtenBitwiseOr(_Bitwise, logic.BitwiseOr):
    logical = AtenOr


@aten_op(" ".join(map(tensor_or_scalar, ("bitwise_xor", "bitwise_xor_", "__xor__", "__ixor__"))))
class AtenBitwiseXor(_Bitwise, logic.BitwiseXor):
    logical = AtenXor


@python_op("torch.sym_ite")
@aten_op("where.Scalar where.ScalarSelf where.ScalarOther")
class WhereOfNumbers(Promoting):
    """Not a `Where`: its attributes say which side is a number, so a pass must not swap the sides."""

    operands: Sequence[int] = (0, 1, 2)
    promoted = (1, 2)
    kernel = np.where

    def element(self, at: ShapeContext, *values: Any) -> Scalar | None:
        return logic.Where(self.node, self.module).element(at, *values)


@aten_op("where.self")
class AtenWhere(Promoting, logic.Where):
    promoted = (1, 2)


@aten_op(tensor_or_scalar("masked_fill"), in_place=True)
class MaskedFill(Aten):
    rule = "Broadcasts its input and the mask against each other."

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(at.shape(0), at.shape(1))

    def run(self, at: RunContext) -> Array:
        value = cast(np.asarray(self.number(at, "value")), at.dtype(0))
        return np.where(at.array(1), value, at.array(0))
