"""Float formulas as their author wrote them, without float32 rounding, and where that makes a difference."""

from bisect import bisect_left

from shapestep.dims.intervals import round_to_float32
from shapestep.dims.nodes import SIZE_LIMIT, Dim, Expr, Real, RealOperation, Rounded
from shapestep.dims.polynomial import from_atom
from shapestep.dims.rewriting import value_at, walk

_MAX_JUMPS = 64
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


def _next_jump(formula: Expr, name: str, start: int) -> int:
    def has_changed(size: int) -> bool:
        return value_at(formula, {name: size}) != level

    level, stride = value_at(formula, {name: start}), 1
    while start + stride < SIZE_LIMIT and not has_changed(start + stride):
        stride *= 2
    return start + bisect_left(range(start, start + stride), True, key=has_changed)
