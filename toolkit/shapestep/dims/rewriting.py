"""Traversing formulas: substitution, evaluation, and the base class of every other rewrite.

Dividing by zero gives 0 here and does not raise. In `n == 0 or m // n >= 2`, substitution may reach the
division before the guard that makes it irrelevant.
"""

import math
from collections.abc import Iterator, Mapping
from typing import overload

from shapestep.dims import choices, conditions, reals
from shapestep.dims.intervals import FLOAT_OPERATIONS
from shapestep.dims.nodes import (
    Application,
    Atom,
    Cond,
    Condition,
    Converted,
    Dim,
    Expr,
    ExprNode,
    Junction,
    Quotient,
    Real,
    RealComparison,
    RealExpr,
    RealOperation,
    Relation,
    Rounded,
    Scalar,
    Select,
    SignedSymbol,
    Symbol,
)
from shapestep.dims.polynomial import from_atom, memoized, product, total
from shapestep.errors import UsageError


def symbols_of(value: Scalar) -> frozenset[str]:
    return value.symbols if isinstance(value, ExprNode) else frozenset()


def complexity(value: Scalar) -> int:
    """About how many names, numbers and operators it takes to print."""
    return value.size if isinstance(value, ExprNode) else 1


def depth(value: Scalar) -> int:
    """How deeply it is nested, and so how far every function here recurses on it."""
    return value.depth if isinstance(value, ExprNode) else 1


def is_polynomial(dim: Dim) -> bool:
    """Whether a dim is only sums and products of symbols, so that no assumption could shorten it."""
    return depth(dim) <= 2  # A sum, whose atoms have nothing inside them.


def walk(*roots: ExprNode) -> Iterator[ExprNode]:
    """Every distinct node, children before their parents."""
    seen: set[ExprNode] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, finished = stack.pop()
        if finished:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(node.children))


class Rewriter:
    """Rebuilds formulas from the bottom up, canonically. Subclasses change parts on the way."""

    def __init__(self) -> None:
        self._dims: dict[Expr, Dim] = {}
        self._atoms: dict[Atom, Dim] = {}
        self._conds: dict[Condition, Cond] = {}

    def touches(self, node: ExprNode) -> bool:
        """False for a node that is sure to stay as it is."""
        return True

    def scalar(self, value: Scalar) -> Scalar:
        if isinstance(value, Expr):
            return self.dim(value)
        if isinstance(value, Condition):
            return self.cond(value)
        return self.real(value) if isinstance(value, RealExpr) else value

    def dim(self, dim: Dim) -> Dim:
        if not isinstance(dim, Expr) or not self.touches(dim):
            return dim
        if (result := self._dims.get(dim)) is None:
            result = self._dims[dim] = self.rebuild_sum(dim)
        return result

    def atom(self, atom: Atom) -> Dim:
        if (result := self._atoms.get(atom)) is None:
            result = self._atoms[atom] = self.rebuild_atom(atom) if self.touches(atom) else from_atom(atom)
        return result

    def cond(self, cond: Cond) -> Cond:
        if not isinstance(cond, Condition) or not self.touches(cond):
            return cond
        if (result := self._conds.get(cond)) is None:
            result = self._conds[cond] = self.rebuild_condition(cond)
        return result

    def real(self, real: Real) -> Real:
        if isinstance(real, Converted):
            return reals.to_real(self.dim(real.expr))
        if not isinstance(real, RealOperation) or not self.touches(real):
            return real
        operands = [self.real(operand) for operand in real.operands]
        return 0.0 if real.op == "/" and operands[1] == 0 else reals.operate(real.op, *operands)

    def rebuild_sum(self, expr: Expr) -> Dim:
        terms = (product(map(self.atom, monomial)) * factor for monomial, factor in expr.terms)
        return total(terms) + expr.constant

    def rebuild_atom(self, atom: Atom) -> Dim:
        match atom:
            case Quotient():
                bottom = self.dim(atom.bottom)
                return 0 if bottom == 0 else self.dim(atom.top) // bottom
            case Application():
                return call(atom.op, tuple(map(self.dim, atom.operands)))
            case Select():
                cond = self.cond(atom.condition)
                if isinstance(cond, bool):
                    return self.dim(atom.then if cond else atom.otherwise)
                return choices.select(cond, self.dim(atom.then), self.dim(atom.otherwise))
            case Rounded():
                real = self.real(atom.real)
                defined = isinstance(real, RealExpr) or math.isfinite(real)
                return reals.to_integer(atom.op, real) if defined else 0
        return from_atom(atom)

    def rebuild_condition(self, cond: Condition) -> Cond:
        match cond:
            case Relation(op=">="):
                return conditions.nonnegative(self.dim(cond.expr))
            case Relation():
                zero = conditions.is_zero(self.dim(cond.expr))
                return zero if cond.op == "==" else conditions.negate(zero)
            case RealComparison():
                return reals.compare(cond.op, self.real(cond.left), self.real(cond.right))
        assert isinstance(cond, Junction)
        return conditions.join(cond.op, map(self.cond, cond.parts))


