"""The immutable nodes that formulas are made of.

An integer formula is a polynomial over atoms. Only the functions of this package build nodes, which
keeps them canonical; the operators here delegate to those functions.
"""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, TypeAlias

SIZE_LIMIT = 2**31
"""Every symbol is below this."""

Key: TypeAlias = tuple[Any, ...]


class ExprNode:
    """A node of a formula. Its hash, sort key, size, depth and symbols are computed only once."""

    __slots__ = ("_fields", "_hash", "children", "depth", "key", "partial", "printed", "size", "symbols")
    __array_priority__ = -1.0  # NumPy's scalars defer to our operators; its arrays do not

    def __init__(self, tag: str, fields: Key, children: Iterable[ExprNode | float], detail: Key = ()) -> None:
        self._fields = fields
        self._hash = hash((tag, fields))
        self.printed: tuple[str, int] | None = None
        self.symbols: frozenset[str] = frozenset()
        self.partial = False  # whether evaluating it may divide by zero
        self.children: list[ExprNode] = []
        self.size = self.depth = 1
        keys = []
        for child in children:
            keys.append(order(child))
            if isinstance(child, ExprNode):
                self.children.append(child)
                self.size += child.size
                if child.depth >= self.depth:
                    self.depth = child.depth + 1
                self.symbols = self.symbols | child.symbols if self.symbols else child.symbols
                self.partial |= child.partial
            else:
                self.size += 1
        self.key: Key = (self.size, tag, tuple(keys), detail)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, type(self)) and self._hash == other._hash and self._fields == other._fields
        )

    def __bool__(self) -> bool:
        raise TypeError(f"'{self}' depends on symbols, so it has no truth value. Ask a Solver.")

    def __reduce__(self) -> tuple[type[ExprNode], Key]:
        return type(self), self._fields

    def __repr__(self) -> str:
        return printing.CURRENT.get().show(self)


def order(item: ExprNode | float) -> Key:
    """A sort key that depends on structure alone: numbers first, then small formulas."""
    return item.key if isinstance(item, ExprNode) else (0, "", item)


class Atom(ExprNode):
    """An opaque factor of a polynomial: a symbol, a quotient, a min or max, a select or a rounded float."""

    __slots__ = ()


class Symbol(Atom):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__("symbol", (name,), (), (name,))
        self.name = name
        self.symbols = frozenset((name,))


class SignedSymbol(Symbol):
    """A symbol for the value of an integer input, which unlike a size may be negative."""

    __slots__ = ()

    def __init__(self, name: str) -> None:
        Atom.__init__(self, "value", (name,), (), (name,))
        self.name = name
        self.symbols = frozenset((name,))


class Quotient(Atom):
    """`top // bottom`. A constant `bottom` is at least 2."""

    __slots__ = ("bottom", "top")

    def __init__(self, top: Dim, bottom: Dim) -> None:
        super().__init__("//", (top, bottom), (top, bottom))
        self.top, self.bottom = top, bottom
        self.partial |= isinstance(bottom, Expr)


class Application(Atom):
    """`min`, `max` or `broadcast` of its operands, or a product too large to multiply out."""

    __slots__ = ("op", "operands")

    def __init__(self, op: Literal["min", "max", "broadcast", "*"], operands: tuple[Dim, ...]) -> None:
        super().__init__(op, (op, operands), operands)
        self.op, self.operands = op, operands


class Select(Atom):
    """`then if condition else otherwise`."""

    __slots__ = ("condition", "otherwise", "then")

    def __init__(self, condition: Condition, then: Dim, otherwise: Dim) -> None:
        super().__init__("if", (condition, then, otherwise), (condition, then, otherwise))
        self.condition, self.then, self.otherwise = condition, then, otherwise


class Rounded(Atom):
    """The floor or ceiling of a float formula."""

    __slots__ = ("op", "real")

    def __init__(self, op: Literal["floor", "ceil"], real: RealExpr) -> None:
        super().__init__(op, (op, real), (real,))
        self.op, self.real = op, real


Monomial: TypeAlias = tuple[Atom, ...]
Term: TypeAlias = tuple[Monomial, int]


