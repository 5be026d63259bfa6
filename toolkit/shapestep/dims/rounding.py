"""Float formulas as their author wrote them, without float32 rounding, and where that makes a difference."""

from bisect import bisect_left
from contextlib import suppress

from shapestep.dims.intervals import round_to_float32
from shapestep.dims.nodes import SIZE_LIMIT, Condition, Dim, Expr, Real, RealOperation, Rounded
from shapestep.dims.polynomial import from_atom, memoized
from shapestep.dims.rewriting import holds_at, value_at, walk
from shapestep.dims.trends import TrendAnalysis, Unbounded

_MAX_JUMPS = 64
_MAX_STAIRS = 4096
_SMALLEST_DIVISOR = 3


def unrounded(atom: Rounded) -> Rounded:
    """`ceil(f32(f32(n) * f32(0.00013020834)))` as `ceil(n / 7680)`. For display: it may be off by 1."""
    real = _unrounded(atom.real)
    return Rounded(atom.op, real) if isinstance(real, RealOperation) else atom


def _unrounded(real: Real) -> Real:
    if isinstance(real, float):
        return _shortest(real)
    if not isinstance(real, RealOperation):
        return real
    if real.op == "f32":
        return _unrounded(real.operands[0])
    match real.op, real.operands:
        case "*", (other, float(factor)) | (float(factor), other) if divisor := _divisor(factor):
            return RealOperation("/", (_unrounded(other), float(divisor)))
    return RealOperation(real.op, tuple(map(_unrounded, real.operands)))


def _shortest(value: float) -> float:
    """0.7 for the float32 nearest to it."""
    decimals = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((short for short in decimals if round_to_float32(short) == value), value)


def _divisor(factor: float) -> int | None:
    """Converters turn `n / 7680` into `n * float32(1 / 7680)`."""
    whole = round(1 / factor) if 1 / SIZE_LIMIT < factor < 1 else 0
    return whole if whole >= _SMALLEST_DIVISOR and round_to_float32(1 / whole) == factor else None


def rounded_parts(*dims: Dim) -> list[Rounded]:
    """The parts of these formulas that `unrounded` changes."""
    nodes = walk(*(dim for dim in dims if isinstance(dim, Expr)))
    return [node for node in nodes if isinstance(node, Rounded) and unrounded(node) != node]


def first_difference(atom: Rounded) -> int | None:
    """A size at which rounding changes a formula of one symbol, if there is one among its first jumps."""
    if len(atom.symbols) != 1:
        return None
    (name,) = atom.symbols
    exact, plain = from_atom(atom), from_atom(unrounded(atom))
    size = 0
    for _ in range(_MAX_JUMPS):
        size = _next_jump(exact, name, size)
        # Both are staircases, so they can only differ next to a jump.
        for near in (size - 1, size):
            if 0 < near < SIZE_LIMIT and value_at(exact, {name: near}) != value_at(plain, {name: near}):
                return near
    return None


@memoized
def holds_up_to(cond: Condition) -> tuple[int, bool] | None:
    """For a condition that only rounding can break: a size up to which it holds, and whether the next fails.

    The condition has one symbol and one float formula. Range analysis proves it stair by stair.
    """
    parts = [from_atom(node) for node in walk(cond) if isinstance(node, Rounded)]
    if len(parts) != 1 or len(cond.symbols) != 1:
        return None
    (name,), start, length = cond.symbols, 0, 1
    for stair in range(_MAX_STAIRS):
        stop = min(_next_jump(parts[0], name, start, length), SIZE_LIMIT)
        if not _is_proved(cond, start, stop):
            end = _first_unproved(cond, start, stop)
            return (end - 1, not holds_at(cond, {name: end})) if stair >= _MAX_JUMPS else None
        start, length = stop, stop - start
    return start - 1, False


def _first_unproved(cond: Condition, start: int, stop: int) -> int:
    return start + bisect_left(
        range(start, stop), True, key=lambda size: not _is_proved(cond, start, size + 1)
    )


def _is_proved(cond: Condition, start: int, stop: int) -> bool:
    with suppress(Unbounded, OverflowError):
        return start < stop <= SIZE_LIMIT and TrendAnalysis(start, stop - 1).verdict_of(cond).verdict is True
    return False


def _next_jump(formula: Expr, name: str, start: int, likely_length: int = 1) -> int:
    """The end of the stair that begins at `start`. Most stairs are as long as the one before."""

    def has_changed(size: int) -> bool:
        return value_at(formula, {name: size}) != level

    level, stride = value_at(formula, {name: start}), likely_length
    if has_changed(start + stride) and not has_changed(start + stride - 1):
        return start + stride
    while start + stride < SIZE_LIMIT and not has_changed(start + stride):
        stride *= 2
    return start + bisect_left(range(start, start + stride), True, key=has_changed)
