"""Range analysis: interval arithmetic that bounds a formula from the bounds of its symbols."""

import math
import operator
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from shapestep.dims.nodes import (
    SIZE_LIMIT,
    Application,
    Atom,
    Cond,
    Converted,
    Dim,
    Expr,
    ExprNode,
    Junction,
    Quotient,
    Real,
    RealComparison,
    RealOperation,
    Relation,
    Rounded,
    Select,
    SignedSymbol,
)
from shapestep.dims.polynomial import from_atom, linear_atoms, split_affine, without

Interval: TypeAlias = tuple[float, float]
"""Both ends included. The ends of an integer's interval are ints or infinities."""

ANYTHING: Interval = (-math.inf, math.inf)
_HUGE = 2**400  # an int past 2**1024 cannot be added to an infinity
_MAX_CASES = 2  # how many min, max and select terms of one sum are taken apart
_MAX_REMEMBERED = 1 << 15


def round_to_float32(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


FLOAT_OPERATIONS: Mapping[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
    "min": min,
    "max": max,
    "f32": round_to_float32,
    "sqrt": lambda x: max(x, 0.0) ** 0.5,
}


def meet(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), min(a[1], b[1])


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals)
    return min(lows), max(highs)


def _saturated(low: float, high: float) -> Interval:
    if -_HUGE <= low <= high <= _HUGE:
        return low, high
    return -math.inf if low < -_HUGE else min(low, _HUGE), math.inf if high > _HUGE else max(high, -_HUGE)


