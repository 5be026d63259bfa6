"""ATen's arithmetic, on tensors and on symbolic numbers."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Scalar, maximum, minimum, trunc_div
from shapestep.ir import Node
from shapestep.ops import Op, ShapeContext
from shapestep.ops.aten.base import aten_op, python_op, tensor_or_scalar
from shapestep.ops.aten.promotion import Promoting, adapt
from shapestep.ops.elementwise import (
    Add,
    Binary,
    Div,
    FloorDiv,
    Max,
    Min,
    Mod,
    Mul,
    Pow,
    Sub,
)
from shapestep.ops.elementwise.arithmetic import Atan2
from shapestep_kernels import arithmetic
from shapestep_kernels.arrays import Array


@aten_op(tensor_or_scalar("rsub"))
class ScaledSum(Promoting, Binary):
    """`x + alpha * y`, `x - alpha * y` or `y - alpha * x`. Not an `Add` or a `Sub`."""

    is_exact = True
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
@aten_op(tensor_or_scalar("add"), in_place=True)
class AtenAdd(_PlainSum, Add):
    pass


@python_op("_operator.sub")
@aten_op(tensor_or_scalar("sub"), in_place=True)
class AtenSub(_PlainSum, Sub):
    pass


@python_op("_operator.truediv")
@aten_op(
    f"{tensor_or_scalar('div')} {tensor_or_scalar('true_divide')} div.Tensor_mode div.Scalar_mode",
    in_place=True,
)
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


adapt(Mul, f"{tensor_or_scalar('mul')} {tensor_or_scalar('multiply')}", "_operator.mul")
adapt(Mod, tensor_or_scalar("remainder"), "_operator.mod")
adapt(Mod, tensor_or_scalar("fmod"), truncates=True)
adapt(Pow, "pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", "_operator.pow", in_place=False)
adapt(Pow, "pow_.Scalar pow_.Tensor", in_place=False)
adapt(Atan2, "atan2", needs_floats=True)
adapt(Max, "maximum max.other", "torch.sym_max", in_place=False)
adapt(Min, "minimum min.other", "torch.sym_min", in_place=False)


@aten_op("clamp clamp.Tensor clip clamp_min clamp_max clamp_min.Tensor clamp_max.Tensor", in_place=True)
class Clamp(Promoting):
    """Its limits are operands, which may be tensors."""

    is_exact = True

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


@aten_op("addcmul addcdiv", in_place=True)
class AddProduct(Promoting):
    """`x + value * y * z`, or `x + value * y / z`."""

    def compute(self, *arrays: Array, **out: Array) -> Array:
        x, y, z = arrays
        combine = operator.mul if self.name == "addcmul" else operator.truediv
        return np.asarray(x + combine(self.attr("value", 1) * y, z), x.dtype)


@aten_op(tensor_or_scalar("lerp"), in_place=True)
class Lerp(Promoting):
    def compute(self, *arrays: Array, **out: Array) -> Array:
        start, end, weight, *_ = (*arrays, self.attr("weight"))
        return np.asarray(start + weight * (end - start))
