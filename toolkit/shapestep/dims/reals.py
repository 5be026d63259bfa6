"""Float formulas, as Resize scales and Range steps make them, and rounding them to integers."""

import math
from functools import reduce
from typing import Literal

from shapestep.dims.choices import extremum, select
from shapestep.dims.division import ceil_div
from shapestep.dims.intervals import ALWAYS, FLOAT_OPERATIONS, order_verdict, span
from shapestep.dims.nodes import (
    Cond,
    Converted,
    Dim,
    Expr,
    Real,
    RealComparison,
    RealExpr,
    RealOperation,
    Rounded,
)
from shapestep.dims.polynomial import from_atom, memoized

_FLOAT32_EXACT = 2**24
_SMALL_NUMERATOR = 64
_SMALL_DENOMINATOR = 1024
_FINEST_STEP = 16  # an added constant may be a multiple of 1/16


def to_real(value: Real | Dim) -> Real:
    if isinstance(value, Expr):
        return Converted(value)
    return value if isinstance(value, RealExpr) else float(value)


def f32(value: Real | Dim) -> Real:
    """Round to the nearest float32."""
    return value if isinstance(value, RealOperation) and value.op == "f32" else operate("f32", value)


def sqrt(value: Real | Dim) -> Real:
    """The square root of a number that is not negative."""
    return operate("sqrt", value)


def real_min(*values: Real | Dim) -> Real:
    return reduce(lambda a, b: operate("min", a, b), map(to_real, values))


def real_max(*values: Real | Dim) -> Real:
    return reduce(lambda a, b: operate("max", a, b), map(to_real, values))


def operate(op: str, *values: Real | Dim) -> Real:
    """Apply one of `FLOAT_OPERATIONS`."""
    operands = tuple(map(to_real, values))
    if not any(isinstance(operand, RealExpr) for operand in operands):
        return FLOAT_OPERATIONS[op](*operands)
    if op == "/" and operands[1] == 0:
        raise ZeroDivisionError(f"'{operands[0]}' is divided by zero")
    if (op, operands[-1]) in (("+", 0), ("-", 0), ("*", 1), ("/", 1)):
        return operands[0]
    if op in ("min", "max"):
        for small, large in (operands, operands[::-1]):
            if order_verdict("<=", ALWAYS.of_real(small), ALWAYS.of_real(large)):
                return small if op == "min" else large
    result = RealOperation(op, operands)
    # `a + b` on two sizes would be parsed back as integer arithmetic, so store it as that.
    dims = [operand.expr for operand in operands if isinstance(operand, Converted)]
    if len(dims) == len(operands) and op not in ("/", "f32", "sqrt"):
        return to_real(_on_dims(op, *dims))
    return result


def _on_dims(op: str, a: Dim, b: Dim = 0) -> Dim:
    match op:
        case "min" | "max":
            return extremum(op, (a, b))
        case "neg":
            return -a
        case "*":
            return a * b
    return a + b if op == "+" else a - b


@memoized
def _as_ratio(real: Real) -> tuple[Dim, int] | None:
    """`(top, bottom)` if the float is taken to be exactly `top / bottom`; `bottom` is a power of two."""
    if isinstance(real, Converted):
        return real.expr, 1
    if not isinstance(real, RealExpr):
        if not abs(real) < _FLOAT32_EXACT:
            return None
        top, bottom = real.as_integer_ratio()
        return (top, bottom) if bottom <= _SMALL_DENOMINATOR else None
    assert isinstance(real, RealOperation)
    ratios = [ratio for operand in real.operands if (ratio := _as_ratio(operand))]
    if len(ratios) < len(real.operands) or real.op == "sqrt":
        return None
    (a, m), (b, n) = ratios[0], ratios[-1]
    match real.op:
        case "f32":
            return a, m
        case "neg":
            return -a, m
        case "*":
            return (a * b, m * n) if _is_small_factor(a, m) or _is_small_factor(b, n) else None
        case "/":
            return (a * n, m * b) if isinstance(b, int) and b > 0 and b.bit_count() == 1 else None
    if real.op in ("+", "-") and any(isinstance(x, int) and d > _FINEST_STEP for x, d in ratios):
        return None
    bottom = max(m, n)
    return _on_dims(real.op, a * (bottom // m), b * (bottom // n)), bottom


def _is_small_factor(top: Dim, bottom: int) -> bool:
    return isinstance(top, int) and (bottom == 1 or abs(top) <= _SMALL_NUMERATOR)


def compare(op: Literal["<", "<="], a: Real | Dim, b: Real | Dim) -> Cond:
    left, right = to_real(a), to_real(b)
    if (verdict := order_verdict(op, ALWAYS.of_real(left), ALWAYS.of_real(right))) is not None:
        return verdict
    if (first := _as_ratio(left)) and (second := _as_ratio(right)):
        gap = second[0] * first[1] - first[0] * second[1]
        return gap > 0 if op == "<" else gap >= 0
    return RealComparison(op, left, right)


def to_integer(op: Literal["floor", "ceil"], value: Real | Dim) -> Dim:
    if isinstance(value, int | Expr):
        return value
    if not isinstance(value, RealExpr):
        return math.floor(value) if op == "floor" else math.ceil(value)
    if ratio := _as_ratio(value) or _as_whole_division(value):
        return ratio[0] // ratio[1] if op == "floor" else ceil_div(*ratio)
    result = from_atom(Rounded(op, value))
    low, high = span(result)
    return int(low) if low == high else result


def _as_whole_division(real: RealExpr) -> tuple[Dim, int] | None:
    """In float64, `n / 3` is never rounded onto or across an integer."""
    match real:
        case RealOperation(op="/", operands=(Converted(expr=top), float(bottom))) if bottom.is_integer():
            return top, int(bottom)
    return None


def floor(value: Real | Dim) -> Dim:
    return to_integer("floor", value)


def ceil(value: Real | Dim) -> Dim:
    return to_integer("ceil", value)


def trunc(value: Real | Dim) -> Dim:
    """Round toward zero, as a cast to an integer type does."""
    return select(compare("<=", 0.0, value), floor(value), ceil(value))


def round_half_even(value: Real | Dim) -> Dim:
    """Round to the nearest integer, and a tie to the even one."""
    if isinstance(value, int | Expr):
        return value
    if (ratio := _as_ratio(value)) and ratio[1] == 1:
        return ratio[0]
    # Doubling is exact. The first half steps up at 1.5, 3.5, ...; the second just after 0.5, 2.5, ...
    twice = operate("*", value, 2.0)
    return (floor(twice) + 1) // 4 + (ceil(twice) + 2) // 4
