"""Proofs from a small, fixed set of assumptions: range analysis, then counterexamples, then the prover."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

from shapestep.dims.conditions import all_of, negate
from shapestep.dims.intervals import RangeAnalysis
from shapestep.dims.names import symbol
from shapestep.dims.nodes import SIZE_LIMIT, Cond, Condition, Dim, Expr, Relation, Symbol
from shapestep.dims.prover import definition, has_too_many_cases, known_ranges, refutes
from shapestep.dims.rewriting import holds_at, is_signed, value_at
from shapestep.dims.scanning import never_holds
from shapestep.dims.witnesses import has_witness_near

_MAX_FACTS = 24  # how many facts one question may draw on
_LARGEST_SOUGHT = 2**16  # a bound that intervals do not find is looked for below this
_SCAN_BUDGET = 20_000
# Sizes to try, as the first symbol's size and the step from one symbol to the next.
_TRIALS = ((0, 0), (1, 0), (2, 0), (64, 0), (3, 2), (320, -64), (7, -1), (1, 1), (2, -1), (100_003, 0))


class Assumptions:
    """Conditions over the symbols `names`, all taken as true. Questions use those symbols only."""

    def __init__(self, conds: tuple[Condition, ...], names: frozenset[str]) -> None:
        self.conds = conds
        self.names = names
        self.has_equalities = any(isinstance(cond, Relation) and cond.op == "==" for cond in conds)
        self._known = known_ranges(conds)
        self._ranges = RangeAnalysis(self._known)
        self._examples: dict[tuple[int, int], dict[str, int] | None] = {}
        self._answers: dict[Condition, bool] = {}
        self._bounds: dict[Expr, tuple[int | None, int | None]] = {}

    def examples(self) -> Iterator[dict[str, int]]:
        """A few sizes that meet all assumptions. Most false claims fail at the first, which saves a proof."""
        seen: list[dict[str, int]] = []
        for trial in _TRIALS:
            if trial not in self._examples:
                self._examples[trial] = self._example(*trial)
            if (sizes := self._examples[trial]) is not None and sizes not in seen:
                seen.append(sizes)
                yield sizes

    def _example(self, first: int, step: int) -> dict[str, int] | None:
        sizes = {}
        for index, (name, (low, high)) in enumerate(self._limits.items()):
            size = first + index * step
            sizes[name] = int(min(high, size if size >= low else low + abs(size)))
        for defined, value in self._definitions:
            sizes[defined.name] = min(max(0, value_at(value, sizes)), SIZE_LIMIT - 1)
        return sizes if all(holds_at(cond, sizes) for cond in self.conds) else None

    @cached_property
    def _limits(self) -> dict[str, tuple[float, float]]:
        return {name: self._ranges.of(symbol(name)) for name in sorted(self.names)}

    @cached_property
    def _definitions(self) -> list[tuple[Symbol, Dim]]:
        return [found for cond in self.conds if (found := definition(cond))]

    def proves(self, cond: Cond) -> bool:
        if not isinstance(cond, Condition):
            return cond
        if (answer := self._answers.get(cond)) is None:
            answer = self._ranges.decide(cond)
            if answer is None and has_too_many_cases(cond):
                answer = False
            elif answer is None:
                plausible = all(holds_at(cond, sizes) for sizes in self.examples())
                answer = plausible and self._refutes(negate(cond))
            self._answers[cond] = answer
        return answer

    def _refutes(self, cond: Cond) -> bool:
        if not isinstance(cond, Condition):
            return not cond
        conds = (cond, *self.conds)
        starts = [*islice(self.examples(), 4)] or [dict.fromkeys(self.names, 1)]
        if any(has_witness_near(sizes, conds) for sizes in starts):
            return False
        if len(cond.symbols) == 1 and not is_signed(cond):
            alone = all_of(*(other for other in conds if other.symbols == cond.symbols))
            if never_holds(alone, min(cond.symbols), _SCAN_BUDGET):
                return True
        return refutes(conds)

    def bounds(self, expr: Expr) -> tuple[int | None, int | None]:
        if expr not in self._bounds:
            low, high = RangeAnalysis(self._known, math.inf).of(expr)
            lowest = self._upper_bound(-expr, -low)
            self._bounds[expr] = None if lowest is None else -lowest, self._upper_bound(expr, high)
        return self._bounds[expr]

    def _upper_bound(self, dim: Dim, high: float) -> int | None:
        """Improve on what interval arithmetic found, by bisection."""
        if math.isinf(high):
            high = _LARGEST_SOUGHT
            if not self.conds or not self.proves(dim <= high):
                return None
        elif not self.proves(dim < int(high)):
            return int(high)
        seen = max((value_at(dim, sizes) for sizes in self.examples()), default=-_LARGEST_SOUGHT)
        return _first(lambda limit: self.proves(dim <= limit), seen, int(high))


def _first(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Bisect for a small number that `holds`, given that `high` does. `low` often does, so it goes first."""
    if low < high and holds(low):
        return low
    for _ in range(32):
        if high - low <= 1:
            break
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


class AssumptionIndex:
    """Any number of facts, from which those that bear on a question are picked."""

    def __init__(self) -> None:
        self._by_symbol: dict[str, tuple[Condition, ...]] = {}

    def copy(self) -> "AssumptionIndex":
        twin = AssumptionIndex()
        twin._by_symbol = dict(self._by_symbol)
        return twin

    def add(self, fact: Condition) -> None:
        """To bound the cost, a symbol with very many facts keeps only its oldest and newest."""
        if has_too_many_cases(fact):
            return
        for name in fact.symbols:
            facts = (*self._by_symbol.get(name, ()), fact)
            if len(facts) > 4 * _MAX_FACTS:
                facts = facts[: 2 * _MAX_FACTS] + facts[-2 * _MAX_FACTS :]
            self._by_symbol[name] = facts

    def remove(self, fact: Condition) -> None:
        """Take back one `add`."""
        for name in fact.symbols:
            if fact in (facts := self._by_symbol.get(name, ())):
                place = facts.index(fact)
                self._by_symbol[name] = facts[:place] + facts[place + 1 :]

    def near(self, symbols: frozenset[str]) -> Assumptions:
        """The facts linked to these symbols, nearest first."""
        facts: dict[Condition, None] = {}
        reached, frontier = set(symbols), sorted(symbols)
        while frontier and len(facts) < _MAX_FACTS:
            linked = dict.fromkeys(fact for name in frontier for fact in self._by_symbol.get(name, ()))
            found = [fact for fact in linked if fact not in facts]
            found.sort(key=lambda fact: (len(fact.symbols - reached), fact.size))
            facts.update(dict.fromkeys(found[: _MAX_FACTS - len(facts)]))
            frontier = sorted({name for fact in facts for name in fact.symbols} - reached)
            reached.update(frontier)
        return Assumptions(tuple(facts), frozenset(reached))
