"""Arithmetic, comparisons and logic, on tensors and on symbolic numbers."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Scalar, Shape, maximum, minimum, trunc_div
from shapestep.ir import Node
from shapestep.ops import Op, Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, Aten, aten_op, python_op
from shapestep.ops.aten.promotion import Promoting
from shapestep.ops.elementwise import (
    Add,
    Binary,
    Div,
    Elementwise,
    FloorDiv,
    Max,
    Min,
    Mod,
    Mul,
    Pow,
    Sub,
    logic,
)
from shapestep.ops.elementwise.arithmetic import Atan2
from shapestep_kernels import arithmetic
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast


def adapt(
    kind: type[Elementwise], names: str, python: str = "", *, in_place: bool = True, **settings: Any
) -> None:
    """Register a kind that needs nothing but promotion and perhaps some settings."""
    definition = type(f"Aten{kind.__name__}", (Promoting, kind), {"__module__": __name__, **settings})
    python_op(python)(aten_op(names, in_place=in_place)(definition))


def _both(name: str) -> str:
    return f"{name}.Tensor {name}.Scalar"


@aten_op(_both("rsub"))
class ScaledSum(Promoting, Binary):
    """`x + alpha * y`, `x - alpha * y` or `y - alpha * x`. Passes must not take it for a plain sum."""

    rounds = True

    @functools.cached_property
    def _factors(self) -> tuple[Any, Any]:
        alpha = self.attr("alpha", 1)
        return {"add": (1, alpha), "sub": (1, -alpha), "rsub": (-alpha, 1)}[self.name]

    def compute(self, *arrays: Array, **out: Array) -> Array:
        x, y = (
            array * np.asarray(factor).astype(array.dtype) for array, factor in zip(arrays, self._factors)
        )
        return np.asarray(x + y)

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        if at.dtype(0).kind == "f" and self.attr("alpha", 1) != 1:
            return None
        result: Scalar = values[0] * int(self._factors[0]) + values[1] * int(self._factors[1])
        return result


class _PlainSum(Promoting):
    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return cls if node.attrs.get("alpha", 1) == 1 else ScaledSum


@python_op("_operator.add")
@aten_op(_both("add"), in_place=True)
class AtenAdd(_PlainSum, Add):
    pass


@python_op("_operator.sub")
@aten_op(_both("sub"), in_place=True)
class AtenSub(_PlainSum, Sub):
    pass


@python_op("_operator.truediv")
@aten_op(f"{_both('div')} {_both('true_divide')} div.Tensor_mode div.Scalar_mode", in_place=True)
class AtenDiv(Promoting, Div):
    needs_floats = True

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        rounding: dict[object, type[Op]] = {"floor": AtenFloorDiv, "trunc": TruncDiv}
        return rounding.get(node.attrs.get("rounding_mode"), cls)


@python_op("_operator.floordiv")
@aten_op("floor_divide floor_divide.Scalar")
@aten_op("floor_divide_.Tensor floor_divide_.Scalar")
class AtenFloorDiv(Promoting, FloorDiv):
    """It floors the exact quotient of floats, as Python does."""

    def compute(self, *arrays: Array, **out: Array) -> Array:
        return np.asarray(np.floor_divide(*arrays))

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        return None if at.dtype(0).kind == "f" else super().formula(at, *values)


class TruncDiv(AtenFloorDiv):
    on_integers = trunc_div

    def compute(self, *arrays: Array, **out: Array) -> Array:
        quotient = np.asarray(arithmetic.divide(*arrays))
        return np.asarray(np.trunc(quotient)) if quotient.dtype.kind == "f" else quotient


adapt(Mul, f"{_both('mul')} {_both('multiply')}", "_operator.mul")
adapt(Mod, _both("remainder"), "_operator.mod")
adapt(Mod, _both("fmod"), truncates=True)
adapt(Pow, "pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", "_operator.pow", in_place=False)
adapt(Pow, "pow_.Scalar pow_.Tensor", in_place=False)
adapt(Atan2, "atan2", needs_floats=True)
adapt(Max, "maximum max.other", "torch.sym_max", in_place=False)
adapt(Min, "minimum min.other", "torch.sym_min", in_place=False)
adapt(logic.LeftShift, f"bitwise_left_shift.Tensor {_both('__lshift__')}", "_operator.lshift", in_place=False)
adapt(
    logic.RightShift, f"bitwise_right_shift.Tensor {_both('__rshift__')}", "_operator.rshift", in_place=False
)

for _name, _kind in {
    "eq": logic.Equal,
    "ne": logic.NotEqual,
    "lt": logic.Less,
    "le": logic.LessOrEqual,
    "gt": logic.Greater,
    "ge": logic.GreaterOrEqual,
}.items():
    adapt(_kind, _both(_name), f"_operator.{_name}", in_place=False, takes_conditions=True)


@aten_op("clamp clamp.Tensor clip clamp_min clamp_max clamp_min.Tensor clamp_max.Tensor", in_place=True)
class Clamp(Promoting):
    """Its limits are operands, which may be tensors."""

    def _limits(self, operands: Sequence[Any]) -> list[Any]:
        return [None if (index := self.slot(name)) is None else operands[index] for name in ("min", "max")]

    def compute(self, *arrays: Array, **out: Array) -> Array:
        return np.asarray(arithmetic.clip(arrays[0], *self._limits(arrays)))

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        if at.dtype(0).kind == "f":
            return None
        low, high = self._limits(values)
        raised = values[0] if low is None else maximum(values[0], low)
        return minimum(raised) if high is None else minimum(raised, high)

    def trends(self, at: ShapeContext, extents: Sequence[object]) -> Sequence[int] | None:
        return [1] * len(extents)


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
@aten_op(" ".join(map(_both, ("bitwise_and", "bitwise_and_", "__and__", "__iand__"))))
class AtenBitwiseAnd(_Bitwise, logic.BitwiseAnd):
    logical = AtenAnd


@python_op("_operator.or_")
@aten_op(" ".join(map(_both, ("bitwise_or", "bitwise_or_", "__or__", "__ior__"))))
class AtenBitwiseOr(_Bitwise, logic.BitwiseOr):
    logical = AtenOr


@aten_op(" ".join(map(_both, ("bitwise_xor", "bitwise_xor_", "__xor__", "__ixor__"))))
class AtenBitwiseXor(_Bitwise, logic.BitwiseXor):
    logical = AtenXor


@python_op("torch.sym_ite")
@aten_op("where.Scalar where.ScalarSelf where.ScalarOther")
class WhereOfNumbers(Promoting):
    """No `Where` to passes: its attributes say which side is a number, so the sides cannot be swapped."""

    operands: Sequence[int] = (0, 1, 2)
    promoted = (1, 2)
    kernel = np.where

    def element(self, at: ShapeContext, *values: Any) -> Scalar | None:
        return logic.Where(self.node, self.module).element(at, *values)


@aten_op("where.self")
class AtenWhere(Promoting, logic.Where):
    promoted = (1, 2)


@aten_op(_both("masked_fill"), in_place=True)
class MaskedFill(Aten):
    rule = "Broadcasts its input and the mask against each other."

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(at.shape(0), at.shape(1))

    def run(self, at: RunContext) -> Array:
        value = cast(np.asarray(self.number(at, "value")), at.dtype(0))
        return np.where(at.array(1), value, at.array(0))


@aten_op("addcmul addcdiv", in_place=True)
class AddProduct(Promoting):
    """`x + value * y * z`, or `x + value * y / z`."""

    def compute(self, *arrays: Array, **out: Array) -> Array:
        x, y, z = arrays
        combine = operator.mul if self.name == "addcmul" else operator.truediv
        return np.asarray(x + combine(self.attr("value", 1) * y, z), x.dtype)


@aten_op(_both("lerp"), in_place=True)
class Lerp(Promoting):
    def compute(self, *arrays: Array, **out: Array) -> Array:
        start, end, weight, *_ = (*arrays, self.attr("weight"))
        return np.asarray(start + weight * (end - start))