class Expr(ExprNode):
    """An integer formula that is not constant: a sum of multiples of monomials, plus `constant`."""

    __slots__ = ("atom", "constant", "name", "terms")

    def __init__(self, terms: tuple[Term, ...], constant: int) -> None:
        layout = tuple((len(monomial), factor) for monomial, factor in terms)
        atoms = [atom for monomial, _ in terms for atom in monomial]
        super().__init__("sum", (terms, constant), atoms, (layout, constant))
        self.terms, self.constant = terms, constant
        self.size += len(atoms) - 2 + 2 * (bool(constant) + sum(abs(factor) != 1 for _, factor in terms))
        self.key = (self.size, *self.key[1:])
        self.atom: Atom | None = atoms[0] if layout == ((1, 1),) and not constant else None
        self.name: str | None = self.atom.name if isinstance(self.atom, Symbol) else None

    def __add__(self, other: Dim) -> Dim:
        return polynomial.add(self, _dim(other)) if _is_dim(other) else NotImplemented

    def __sub__(self, other: Dim) -> Dim:
        return polynomial.add(self, _dim(other), -1) if _is_dim(other) else NotImplemented

    def __rsub__(self, other: Dim) -> Dim:
        return polynomial.add(_dim(other), self, -1) if _is_dim(other) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return polynomial.multiply(self, _dim(other)) if _is_dim(other) else NotImplemented

    def __radd__(self, other: Dim) -> Dim:
        return self.__add__(other)

    def __rmul__(self, other: Dim) -> Dim:
        return self.__mul__(other)

    def __floordiv__(self, other: Dim) -> Dim:
        return division.floor_div(self, _dim(other)) if _is_dim(other) else NotImplemented

    def __rfloordiv__(self, other: Dim) -> Dim:
        return division.floor_div(_dim(other), self) if _is_dim(other) else NotImplemented

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other) if _is_dim(other) else NotImplemented

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self) if _is_dim(other) else NotImplemented

    def __neg__(self) -> Dim:
        return polynomial.multiply(self, -1)

    def __ge__(self, other: Dim) -> Cond:
        return conditions.nonnegative(self - other) if _is_dim(other) else NotImplemented

    def __gt__(self, other: Dim) -> Cond:
        return conditions.nonnegative(self - other - 1) if _is_dim(other) else NotImplemented

    def __le__(self, other: Dim) -> Cond:
        return conditions.nonnegative(other - self) if _is_dim(other) else NotImplemented

    def __lt__(self, other: Dim) -> Cond:
        return conditions.nonnegative(other - self - 1) if _is_dim(other) else NotImplemented


def _is_dim(value: object) -> bool:
    return isinstance(value, (int, Expr, Integral))


def _dim(value: Dim) -> Dim:
    return value if isinstance(value, Expr) else int(value)


class Condition(ExprNode):
    """A statement about symbols that is not plainly true or false."""

    __slots__ = ()


class Relation(Condition):
    """`expr` compared with zero."""

    __slots__ = ("expr", "op")

    def __init__(self, op: Literal[">=", "==", "!="], expr: Expr) -> None:
        super().__init__(op, (op, expr), (expr,))
        self.op, self.expr = op, expr


class RealComparison(Condition):
    __slots__ = ("left", "op", "right")

    def __init__(self, op: Literal["<", "<="], left: Real, right: Real) -> None:
        super().__init__(op, (op, left, right), (left, right))
        self.op, self.left, self.right = op, left, right


class Junction(Condition):
    __slots__ = ("op", "parts")

    def __init__(self, op: Literal["and", "or"], parts: tuple[Condition, ...]) -> None:
        super().__init__(op, (op, parts), parts)
        self.op, self.parts = op, parts


class RealExpr(ExprNode):
    """A float64 formula, kept in the order in which it is computed."""

    __slots__ = ()

    def __add__(self, other: Real | Dim) -> Real:
        return reals.operate("+", self, other)

    def __radd__(self, other: Real | Dim) -> Real:
        return reals.operate("+", other, self)

    def __sub__(self, other: Real | Dim) -> Real:
        return reals.operate("-", self, other)

    def __rsub__(self, other: Real | Dim) -> Real:
        return reals.operate("-", other, self)

    def __mul__(self, other: Real | Dim) -> Real:
        return reals.operate("*", self, other)

    def __rmul__(self, other: Real | Dim) -> Real:
        return reals.operate("*", other, self)

    def __truediv__(self, other: Real | Dim) -> Real:
        return reals.operate("/", self, other)

    def __rtruediv__(self, other: Real | Dim) -> Real:
        return reals.operate("/", other, self)

    def __neg__(self) -> Real:
        return reals.operate("neg", self)

    def __lt__(self, other: Real | Dim) -> Cond:
        return reals.compare("<", self, other)

    def __le__(self, other: Real | Dim) -> Cond:
        return reals.compare("<=", self, other)

    def __gt__(self, other: Real | Dim) -> Cond:
        return reals.compare("<", other, self)

    def __ge__(self, other: Real | Dim) -> Cond:
        return reals.compare("<=", other, self)


class Converted(RealExpr):
    """An integer formula taken as a float."""

    __slots__ = ("expr",)

    def __init__(self, expr: Expr) -> None:
        super().__init__("float", (expr,), (expr,))
        self.expr = expr


class RealOperation(RealExpr):
    __slots__ = ("op", "operands")

    def __init__(self, op: str, operands: tuple[Real, ...]) -> None:
        super().__init__(f"float {op}", (op, operands), operands)
        self.op, self.operands = op, operands
        self.partial |= op == "sqrt" or (op == "/" and isinstance(operands[1], RealExpr))


Dim: TypeAlias = int | Expr
Cond: TypeAlias = bool | Condition
Real: TypeAlias = float | RealExpr
Scalar: TypeAlias = int | bool | float | Expr | Condition | RealExpr
Shape: TypeAlias = tuple[Dim, ...]

# These modules build the nodes above, so they can only be imported once the classes exist.
from shapestep.dims import conditions, division, polynomial, printing, reals  # noqa: E402
