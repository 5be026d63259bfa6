"""What is known about the symbols, and what follows from it."""

from __future__ import annotations

import copy
from typing import overload

from shapestep.dims.conditions import eq, negate, parts_of
from shapestep.dims.facts import Facts
from shapestep.dims.nodes import Cond, Condition, Dim, Expr, Node, Scalar
from shapestep.dims.simplifying import Simplifier

_MAX_FACTS = 24  # how many facts one question may draw on
_MAX_VIEWS = 256  # keeps the cost of a new fact constant


class Solver:
    """Collects assumptions and answers questions under them: yes, no or unknown, but never wrongly."""

    def __init__(self) -> None:
        self._facts: dict[str, tuple[Condition, ...]] = {}  # by each symbol that they mention
        self._proved: set[Condition] = set()
        self._contradicted = False
        self._views: dict[frozenset[str], Simplifier] = {}

    @property
    def contradicted(self) -> bool:
        """Whether the assumptions were found to exclude each other."""
        return self._contradicted

    def fork(self) -> Solver:
        """An independent copy."""
        twin = copy.copy(self)
        twin._facts, twin._proved, twin._views = dict(self._facts), set(self._proved), dict(self._views)
        return twin

    def assume(self, cond: Cond) -> None:
        """Take `cond` as true from now on. One that is known to be false only sets `contradicted`."""
        if not isinstance(cond, Condition):
            self._contradicted |= not cond
        elif cond not in self._proved:
            for part in parts_of("and", cond):
                self._add(part)

    def _add(self, fact: Condition) -> None:
        verdict = self.decide(fact)
        if verdict is False:
            self._contradicted = True
        elif verdict is None:
            self._proved.add(fact)
            for name in fact.symbols:
                self._facts[name] = (*self._facts.get(name, ()), fact)
            self._views = {k: v for k, v in self._views.items() if v.facts.names.isdisjoint(fact.symbols)}
            if len(self._views) > _MAX_VIEWS:
                self._views.clear()

    def decide(self, cond: Cond) -> bool | None:
        """True or False if that follows from the assumptions, else None."""
        if not isinstance(cond, Condition):
            return bool(cond)
        return self.proves(cond) or (False if self.proves(negate(cond)) else None)

    def proves(self, cond: Cond) -> bool:
        if not isinstance(cond, Condition):
            return bool(cond)
        if cond in self._proved:
            return True
        if proved := self._view(cond).facts.proves(cond):
            self._proved.add(cond)
        return proved

    def equal(self, a: Dim, b: Dim) -> bool:
        """Whether the two are proved equal."""
        return self.proves(eq(a, b))

    def bounds(self, dim: Dim) -> tuple[int | None, int | None]:
        """Limits that `dim` stays within, both included. None where there is no known limit."""
        return self._view(dim).facts.bounds(dim) if isinstance(dim, Expr) else (dim, dim)

    @overload
    def simplify(self, value: Cond) -> Cond: ...
    @overload
    def simplify(self, value: Dim) -> Dim: ...
    @overload
    def simplify(self, value: Scalar) -> Scalar: ...
    def simplify(self, value: Scalar) -> Scalar:
        """A plainer formula that has the same value wherever the assumptions hold."""
        if not isinstance(value, Node) or value.size == 1:
            return value
        return self._view(value).scalar(value)

    def _view(self, node: Node) -> Simplifier:
        if (view := self._views.get(node.symbols)) is None:
            view = self._views[node.symbols] = Simplifier(self._facts_near(node.symbols))
        return view

    def _facts_near(self, symbols: frozenset[str]) -> Facts:
        """The facts linked to these symbols, nearest first."""
        facts: dict[Condition, None] = {}
        reached, frontier = set(symbols), sorted(symbols)
        while frontier and len(facts) < _MAX_FACTS:
            recent = (fact for name in frontier for fact in _oldest_and_newest(self._facts.get(name, ())))
            found = [fact for fact in dict.fromkeys(recent) if fact not in facts]
            found.sort(key=lambda fact: (len(fact.symbols - reached), fact.size))
            facts.update(dict.fromkeys(found[: _MAX_FACTS - len(facts)]))
            frontier = sorted({name for fact in facts for name in fact.symbols} - reached)
            reached.update(frontier)
        return Facts(tuple(facts), frozenset(reached))


def _oldest_and_newest(facts: tuple[Condition, ...]) -> tuple[Condition, ...]:
    return facts if len(facts) <= 2 * _MAX_FACTS else facts[:_MAX_FACTS] + facts[-_MAX_FACTS:]
