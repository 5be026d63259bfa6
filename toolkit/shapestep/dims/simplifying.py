"""Simplifying formulas under assumptions."""

import math
from collections.abc import Iterator
from itertools import islice, permutations, starmap
from typing import Literal

from shapestep.dims.assumptions import Assumptions
from shapestep.dims.choices import extremum
from shapestep.dims.conditions import all_of, any_of, eq, implies, join, negate
from shapestep.dims.nodes import (
    Application,
    Atom,
    Cond,
    Condition,
    Dim,
    Expr,
    ExprNode,
    Junction,
    Quotient,
    Relation,
    Select,
    order,
)
from shapestep.dims.polynomial import (
    atom_of,
    cofactor,
    constant_of,
    exact_quotient,
    from_atom,
    linear_atoms,
    product,
    terms_of,
    without,
)
from shapestep.dims.rewriting import Rewriter, call, complexity

_MAX_OPERANDS = 8  # longer calls and junctions are not searched for parts to drop


class Simplifier(Rewriter):
    """Rewrites only what it can prove equal. A bare symbol always stays."""

    def __init__(self, facts: Assumptions) -> None:
        super().__init__()
        self.facts = facts

    def touches(self, node: ExprNode) -> bool:
        return node.size > 1

    def _equal(self, a: Dim, b: Dim) -> bool:
        return self.facts.proves(eq(a, b))

    def rebuild_atom(self, atom: Atom) -> Dim:
        result = super().rebuild_atom(atom)
        if isinstance(nested := atom_of(result), Application) and nested.op in ("min", "max"):
            result = _flattened(nested)
        match atom_of(result):
            case Application(op="min" | "max" | "broadcast") as choice if (
                len(choice.operands) <= _MAX_OPERANDS
            ):
                return self._call(choice)
            case Select() as choice:
                branches = (choice.then, choice.otherwise)  # a guarded division must stay guarded
                return self._first_equal(result, [x for x in branches if isinstance(x, int) or not x.partial])
            case Quotient() as quotient:
                return self._quotient(quotient)
        return result

    def _first_equal(self, dim: Dim, candidates: list[Dim]) -> Dim:
        """The plainest candidate that equals `dim`, or else `dim` itself."""
        for candidate in sorted(candidates, key=lambda x: (complexity(x), isinstance(x, int))):
            if self._equal(dim, candidate):
                return candidate
        return dim

    def _call(self, choice: Application) -> Dim:
        whole, operands = from_atom(choice), list(choice.operands)
        if (single := self._first_equal(whole, operands)) is not whole:
            return single
        for operand in reversed(choice.operands):
            others = [other for other in operands if other != operand]
            if others and self._equal(whole, call(choice.op, tuple(others))):
                operands = others
        if choice.op == "broadcast":  # the order only matters for dims that do not broadcast
            ordered = sorted(operands, key=lambda x: (isinstance(x, int), order(x)))
            if ordered != operands and self._equal(whole, call(choice.op, tuple(ordered))):
                operands = ordered
        return call(choice.op, tuple(operands))

    def _quotient(self, quotient: Quotient) -> Dim:
        whole = from_atom(quotient)
        if (moved := _divided_inside(quotient)) is not None and complexity(moved) < whole.size:
            return moved
        if not self.facts.conds:
            return whole
        candidates: list[Dim] = [0]
        if self.facts.has_equalities and (offset := constant_of(quotient.top)):
            candidates.append((quotient.top - offset) // quotient.bottom)
        return self._first_equal(whole, candidates)

    def rebuild_sum(self, expr: Expr) -> Dim:
        result = super().rebuild_sum(expr)
        if self.facts.conds and isinstance(result, Expr):
            for atom in dict.fromkeys(result.children):
                if isinstance(atom, Quotient) and isinstance(result, Expr):
                    result = self._cancel(result, atom)
        if isinstance(result, Expr):
            result = _merge_extrema(result)
        if isinstance(result, Expr) and len(result.terms) == 2:
            result = _rounded_up_to_even(result)
        return _absorb(result) if isinstance(result, Expr) and result.atom is None else result

    def _cancel(self, expr: Expr, quotient: Quotient) -> Dim:
        """Where the division is exact, `32 * (H // 32)` is `H` and `2 * (H // 32)` is `H // 16`."""
        top, bottom = quotient.top, quotient.bottom
        scale = cofactor(expr, (quotient,))
        if (times := exact_quotient(scale, bottom)) is not None:
            plain = times * top
        elif isinstance(bottom, int) and (common := math.gcd(bottom, *(f for _, f in terms_of(scale)))) > 1:
            plain = scale // common * (top // (bottom // common))
        else:
            return expr
        if scale == 0 or not self._equal(top, bottom * from_atom(quotient)):
            return expr
        return expr - scale * from_atom(quotient) + plain

    def rebuild_condition(self, cond: Condition) -> Cond:
        if self.facts.proves(cond):
            return True
        if self.facts.proves(negate(cond)):
            return False
        result = super().rebuild_condition(cond)
        if isinstance(result, Junction) and len(result.parts) <= _MAX_OPERANDS and not result.partial:
            return self._irredundant(result)
        return self._as_divisibility(result) if isinstance(result, Relation) and result.op == "==" else result

    def _as_divisibility(self, equality: Relation) -> Cond:
        """For positive sizes, `H * W == 16 * (H // 4) * (W // 4)` means that both divisions are exact.

        Each `4 * (H // 4)` is at most `H`, so the products are equal only if every factor is.
        """
        for monomial, factor in equality.expr.terms:
            quotients = [atom for atom in monomial if isinstance(atom, Quotient)]
            if not quotients or len(monomial) < 2 or not all(isinstance(q.bottom, int) for q in quotients):
                continue
            factors = [atom.top if isinstance(atom, Quotient) else from_atom(atom) for atom in monomial]
            rest = equality.expr - factor * product(map(from_atom, monomial))
            cancels = rest * product(q.bottom for q in quotients) + factor * product(factors) == 0
            if cancels and all(self.facts.proves(each >= 1) for each in factors):
                return all_of(*(eq(q.top % q.bottom, 0) for q in quotients))
        return equality

    def _irredundant(self, junction: Junction) -> Cond:
        parts = list(junction.parts)
        for part in reversed(junction.parts):
            others = [other for other in parts if other != part]
            needless = (
                implies(all_of(*others), part) if junction.op == "and" else implies(part, any_of(*others))
            )
            if self.facts.proves(needless):
                parts = others
        return join(junction.op, parts)


def _extrema(expr: Expr) -> Iterator[tuple[Application, int, int]]:
    """The terms that are a min or a max, each with its factor and with 1 for max or -1 for min."""
    for atom, factor in linear_atoms(expr):
        if isinstance(atom, Application) and atom.op in ("min", "max"):
            yield atom, factor, 1 if atom.op == "max" else -1


def _merge_extrema(expr: Expr) -> Dim:
    """`max(400 - n, 0)` is `max(n, 400) - n`, so the two can cancel."""
    for (old, factor, sign), (new, _, new_sign) in permutations(islice(_extrema(expr), _MAX_OPERANDS), 2):
        cases = {sign * operand for operand in old.operands}
        for operand in new.operands:
            shift = sign * old.operands[0] - new_sign * operand
            if cases == {new_sign * other + shift for other in new.operands}:
                merged = without(expr, old) + factor * sign * (new_sign * from_atom(new) + shift)
                if complexity(merged) < expr.size:
                    return _merge_extrema(merged) if isinstance(merged, Expr) else merged
    return expr


def _rounded_up_to_even(expr: Expr) -> Dim:
    """`n + n % 2` is `2 * ((n + 1) // 2)`, which stays one quotient however often it is halved."""
    for (whole, factor), (half, other) in permutations(linear_atoms(expr), 2):
        if factor == -other and factor % 2 == 0 and isinstance(half, Quotient):
            for size in (from_atom(whole), from_atom(whole) + 1):
                if isinstance(size // 2 - from_atom(half), int):
                    return expr + factor * ((size + 1) // 2 + size // 2 - size)
    return expr


def _flattened(choice: Application) -> Dim:
    """`min(m + min(n, 9), 9)` is `min(m + n, 9)`."""
    cases: list[Dim] = []
    for operand in choice.operands:
        ways = _as_extremum(operand) if isinstance(operand, Expr) else ()
        cases += next((inner for op, inner in ways if op == choice.op), (operand,))
    whole = from_atom(choice)
    return (
        min(whole, call(choice.op, tuple(cases)), key=complexity) if cases[len(choice.operands) :] else whole
    )


def _divided_inside(quotient: Quotient) -> Dim | None:
    """`max(n // 2, 1) // 2` is `n // 4`."""
    top, bottom = quotient.top, quotient.bottom
    if isinstance(top, Expr) and isinstance(bottom, int):
        for op, cases in _as_extremum(top):
            return extremum(op, tuple(case // bottom for case in cases))
    return None


def _as_extremum(expr: Expr) -> Iterator[tuple[Literal["min", "max"], tuple[Dim, ...]]]:
    """The ways to write a sum as one min or max."""
    for atom, factor, sign in _extrema(expr):
        rest = without(expr, atom)
        yield "max" if sign * factor > 0 else "min", tuple(factor * x + rest for x in atom.operands)


def _absorb(expr: Expr) -> Dim:
    """`n + max(400 - n, 0)` is `max(n, 400)`."""
    return min([expr, *starmap(extremum, _as_extremum(expr))], key=complexity)