def call(op: str, operands: tuple[Dim, ...]) -> Dim:
    """The canonical form of an `Application`."""
    if op == "broadcast":
        return choices.broadcast(*operands)
    return product(operands) if op == "*" else choices.extremum("min" if op == "min" else "max", operands)


class Replacer(Rewriter):
    """Replaces atoms by formulas, all at once."""

    def __init__(self, replacements: Mapping[Atom, Dim]) -> None:
        super().__init__()
        self._atoms.update(replacements)
        self._names = frozenset(name for atom in replacements for name in atom.symbols)

    def touches(self, node: ExprNode) -> bool:
        return not self._names.isdisjoint(node.symbols)


@overload
def substitute(value: Cond, dims: Mapping[str, Dim]) -> Cond: ...  # type: ignore[overload-overlap]  # bool is an int
@overload
def substitute(value: Dim, dims: Mapping[str, Dim]) -> Dim: ...
@overload
def substitute(value: Scalar, dims: Mapping[str, Dim]) -> Scalar: ...
def substitute(value: Scalar, dims: Mapping[str, Dim]) -> Scalar:
    """Put numbers or formulas in the place of symbols, all at once."""
    if not isinstance(value, ExprNode):
        return value
    if isinstance(value, Expr) and is_polynomial(value):  # Most dims are, and numbers go straight in.
        sizes = {name: size for name in value.symbols if type(size := dims.get(name)) is int}
        if len(sizes) == len(value.symbols):
            return value_at(value, sizes)
    used: dict[Atom, Dim] = {Symbol(name): total([dims[name]]) for name in value.symbols if name in dims}
    if used and is_signed(value):
        used.update({SignedSymbol(name): total([dims[name]]) for name in value.symbols if name in dims})
    return Replacer(used).scalar(value) if used else value


@memoized
def is_signed(node: ExprNode) -> bool:
    """Whether a formula has a symbol that may be negative, so that trying all sizes proves nothing."""
    return isinstance(node, SignedSymbol) or any(map(is_signed, node.children))


@overload
def evaluate(value: Cond, sizes: Mapping[str, int]) -> bool: ...
@overload
def evaluate(value: Dim, sizes: Mapping[str, int]) -> int: ...
@overload
def evaluate(value: Scalar, sizes: Mapping[str, int]) -> int | float: ...
def evaluate(value: Scalar, sizes: Mapping[str, int]) -> int | float:
    """The value at these sizes, which must cover every symbol in it."""
    if not isinstance(value, ExprNode):
        return value
    if missing := [name for name in value.symbols if name not in sizes]:
        raise UsageError(f"'{value}' has no value until {' and '.join(sorted(missing))} has a size.")
    if isinstance(value, Expr):
        return value_at(value, sizes)
    return holds_at(value, sizes) if isinstance(value, Condition) else _real_at(value, sizes)


def value_at(dim: Dim, sizes: Mapping[str, int]) -> int:
    if not isinstance(dim, Expr):
        return dim
    result = dim.constant
    for monomial, term in dim.terms:
        for atom in monomial:
            term *= int(sizes[atom.name]) if isinstance(atom, Symbol) else _atom_at(atom, sizes)
        result += term
    return result


def _atom_at(atom: Atom, sizes: Mapping[str, int]) -> int:
    if isinstance(atom, Quotient):
        bottom = value_at(atom.bottom, sizes)
        return value_at(atom.top, sizes) // bottom if bottom else 0
    if isinstance(atom, Application):
        values = [value_at(operand, sizes) for operand in atom.operands]
        if atom.op == "broadcast":
            return next((value for value in values if value != 1), 1)
        return min(values) if atom.op == "min" else max(values) if atom.op == "max" else math.prod(values)
    if isinstance(atom, Select):
        return value_at(atom.then if holds_at(atom.condition, sizes) else atom.otherwise, sizes)
    assert isinstance(atom, Rounded)
    real = _real_at(atom.real, sizes)
    return 0 if not math.isfinite(real) else math.floor(real) if atom.op == "floor" else math.ceil(real)


def _real_at(real: Real, sizes: Mapping[str, int]) -> float:
    if isinstance(real, Converted):
        return float(value_at(real.expr, sizes))
    if isinstance(real, RealOperation):
        values = [_real_at(operand, sizes) for operand in real.operands]
        return 0.0 if real.op == "/" and values[1] == 0 else FLOAT_OPERATIONS[real.op](*values)
    assert not isinstance(real, RealExpr)
    return real


def holds_at(cond: Cond, sizes: Mapping[str, int]) -> bool:
    if isinstance(cond, Relation):
        value = value_at(cond.expr, sizes)
        return value >= 0 if cond.op == ">=" else (value == 0) == (cond.op == "==")
    if isinstance(cond, Junction):
        return (all if cond.op == "and" else any)(holds_at(part, sizes) for part in cond.parts)
    if isinstance(cond, RealComparison):
        left, right = _real_at(cond.left, sizes), _real_at(cond.right, sizes)
        return left < right if cond.op == "<" else left <= right
    return bool(cond)
