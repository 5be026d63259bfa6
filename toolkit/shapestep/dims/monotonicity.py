"""Whether a formula only rises or only falls as one symbol grows, judged by its structure."""

from collections.abc import Iterable

from shapestep.dims.nodes import (
    Application,
    Condition,
    Converted,
    Expr,
    ExprNode,
    Monomial,
    Quotient,
    RealOperation,
    Rounded,
    Scalar,
    Symbol,
)
from shapestep.dims.polynomial import from_atom, from_terms
from shapestep.dims.solver import Solver


def direction_in(formula: Scalar | ExprNode, name: str, solver: Solver) -> int | None:
    """1 if it never falls, -1 if it never rises, 0 if it does not depend on the symbol; else None."""
    if not isinstance(formula, ExprNode) or name not in formula.symbols:
        return 0

    def inner(node: Scalar | ExprNode) -> int | None:
        return direction_in(node, name, solver)

    def scaled(varying: Scalar | ExprNode, factor: Scalar) -> int | None:
        if inner(factor) != 0 or isinstance(factor, Condition) or (direction := inner(varying)) is None:
            return None
        return direction if solver.proves(factor >= 0) else -direction if solver.proves(factor <= 0) else None

    def of_term(monomial: Monomial, factor: int) -> int | None:
        varying = [atom for atom in monomial if name in atom.symbols]
        fixed = from_terms({tuple(atom for atom in monomial if atom not in varying): factor})
        if len(varying) > 1 and not all(solver.proves(from_atom(atom) >= 0) for atom in varying):
            return None
        return _common(scaled(atom, fixed) for atom in varying)

    match formula:
        case Symbol():
            return 1
        case Expr():
            return _common(of_term(monomial, factor) for monomial, factor in formula.terms)
        case Quotient():
            return scaled(formula.top, formula.bottom)
        case (
            Application(op="min" | "max")
            | Rounded()
            | Converted()
            | RealOperation(op="+" | "min" | "max" | "f32" | "sqrt")
        ):
            return _common(map(inner, formula.children))
        case RealOperation(op="neg"):
            return scaled(formula.operands[0], -1)
        case RealOperation(op="-"):
            return _common([inner(formula.operands[0]), scaled(formula.operands[1], -1)])
        case RealOperation(op="*" | "/"):
            first, second = formula.operands
            return scaled(second, first) if formula.op == "*" and inner(first) == 0 else scaled(first, second)
    return None


def _common(directions: Iterable[int | None]) -> int | None:
    distinct = set(directions) - {0}
    return next(iter(distinct), 0) if len(distinct) < 2 else None
