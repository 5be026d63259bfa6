"""Showing that conditions cannot all hold, by linear reasoning and a bounded case split."""

import math
from collections.abc import Iterable, Iterator, Sequence

from shapestep.dims.conditions import eq, ne, negate, parts_of, range_of
from shapestep.dims.intervals import ANYTHING, Interval, RangeAnalysis, meet, span
from shapestep.dims.linear import Row, infeasible
from shapestep.dims.nodes import (
    Application,
    Atom,
    Cond,
    Condition,
    Dim,
    Expr,
    Junction,
    Monomial,
    Quotient,
    Relation,
    Select,
    Symbol,
)
from shapestep.dims.polynomial import from_atom, from_terms, linear_atoms, memoized, terms_of, without
from shapestep.dims.rewriting import Replacer, call, complexity, is_signed, symbols_of, walk

MAX_CASES = 48
_MAX_COMPLEXITY = 2_000
_MAX_VARIABLES = 60
_MAX_BROADCAST = 5


@memoized
def has_too_many_cases(cond: Condition) -> bool:
    """Whether it has a broadcast of so many dims that a case split would run out of budget."""
    broadcasts = (node for node in walk(cond) if isinstance(node, Application) and node.op == "broadcast")
    return any(len(node.operands) > _MAX_BROADCAST for node in broadcasts)


def known_ranges(conds: Iterable[Condition]) -> dict[Expr, Interval]:
    """The intervals that these conditions state outright."""
    known: dict[Expr, Interval] = {}
    for cond in conds:
        if isinstance(cond, Relation) and cond.op != "!=":
            core, interval = range_of(cond)
            known[core] = meet(known.get(core, ANYTHING), interval)
    return known


@memoized
def definition(cond: Condition) -> tuple[Symbol, Dim] | None:
    """The symbol that an equality gives a formula for. A formula that is never negative is preferred."""
    if not isinstance(cond, Relation) or cond.op != "==" or cond.partial:
        return None
    found = []
    for atom, factor in linear_atoms(cond.expr):
        if isinstance(atom, Symbol) and abs(factor) == 1:
            value = -factor * without(cond.expr, atom)
            if atom.name not in symbols_of(value):
                found.append((atom, value))
    return max(reversed(found), key=lambda pair: span(pair[1])[0] >= 0, default=None)


@memoized
def refutes(conds: tuple[Cond, ...]) -> bool:
    """True only if the conditions cannot all hold. Earlier conditions are split into cases first."""
    return _CaseSplitter().refutes(conds)


class _CaseSplitter:
    def __init__(self) -> None:
        self._cases_left = MAX_CASES

    def refutes(self, given: Sequence[Cond]) -> bool:
        conds = _propagate(given)
        if conds is None:
            return True
        self._cases_left -= 1
        if self._cases_left < 0 or sum(map(complexity, conds)) > _MAX_COMPLEXITY:
            return False
        if _Relaxation(conds).is_infeasible():
            return True
        cases = _split(conds)
        return cases is not None and all(map(self.refutes, cases))


def _propagate(given: Sequence[Cond]) -> list[Condition] | None:
    """Constraint propagation: substitute equalities and drop false alternatives. None for a contradiction."""
    while True:
        if any(cond is False for cond in given):
            return None
        flat = (part for cond in given if isinstance(cond, Condition) for part in parts_of("and", cond))
        conds = list(dict.fromkeys(flat))
        if sum(map(complexity, conds)) > _MAX_COMPLEXITY:
            return conds
        if found := next(filter(None, map(definition, conds)), None):
            replacer = Replacer(dict([found]))
            given = [*map(replacer.cond, conds), is_signed(found[0]) or found[1] >= 0]
            continue
        known = known_ranges(conds)
        if any(low > high for low, high in known.values()):
            return None
        ranges, present = RangeAnalysis(known), set(conds)
        given = [_narrowed(cond, ranges, present) for cond in conds]
        if given == conds:
            return conds


def _narrowed(cond: Condition, ranges: RangeAnalysis, present: set[Condition]) -> Cond:
    if negate(cond) in present:
        return False
    verdict = ranges.decide(cond)
    if verdict is False:
        return False
    if isinstance(cond, Junction):
        if verdict or not present.isdisjoint(cond.parts):
            return True
        left = [p for p in cond.parts if ranges.decide(p) is not False and negate(p) not in present]
        if len(left) < len(cond.parts):
            return Junction("or", tuple(left)) if len(left) > 1 else left[0] if left else False
    return True if verdict and isinstance(cond, Relation) and cond.op == "!=" else cond