def times(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return _saturated(min(corners), max(corners))


def _floor_ratio(top: float, bottom: float) -> float:
    if math.isinf(top):
        return top
    return -(top < 0) if math.isinf(bottom) else top // bottom


def quotient(top: Interval, bottom: Interval) -> Interval:
    """The interval of a floor division, where dividing by zero gives 0."""
    if bottom[0] < 0 or bottom[1] < 1:
        most = max(abs(top[0]), abs(top[1]))
        return -most, most
    corners = [_floor_ratio(x, max(y, 1)) for x in top for y in bottom]
    return min(0 if bottom[0] == 0 else math.inf, *corners), max(0 if bottom[0] == 0 else -math.inf, *corners)


def float_interval(op: str, operands: Sequence[Interval]) -> Interval:
    """Rounding is monotone, so the extremes of a float operation lie at the corners."""
    if op == "/" and operands[1][0] <= 0 <= operands[1][1]:
        return (0.0, math.inf) if min(operands[0][0], operands[1][0]) >= 0 else ANYTHING
    function = FLOAT_OPERATIONS[op]
    if len(operands) == 1:
        corners = [function(x) for x in operands[0]]
    else:
        corners = [function(x, y) for x in operands[0] for y in operands[1]]
    return ANYTHING if any(map(math.isnan, corners)) else (min(corners), max(corners))


def rounded(op: str, interval: Interval) -> Interval:
    low, high = interval
    to_int = math.floor if op == "floor" else math.ceil
    return _saturated(low if math.isinf(low) else to_int(low), high if math.isinf(high) else to_int(high))


def sign_verdict(op: str, low: float, high: float) -> bool | None:
    """How a value between `low` and `high` compares with zero, if that is certain."""
    if op == ">=":
        return True if low >= 0 else False if high < 0 else None
    if low > 0 or high < 0:
        return op == "!="
    return op == "==" if low == high else None


def order_verdict(op: str, left: Interval, right: Interval) -> bool | None:
    less = operator.lt if op == "<" else operator.le
    return True if less(left[1], right[0]) else None if less(left[0], right[1]) else False


def junction_verdict(op: str, verdicts: Iterable[bool | None]) -> bool | None:
    decisive = op == "or"
    result: bool | None = not decisive
    for verdict in verdicts:
        if verdict is decisive:
            return decisive
        if verdict is None:
            result = None
    return result


class RangeAnalysis:
    """Bounds formulas, given an upper limit for symbols and `known` intervals for some subformulas.

    The keys of `known` are cores: formulas without a common factor or a constant (see `split_affine`).
    """

    def __init__(self, known: Mapping[Expr, Interval], largest: float = SIZE_LIMIT - 1) -> None:
        self._known = known
        self._largest = largest
        self._found: dict[ExprNode | tuple[Expr, int], Interval] = {}

    def of(self, dim: Dim, cases: int = _MAX_CASES) -> Interval:
        if not isinstance(dim, Expr):
            return _saturated(dim, dim)
        if dim.atom is not None:
            return _saturated(*self.of_atom(dim.atom))
        if (found := self._found.get((dim, cases))) is None:
            if len(self._found) > _MAX_REMEMBERED:
                self._found.clear()
            found = self._found[dim, cases] = self._sum(dim, cases)
        return found

    def of_real(self, real: Real) -> Interval:
        if isinstance(real, Converted):
            low, high = self.of(real.expr)
            return float(low), float(high)
        if isinstance(real, RealOperation):
            if (found := self._found.get(real)) is None:
                found = float_interval(real.op, [self.of_real(operand) for operand in real.operands])
                self._found[real] = found
            return found
        assert not isinstance(real, ExprNode)
        return real, real

    def decide(self, cond: Cond) -> bool | None:
        match cond:
            case Relation():
                return sign_verdict(cond.op, *self.of(cond.expr))
            case RealComparison():
                return order_verdict(cond.op, self.of_real(cond.left), self.of_real(cond.right))
            case Junction():
                return junction_verdict(cond.op, map(self.decide, cond.parts))
        return bool(cond)

    def _sum(self, expr: Expr, cases: int) -> Interval:
        low, high = self.of(expr.constant)
        for monomial, factor in expr.terms:
            term = self.of(factor)
            for atom in monomial:
                term = times(term, self.of_atom(atom))
            low, high = low + term[0], high + term[1]
        result = _saturated(low, high)
        if len(expr.terms) == 1 and len(expr.terms[0][0]) == 1:
            return result
        if self._known:
            scale, core, shift = split_affine(expr)
            if core in self._known:
                low, high = times(self._known[core], self.of(scale))
                result = meet(result, (low + self.of(shift)[0], high + self.of(shift)[1]))
        return meet(result, self._correlated(expr, cases)) if cases else result

    def _correlated(self, expr: Expr, cases: int) -> Interval:
        """Tighter bounds where terms share symbols: plain intervals cannot see that `n - n // 2 >= 0`."""
        for atom, factor in reversed(list(linear_atoms(expr))):
            if not atom.children:
                break
            rest = without(expr, atom)
            if not isinstance(rest, Expr) or atom.symbols.isdisjoint(rest.symbols):
                continue
            match atom:
                case Quotient(bottom=int(bottom)):
                    low, high = self.of(factor * atom.top + bottom * rest, cases - 1)
                    slack = self.of(-factor * (bottom - 1))
                    low, high = low + min(slack[0], 0), high + max(slack[1], 0)
                    return -_floor_ratio(-low, bottom), _floor_ratio(high, bottom)
                case Application(op="min" | "max"):
                    lows, highs = zip(*(self.of(factor * x + rest, cases - 1) for x in atom.operands))
                    pick = max if (atom.op == "max") == (factor > 0) else min
                    return pick(lows), pick(highs)
                case Select():
                    return hull(self.of(factor * x + rest, cases - 1) for x in (atom.then, atom.otherwise))
        return ANYTHING

    def of_atom(self, atom: Atom) -> Interval:
        if (found := self._found.get(atom)) is None:
            found = self._atom(atom)
            if self._known:
                found = meet(found, self._known.get(from_atom(atom), ANYTHING))
            self._found[atom] = found
        return found

    def _atom(self, atom: Atom) -> Interval:
        match atom:
            case Quotient():
                return quotient(self.of(atom.top), self.of(atom.bottom))
            case Application():
                return call_interval(atom.op, [self.of(operand) for operand in atom.operands])
            case Select():
                verdict = self.decide(atom.condition)
                if verdict is None:
                    return hull((self.of(atom.then), self.of(atom.otherwise)))
                return self.of(atom.then if verdict else atom.otherwise)
            case Rounded():
                return rounded(atom.op, self.of_real(atom.real))
            case SignedSymbol():
                return ANYTHING
        return 0, self._largest


def call_interval(op: str, operands: Sequence[Interval]) -> Interval:
    if op == "*":
        return times(*operands)
    if op == "broadcast":
        last = next((i for i, (low, high) in enumerate(operands) if not low <= 1 <= high), len(operands))
        return hull(operands[: last + 1])
    lows, highs = zip(*operands)
    return (min(lows), min(highs)) if op == "min" else (max(lows), max(highs))


ALWAYS = RangeAnalysis({})
"""The ranges that hold with nothing assumed."""

span = ALWAYS.of
