"""Making formulas plainer with the help of facts."""

import math

from shapestep.dims.choices import extremum
from shapestep.dims.conditions import all_of, any_of, eq, implies, join, negate
from shapestep.dims.facts import Facts
from shapestep.dims.nodes import (
    Atom,
    Call,
    Cond,
    Condition,
    Dim,
    Expr,
    Junction,
    Node,
    Quotient,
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
    terms_of,
    without,
)
from shapestep.dims.rewriting import Rewriter, call, complexity

_MAX_OPERANDS = 8  # longer calls and junctions are not searched for parts to drop


class Simplifier(Rewriter):
    """Rewrites only what it can prove equal. A bare symbol always stays."""

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts = facts

    def touches(self, node: Node) -> bool:
        return node.size > 1

    def _equal(self, a: Dim, b: Dim) -> bool:
        return self.facts.proves(eq(a, b))

    def rebuild_atom(self, atom: Atom) -> Dim:
        result = super().rebuild_atom(atom)
        match atom_of(result):
            case Call(op="min" | "max" | "broadcast") as choice if len(choice.operands) <= _MAX_OPERANDS:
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

    def _call(self, choice: Call) -> Dim:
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
        return self._absorb(result) if isinstance(result, Expr) and result.atom is None else result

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

    def _absorb(self, expr: Expr) -> Dim:
        """`n + max(400 - n, 0)` is `max(n, 400)`."""
        for atom, factor in linear_atoms(expr):
            if isinstance(atom, Call) and atom.op in ("min", "max"):
                rest = without(expr, atom)
                operands = tuple(factor * operand + rest for operand in atom.operands)
                merged = extremum("max" if (atom.op == "max") == (factor > 0) else "min", operands)
                if complexity(merged) < expr.size:
                    return merged
        return expr

    def rebuild_condition(self, cond: Condition) -> Cond:
        if self.facts.proves(cond):
            return True
        if self.facts.proves(negate(cond)):
            return False
        result = super().rebuild_condition(cond)
        if isinstance(result, Junction) and len(result.parts) <= _MAX_OPERANDS and not result.partial:
            return self._irredundant(result)
        return result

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