def _split(conds: list[Condition]) -> Iterator[list[Cond]] | None:
    """Cases that together cover the conditions. Disequalities wait: they seldom settle anything."""
    for index, cond in enumerate(conds):
        if isinstance(cond, Junction):
            return ([*conds[:index], part, *conds[index + 1 :]] for part in cond.parts)
        if (choice := _first_choice(cond)) is not None:
            return (
                [*map(Replacer({choice: value}).cond, conds), guard] for guard, value in _alternatives(choice)
            )
    for index, cond in enumerate(conds):
        if isinstance(cond, Relation) and cond.op == "!=":
            sides = (cond.expr > 0, cond.expr < 0)
            return ([*conds[:index], side, *conds[index + 1 :]] for side in sides)
    return None


@memoized
def _first_choice(cond: Condition) -> Select | Application | None:
    for node in walk(cond):
        if isinstance(node, Select) or (isinstance(node, Application) and node.op != "*"):
            return node
    return None


def _alternatives(choice: Select | Application) -> list[tuple[Cond, Dim]]:
    if isinstance(choice, Select):
        return [(choice.condition, choice.then), (negate(choice.condition), choice.otherwise)]
    first, rest = choice.operands[0], call(choice.op, choice.operands[1:])
    if choice.op == "broadcast":
        return [(eq(first, 1), rest), (ne(first, 1), first)]
    wins = first <= rest if choice.op == "min" else first >= rest
    return [(wins, first), (negate(wins), rest)]


class _Relaxation:
    """A linear relaxation: each monomial becomes a variable, constrained by axioms that hold for it."""

    def __init__(self, conds: list[Condition]) -> None:
        self._ranges = RangeAnalysis(known_ranges(conds), math.inf)
        self._numbers: dict[Monomial, int] = {(): 0}
        self._pending: list[Monomial] = []
        self._comparisons = [cond for cond in conds if isinstance(cond, Relation)]

    def is_infeasible(self) -> bool:
        zero = [self._row(c.expr) for c in self._comparisons if c.op == "=="]
        nonnegative = [self._row(c.expr) for c in self._comparisons if c.op == ">="]
        for monomial in self._pending:  # a worklist: axioms add further monomials to it
            if self._numbers[monomial] > _MAX_VARIABLES:
                break
            axioms = self._atom_axioms(monomial[0]) if len(monomial) == 1 else self._product_axioms(monomial)
            nonnegative += map(self._row, axioms)
        return infeasible(zero, nonnegative)

    def _row(self, dim: Dim) -> Row:
        for monomial, _ in terms_of(dim):
            if monomial not in self._numbers:
                self._numbers[monomial] = len(self._numbers)
                self._pending.append(monomial)
        return {self._numbers[monomial]: factor for monomial, factor in terms_of(dim)}

    def _atom_axioms(self, atom: Atom) -> Iterator[Dim]:
        """What is known of an atom, as formulas that are at least 0."""
        value = from_atom(atom)
        if isinstance(atom, Quotient) and self._ranges.of(atom.bottom)[0] >= 1:
            remainder = atom.top - atom.bottom * value
            yield from (remainder, atom.bottom - 1 - remainder)
            if isinstance(atom.bottom, int):
                return
        if isinstance(atom, Application) and atom.op in ("min", "max"):
            yield from (value - x if atom.op == "max" else x - value for x in atom.operands)
        yield from self._margins(value)

    def _product_axioms(self, monomial: Monomial) -> Iterator[Dim]:
        """What is known of a product: two formulas that are at least 0 multiply to one that is too."""
        last, others = monomial[-1], from_terms({monomial[:-1]: 1})
        for margin in self._margins(others):
            yield from (margin * other for other in self._margins(from_atom(last)))
        if last.children and not last.partial and self._ranges.of(others)[0] >= 0 and len(monomial) <= 3:
            yield from (others * axiom for axiom in self._atom_axioms(last))

    def _margins(self, dim: Dim) -> Iterator[Dim]:
        low, high = self._ranges.of(dim)
        if math.isfinite(low):
            yield dim - int(low)
        if math.isfinite(high):
            yield int(high) - dim
