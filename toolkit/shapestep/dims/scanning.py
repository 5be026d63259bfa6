"""Solving a condition on one symbol, by halving its range until each part is constant or periodic."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from shapestep.dims.nodes import SIZE_LIMIT, Cond, Condition
from shapestep.dims.rewriting import holds_at
from shapestep.dims.trends import RangeVerdict, TrendAnalysis, Unbounded

BUDGET = 400_000
"""How many formula nodes one scan may evaluate."""

_ANALYSIS_COST = 8  # in evaluations at one size
_MAX_RANGES = 800
_SHORT = 8  # a range of this length is tried size by size
_MAX_PERIOD = 1 << 15


class PeriodicRange(NamedTuple):
    """The sizes from `first` to `last` for which `pattern[size % len(pattern)]` is true."""

    first: int
    last: int
    pattern: tuple[bool, ...]

    def allows(self, size: int) -> bool:
        return self.pattern[size % len(self.pattern)]

    def ascending(self, low: int = 0) -> Iterator[int]:
        return filter(self.allows, range(max(self.first, low), self.last + 1))

    def descending(self, high: int = SIZE_LIMIT) -> Iterator[int]:
        return filter(self.allows, range(min(self.last, high), self.first - 1, -1))


def scan(cond: Cond, name: str, budget: int = BUDGET) -> Iterator[PeriodicRange]:
    """Adjoining runs from 0 upward. They stop short of the largest size if the budget runs out."""
    if not isinstance(cond, Condition):
        yield PeriodicRange(0, SIZE_LIMIT - 1, (bool(cond),))
        return
    evaluations = budget // cond.size
    pending = [(0, SIZE_LIMIT - 1)]
    for _ in range(_MAX_RANGES):
        if not pending or evaluations <= 0:
            return
        first, last = pending.pop()
        verdict, period = _verdict_over(cond, first, last)
        evaluations -= _ANALYSIS_COST
        if verdict is not None:
            yield PeriodicRange(first, last, (verdict,))
        elif 0 < period <= min(last - first, _MAX_PERIOD, evaluations):
            evaluations -= period
            sizes = (first + (residue - first) % period for residue in range(period))
            yield PeriodicRange(first, last, _shortest(tuple(holds_at(cond, {name: size}) for size in sizes)))
        elif last - first < _SHORT:
            evaluations -= _SHORT
            yield from (PeriodicRange(n, n, (holds_at(cond, {name: n}),)) for n in range(first, last + 1))
        else:  # what matters mostly happens at small sizes, so reach those first
            middle = min((first + last) // 2, 4 * first + _SHORT - 1)
            pending += [(middle + 1, last), (first, middle)]


def _verdict_over(cond: Condition, first: int, last: int) -> RangeVerdict:
    try:
        return TrendAnalysis(first, last).verdict_of(cond)
    except (Unbounded, OverflowError):
        return RangeVerdict(None, 0)


def _shortest(pattern: tuple[bool, ...]) -> tuple[bool, ...]:
    lengths = (n for n in range(1, len(pattern) + 1) if len(pattern) % n == 0)
    return next(pattern[:n] for n in lengths if pattern[n:] == pattern[:-n])


def never_holds(cond: Cond, name: str, budget: int = BUDGET) -> bool:
    """True only if no size meets the condition."""
    reached = -1
    for run in scan(cond, name, budget):
        if any(run.pattern):
            return False
        reached = run.last
    return reached == SIZE_LIMIT - 1


def merged(runs: Iterable[PeriodicRange]) -> list[PeriodicRange]:
    """The same sizes in few runs, each starting and ending at a size that it holds."""
    stack: list[PeriodicRange] = []
    for run in runs:
        while stack:
            if _fits(run, stack[-1]):
                run = stack.pop()._replace(last=run.last)
            elif _fits(stack[-1], run):
                run = run._replace(first=stack.pop().first)
            else:
                break
        stack.append(run)
    kept = [run for run in stack if any(run.pattern)]
    return _progression([_trimmed(run) for run in kept])


def _fits(run: PeriodicRange, other: PeriodicRange) -> bool:
    """Whether the pattern of `other` also describes `run`."""
    if run.pattern == other.pattern:
        return True
    length = min(run.last - run.first + 1, math.lcm(len(run.pattern), len(other.pattern)))
    sizes = range(run.first, run.first + length)
    return length <= 2 * _MAX_PERIOD and all(run.allows(size) == other.allows(size) for size in sizes)


def _trimmed(run: PeriodicRange) -> PeriodicRange:
    first, last = next(run.ascending()), next(run.descending())
    short = last - first < len(run.pattern) and all(map(run.allows, range(first, last)))
    return PeriodicRange(first, last, (True,) if short else run.pattern)


def _progression(runs: list[PeriodicRange]) -> list[PeriodicRange]:
    """Join single sizes at equal distances."""
    steps = {b.first - a.first for a, b in pairwise(runs)}
    if len(runs) < 3 or len(steps) > 1 or any(run.first < run.last for run in runs):
        return runs
    step, first = steps.pop(), runs[0].first
    if step > _MAX_PERIOD:
        return runs
    return [PeriodicRange(first, runs[-1].last, tuple(residue == first % step for residue in range(step)))]
