"""Mathematical functions of one tensor."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapestep.dims import Scalar, absolute, ceil, floor, round_half_even
from shapestep.ops.core.fact import Extent
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise import scalars
from shapestep.ops.elementwise.base import Tabulated, Unary
from shapestep_kernels import arithmetic, integer_elementwise
from shapestep_kernels.erf import erf


@onnx_op("Neg")
@lite_op("NEG", "STABLEHLO_NEGATE")
class Neg(Unary):
    kernel = np.negative
    overwrites = True
    on_integers = on_reals = operator.neg

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        return (-1,)


@onnx_op("Abs")
@lite_op("ABS", "STABLEHLO_ABS")
class Abs(Unary):
    kernel = np.abs
    on_integers = absolute
    on_reals = scalars.real_absolute
    on_steps = integer_elementwise.absolute


@onnx_op("Sign")
@lite_op("SIGN")
class Sign(Unary):
    kernel = np.sign
    on_integers = scalars.sign
    on_reals = scalars.real_sign


@onnx_op("Floor")
@lite_op("FLOOR", "STABLEHLO_FLOOR")
class Floor(Unary):
    kernel = np.floor
    on_reals = floor


@onnx_op("Ceil")
@lite_op("CEIL")
class Ceil(Unary):
    kernel = np.ceil
    on_reals = ceil


@onnx_op("Round")
@lite_op("ROUND")
class Round(Unary):
    """Ties go to the even neighbour."""

    kernel = np.rint
    on_reals = round_half_even


@lite_op("SQUARE")
class Square(Unary):
    kernel = np.square
    overwrites = rounds = True
    on_integers = on_reals = staticmethod(lambda x: x * x)


@onnx_op("Reciprocal")
class Reciprocal(Unary):
    kernel = np.reciprocal
    overwrites = rounds = True
    on_reals = staticmethod(lambda x: 1 / x)


@onnx_op("Sqrt")
@lite_op("SQRT")
class Sqrt(Unary):
    is_exact = True
    kernel = np.sqrt
    overwrites = rounds = True
    on_steps = integer_elementwise.sqrt

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        return scalars.square_root(at, *values)


@lite_op("RSQRT", "STABLEHLO_RSQRT")
class Rsqrt(Tabulated):
    kernel = arithmetic.rsqrt

    def integer_kernel(self, at: RunContext) -> Callable[..., Any] | None:
        return integer_elementwise.rsqrt if at.dtype(0) == np.int8 else super().integer_kernel(at)


@onnx_op("Exp")
@lite_op("EXP", "STABLEHLO_EXPONENTIAL")
class Exp(Tabulated):
    kernel = np.exp
    overwrites = True


@onnx_op("Log")
@lite_op("LOG", "STABLEHLO_LOG")
class Log(Tabulated):
    kernel = np.log
    overwrites = True


@onnx_op("Tanh")
@lite_op("TANH", "STABLEHLO_TANH")
class Tanh(Unary):
    category = "activation"
    kernel = np.tanh
    overwrites = True


@onnx_op("Erf")
class Erf(Unary):
    category = "activation"
    kernel = erf
    overwrites = True


def _define(name: str, kernel: Callable[..., Any], *, onnx: bool = True, lite: Sequence[str] = ()) -> None:
    """Register a function that nothing needs to tell from the others."""
    definition = lite_op(*lite)(type(name, (Unary,), {"kernel": kernel, "__module__": __name__}))
    if onnx:
        onnx_op(name)(definition)


_define("Sin", np.sin, lite=["SIN"])
_define("Cos", np.cos, lite=["COS", "STABLEHLO_COSINE"])
_define("Tan", np.tan)
_define("Asin", np.arcsin)
_define("Acos", np.arccos)
_define("Atan", np.arctan)
_define("Sinh", np.sinh)
_define("Cosh", np.cosh)
_define("Asinh", np.arcsinh)
_define("Acosh", np.arccosh)
_define("Atanh", np.arctanh)
_define("Expm1", np.expm1)
_define("Log1p", np.log1p)
_define("Cbrt", np.cbrt, onnx=False, lite=["STABLEHLO_CBRT"])
_define("RealPart", np.real, onnx=False, lite=["REAL"])
_define("ImaginaryPart", np.imag, onnx=False, lite=["IMAG"])
_define("Magnitude", np.abs, onnx=False, lite=["COMPLEX_ABS"])
