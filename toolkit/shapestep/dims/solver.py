"""The solver: it collects assumptions on the symbols, and proves what follows from them."""

from __future__ import annotations

import copy
from typing import overload

from shapestep.dims.assumptions import AssumptionIndex
from shapestep.dims.conditions import eq, negate, parts_of
from shapestep.dims.nodes import Cond, Condition, Dim, Expr, ExprNode, Relation, Scalar
from shapestep.dims.simplifying import Simplifier

_MAX_SIMPLIFIERS = 256  # keeps the cost of a new fact constant


class Solver:
    """Collects assumptions and answers questions under them: yes, no or unknown, but never wrongly."""

    def __init__(self) -> None:
        self._facts = AssumptionIndex()
        self._proved: set[Condition] = set()
        self._contradicted = False
        self._simplifiers: dict[frozenset[str], Simplifier] = {}
        self.provisional_answers = 0
        """How many answers it has given that a further assumption could improve. A proof is final."""

    @property
    def contradicted(self) -> bool:
        """Whether the assumptions were found to exclude each other."""
        return self._contradicted

    def fork(self) -> Solver:
        """An independent copy."""
        self.provisional_answers += 1  # Those of the copy are not counted here.
        twin = copy.copy(self)
        twin._facts, twin._proved, twin._simplifiers = (
            self._facts.copy(),
            set(self._proved),
            dict(self._simplifiers),
        )
        return twin

    def assume(self, cond: Cond) -> None:
        """Take `cond` as true from now on. One that is known to be false only sets `contradicted`."""
        if not isinstance(cond, Condition):
            self._contradicted |= not cond
        elif cond not in self._proved:
            for part in parts_of("and", cond):
                self._add(part)

    def introduce(self, size: Expr, at_least: Dim, at_most: Dim | None) -> None:
        """Assume the bounds of a symbol of which nothing has been said yet."""
        self.assume(size >= at_least)
        if at_most is None:
            return
        bound = size <= at_most
        # Only bounds that cross can contradict anything, and that is far quicker to rule out.
        if isinstance(bound, Relation) and self.proves(at_most >= at_least) and self.proves(at_most >= 0):
            self._record(bound)
        else:
            self.assume(bound)

    def _add(self, fact: Condition) -> None:
        verdict = self.decide(fact)
        if verdict is False:
            self._contradicted = True
        elif verdict is None:
            self._record(fact)

    def _record(self, fact: Condition) -> None:
        self._proved.add(fact)
        self._facts.add(fact)
        self._simplifiers = {
            k: v for k, v in self._simplifiers.items() if v.facts.names.isdisjoint(fact.symbols)
        }
        if len(self._simplifiers) > _MAX_SIMPLIFIERS:
            self._simplifiers.clear()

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
        if proved := self._simplifier_for(cond).facts.proves(cond):
            self._proved.add(cond)
        else:
            self.provisional_answers += 1
        return proved

    def equal(self, a: Dim, b: Dim) -> bool:
        """Whether the two are proved equal."""
        return self.proves(eq(a, b))

    def bounds(self, dim: Dim) -> tuple[int | None, int | None]:
        """Limits that `dim` stays within, both included. None where there is no known limit."""
        if not isinstance(dim, Expr):
            return dim, dim
        self.provisional_answers += 1
        return self._simplifier_for(dim).facts.bounds(dim)

    @overload
    def simplify(self, value: Cond) -> Cond: ...  # type: ignore[overload-overlap]  # bool is an int
    @overload
    def simplify(self, value: Dim) -> Dim: ...
    @overload
    def simplify(self, value: Scalar) -> Scalar: ...
    def simplify(self, value: Scalar) -> Scalar:
        """A plainer formula that has the same value wherever the assumptions hold."""
        if not isinstance(value, ExprNode) or value.size == 1:
            return value
        self.provisional_answers += 1
        return self._simplifier_for(value).scalar(value)

    def _simplifier_for(self, node: ExprNode) -> Simplifier:
        if (simplifier := self._simplifiers.get(node.symbols)) is None:
            simplifier = self._simplifiers[node.symbols] = Simplifier(self._facts.near(node.symbols))
        return simplifier
