"""Range analysis for formulas of one symbol: bound each by a line plus a bounded, often periodic, error."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from shapestep.dims import intervals
from shapestep.dims.intervals import Interval
from shapestep.dims.nodes import (
    Application,
    Atom,
    Condition,
    Converted,
    Dim,
    Expr,
    Junction,
    Quotient,
    Real,
    RealComparison,
    RealOperation,
    Relation,
    Rounded,
    Select,
)


class Unbounded(Exception):
    """A formula has no finite bounds over the range."""


class Trend(NamedTuple):
    """`scale * f(n) - slope * n` lies in `[low, high]`, and repeats every `period` (0: not known to)."""

    slope: int
    low: int
    high: int
    period: int
    scale: int = 1

    @property
    def constant(self) -> int | None:
        return self.low if not self.slope and self.low == self.high and self.scale == 1 else None

    def rescaled(self, scale: int) -> "Trend":
        by = scale // self.scale
        return Trend(self.slope * by, self.low * by, self.high * by, self.period, scale)


class RangeVerdict(NamedTuple):
    """Whether a condition is always or never true over a range. If neither, its period (0: unknown)."""

    verdict: bool | None
    period: int


def _flat(interval: Interval, period: int = 0) -> Trend:
    low, high = interval
    if math.isinf(low) or math.isinf(high):
        raise Unbounded
    return Trend(0, int(low), int(high), 1 if low == high else period)


def _aligned(a: Trend, b: Trend) -> tuple[Trend, Trend]:
    scale = math.lcm(a.scale, b.scale)
    return a.rescaled(scale), b.rescaled(scale)


def _plus(a: Trend, b: Trend) -> Trend:
    a, b = _aligned(a, b)
    return Trend(a.slope + b.slope, a.low + b.low, a.high + b.high, math.lcm(a.period, b.period), a.scale)


def _times(trend: Trend, factor: int) -> Trend:
    if not factor:
        return Trend(0, 0, 0, 1)
    low, high = sorted((trend.low * factor, trend.high * factor))
    return Trend(trend.slope * factor, low, high, trend.period, trend.scale)


def _flat_period(trends: Iterable[Trend]) -> int:
    return math.lcm(*(0 if trend.slope else trend.period for trend in trends))


class TrendAnalysis:
    """The trends of formulas while their one symbol runs from `first` to `last`."""

    def __init__(self, first: int, last: int) -> None:
        self._first, self._last = first, last
        self._atoms: dict[Atom, Trend] = {}

    def verdict_of(self, cond: Condition) -> RangeVerdict:
        if isinstance(cond, Relation):
            return self._compared(cond.op, self._dim(cond.expr))
        if isinstance(cond, RealComparison):
            return RangeVerdict(
                intervals.order_verdict(cond.op, self._real(cond.left), self._real(cond.right)), 0
            )
        assert isinstance(cond, Junction)
        periods = []
        for part in cond.parts:
            verdict, period = self.verdict_of(part)
            if verdict is None:
                periods.append(period)
            elif verdict == (cond.op == "or"):
                return RangeVerdict(verdict, 1)
        return RangeVerdict(None if periods else cond.op == "and", math.lcm(*periods))

    def _compared(self, op: str, trend: Trend) -> RangeVerdict:
        return RangeVerdict(intervals.sign_verdict(op, *self._values(trend)), _flat_period([trend]))

    def _values(self, trend: Trend) -> tuple[int, int]:
        least, most = sorted((trend.slope * self._first, trend.slope * self._last))
        return -(-(least + trend.low) // trend.scale), (most + trend.high) // trend.scale

    def _dim(self, dim: Dim) -> Trend:
        if not isinstance(dim, Expr):
            return Trend(0, dim, dim, 1)
        trend = self._dim(dim.constant)
        for monomial, factor in dim.terms:
            trend = _plus(trend, _times(reduce(self._product, map(self._atom, monomial)), factor))
        return trend if trend.slope else _flat(self._values(trend), trend.period)

    def _product(self, a: Trend, b: Trend) -> Trend:
        for trend, other in ((a, b), (b, a)):
            if other.constant is not None:
                return _times(trend, other.constant)
        corners = [x * y for x in self._values(a) for y in self._values(b)]
        return Trend(0, min(corners), max(corners), _flat_period((a, b)))

    def _atom(self, atom: Atom) -> Trend:
        if atom not in self._atoms:
            trend = self._trend_of_atom(atom)
            low, high = self._values(trend)
            self._atoms[atom] = Trend(0, low, low, 1) if low == high else trend
        return self._atoms[atom]

    def _trend_of_atom(self, atom: Atom) -> Trend:
        match atom:
            case Quotient():
                return self._quotient(self._dim(atom.top), self._dim(atom.bottom))
            case Application():
                trends = [self._dim(operand) for operand in atom.operands]
                return reduce(lambda later, earlier: self._call(atom.op, earlier, later), reversed(trends))
            case Select():
                chosen = self.verdict_of(atom.condition)
                if chosen.verdict is not None:
                    return self._dim(atom.then if chosen.verdict else atom.otherwise)
                return self._either(chosen.period, self._dim(atom.then), self._dim(atom.otherwise))
            case Rounded():
                return _flat(intervals.rounded(atom.op, self._real(atom.real)))
        return Trend(1, 0, 0, 1)

    def _quotient(self, top: Trend, bottom: Trend) -> Trend:
        divisor = bottom.constant
        if divisor is None or divisor < 1:
            values = intervals.quotient(self._values(top), self._values(bottom))
            return _flat(values, _flat_period((top, bottom)))
        scale = top.scale * divisor
        period = top.period * Fraction(top.slope * top.period, scale).denominator
        return Trend(top.slope, top.low - top.scale * (divisor - 1), top.high, period, scale)

    def _call(self, op: str, a: Trend, b: Trend) -> Trend:
        if op == "*":
            return self._product(a, b)
        if op == "broadcast":
            verdict, period = self._compared("!=", _plus(a, self._dim(-1)))
        else:
            verdict, period = self._compared(">=", _times(_plus(a, _times(b, -1)), 1 if op == "max" else -1))
        if verdict is not None:
            return a if verdict else b
        if a.slope * b.scale == b.slope * a.scale:
            return self._either(period, a, b)
        return _flat(intervals.call_interval(op, [self._values(a), self._values(b)]))

    def _either(self, period: int, a: Trend, b: Trend) -> Trend:
        """One of two trends, picked by a condition with this period."""
        a, b = _aligned(a, b)
        if a.slope != b.slope:
            return _flat(intervals.hull((self._values(a), self._values(b))))
        period = math.lcm(period, a.period, b.period)
        return Trend(a.slope, min(a.low, b.low), max(a.high, b.high), period, a.scale)

    def _real(self, real: Real) -> Interval:
        if isinstance(real, Converted):
            low, high = self._values(self._dim(real.expr))
            return float(low), float(high)
        if isinstance(real, RealOperation):
            return intervals.float_interval(real.op, [self._real(operand) for operand in real.operands])
        assert isinstance(real, float)
        return real, real
