"""Single elements as formulas: the ops that `dims` lacks, and what storing a result in a type does to it."""

import math
from typing import Any

import numpy as np

from shapestep.dims import (
    Cond,
    Dim,
    Expr,
    Real,
    RealExpr,
    Scalar,
    all_of,
    any_of,
    ceil,
    clamp,
    f32,
    floor,
    maximum,
    minimum,
    negate,
    real_max,
    real_min,
    select,
    sqrt,
    to_real,
    trunc_div,
)
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels.arrays import Array, DType


def has_formulas(dtype: DType) -> bool:
    """Whether formulas can say exactly what arithmetic in this type does."""
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize >= 4)


def is_wide_integer(dtype: DType) -> bool:
    """Whether a type has room for any size, so that arithmetic on sizes is taken not to overflow it."""
    return dtype.kind == "i" and dtype.itemsize >= 4


def number(array: Array | None) -> Scalar | None:
    """The one element of an array, if it is a number that may stand beside formulas."""
    if array is None or not has_formulas(array.dtype):
        return None
    element: Scalar = array.item()
    return element


def fits(at: ShapeContext, least: Dim, greatest: Dim, dtype: DType) -> bool:
    """Whether an integer type holds everything between two formulas."""
    limits = np.iinfo(dtype)
    if dtype.itemsize >= 4 and isinstance(greatest, Expr):
        greatest = 0  # Any size fits, so only the sign is in question.
    if is_wide_integer(dtype) and isinstance(least, Expr):
        least = 0
    return at.proves(least >= int(limits.min)) and at.proves(greatest <= int(limits.max))


def stored(at: ShapeContext, value: Any, dtype: DType, rounds: bool) -> Scalar | None:
    """What a tensor of this type holds when `value` is written to it."""
    if not has_formulas(dtype):
        return None
    if dtype.kind == "f":
        return f32(value) if rounds and dtype.itemsize == 4 else to_real(value)
    result: Scalar = value
    if dtype.kind in "iu" and not fits(at, value, value, dtype):
        least = int(np.iinfo(dtype).min)
        result = (value - least) % (1 << 8 * dtype.itemsize) + least
    return result


def clamped(value: Any, low: float, high: float) -> Scalar:
    """An integer or a float formula held between two numbers, either of which may be infinite."""
    if isinstance(value, float | RealExpr):
        value = value if low == -math.inf else real_max(value, low)
        return to_real(value) if high == math.inf else real_min(value, high)
    value = maximum(value) if low == -math.inf else maximum(value, int(low))
    return minimum(value) if high == math.inf else minimum(value, int(high))


def square_root(at: ShapeContext, x: Real) -> Real | None:
    return sqrt(x) if at.proves(x >= 0) else None


def whole(x: Real) -> Dim | None:
    """The integer that a float is, if it plainly is one."""
    below = floor(x)
    return below if below == ceil(x) else None


def sign(x: Dim) -> Dim:
    return clamp(x, -1, 1)


def real_sign(x: Real) -> Real:
    return to_real(select(x > 0, 1, 0) - select(x < 0, 1, 0))


def real_absolute(x: Real) -> Real:
    return real_max(x, -x)


def trunc_mod(a: Dim, b: Dim) -> Dim:
    """The remainder with the sign of `a`, as in C."""
    return a - b * trunc_div(a, b)


def real_eq(a: Real, b: Real) -> Cond:
    return all_of(a <= b, b <= a)


def real_ne(a: Real, b: Real) -> Cond:
    return negate(real_eq(a, b))


def choose(condition: Cond, then: Cond, otherwise: Cond) -> Cond:
    return any_of(all_of(condition, then), all_of(negate(condition), otherwise))


def differ(a: Cond, b: Cond) -> Cond:
    return choose(a, negate(b), b)
