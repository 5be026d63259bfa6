"""Formulas as Python expressions, written the way a person would write them."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from shapestep.dims.intervals import round_to_float32
from shapestep.dims.nodes import (
    Application,
    Atom,
    Cond,
    Converted,
    Dim,
    Expr,
    ExprNode,
    Junction,
    Quotient,
    RealComparison,
    RealOperation,
    Relation,
    Rounded,
    Select,
    Symbol,
)
from shapestep.dims.polynomial import (
    cofactor,
    common_atoms,
    constant_of,
    content,
    exact_quotient,
    from_atom,
    split_affine,
    terms_of,
)

# How tightly the outermost operator of a text binds.
CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, NEGATIVE, ATOM = range(8)

Text: TypeAlias = tuple[str, int]


class Piece(NamedTuple):
    """One term of a sum as it is printed."""

    factor: int
    parts: tuple[Text, ...]


def _within(text: Text, level: int) -> str:
    return text[0] if text[1] >= level else f"({text[0]})"


def _number(value: float) -> Text:
    if isinstance(value, float) and not math.isfinite(value):
        return ("1e999 * 0", PRODUCT) if math.isnan(value) else ("-1e999" if value < 0 else "1e999", NEGATIVE)
    if isinstance(value, float) and (short := _as_float32(value)):
        return short, ATOM
    return str(value), NEGATIVE if value < 0 else ATOM


def _as_float32(value: float) -> str | None:
    """`f32(0.6)` for 0.6000000238418579."""
    for digits in range(1, 10):
        short = float(f"{value:.{digits}g}")
        if round_to_float32(short) == value:
            return min(str(value), f"f32({short})", key=len) if short != value and value > 0 else None
    return None


def _factors(expr: Expr) -> tuple[Dim, Dim] | None:
    """Factor an expanded `(a + m) * (b + n)`, such as the area of a cropped image."""
    for monomial, _ in expr.terms:
        if len(monomial) > 1:
            outer = cofactor(expr, monomial[:1])
            rest = expr - outer * from_atom(monomial[0])
            shift = exact_quotient(rest, outer) if isinstance(outer, Expr) and rest != 0 else None
            return (from_atom(monomial[0]) + shift, outer) if isinstance(shift, int) else None
    return None


def between(first: Cond, second: Cond) -> tuple[int, Expr, int] | None:
    """`(1, n, 4)` if these two conditions are `n >= 1` and `n <= 4`, in either order."""
    if isinstance(first, Relation) and isinstance(second, Relation) and first.op == second.op == ">=":
        for low, high in ((first.expr, second.expr), (second.expr, first.expr)):
            scale, core, shift = split_affine(low)
            if scale == 1 and high + core == high.constant:
                return -shift, core, high.constant
    return None


def _term(factor: int, parts: tuple[Text, ...]) -> Text:
    if not parts:
        return _number(factor)
    if factor == 1 and len(parts) == 1:
        return parts[0]
    lead = "" if factor == 1 else "-" if factor == -1 else f"{factor} * "
    return lead + " * ".join(_within(part, ATOM) for part in parts), PRODUCT


def _sum(pieces: list[Piece], constant: int) -> Text:
    pieces = sorted([*pieces, Piece(constant, ())] if constant else pieces, key=lambda p: p.factor < 0)
    if len(pieces) > 1 and constant > 0 and pieces[0].parts:
        pieces.sort(key=lambda piece: not piece.parts)
    if len(pieces) < 2:
        return _term(*pieces[0]) if pieces else _number(0)
    text = _within(_term(*pieces[0]), SUM)
    for factor, parts in pieces[1:]:
        text += (" + " if factor > 0 else " - ") + _within(_term(abs(factor), parts), PRODUCT)
    return text, SUM


def remainders(expr: Expr) -> Iterator[tuple[Dim, Dim, Dim, Dim]]:
    """The ways to write `expr` as `scale * (top % bottom) + rest` with fewer terms."""
    for atom in reversed(dict.fromkeys(expr.children)):
        if not isinstance(atom, Quotient):
            continue
        scale = exact_quotient(-cofactor(expr, (atom,)), atom.bottom)
        if scale is None or len(terms_of(scale)) != 1:
            continue
        rest = expr - scale * (atom.top - atom.bottom * from_atom(atom))
        if len(terms_of(rest - constant_of(rest))) >= len(expr.terms) - 1:
            continue
        if isinstance(atom.bottom, int) and isinstance(scale, int) and scale < 0 and constant_of(atom.top):
            yield -scale, atom.bottom - 1 - atom.top, atom.bottom, rest + scale * (atom.bottom - 1)
        yield scale, atom.top, atom.bottom, rest


class Printer:
    """Prints formulas in full. A subclass may print some parts by name."""

    def show(self, value: ExprNode | float) -> str:
        return self.text(value)[0]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within the block, and in this thread alone, `str` of a formula is what this printer shows."""
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def text(self, value: ExprNode | float) -> Text:
        if not isinstance(value, ExprNode):
            return _number(value)
        if value.printed is None:
            value.printed = self.compose(value)
        return value.printed

    def compose(self, node: ExprNode) -> Text:
        match node:
            case Expr():
                return _sum(*self.pieces(node))
            case Atom():
                return self._atom(node)
            case Relation():
                return self._comparison(node), COMPARISON
            case RealComparison() if isinstance(node.left, float):
                return self._infix(node.right, node.op.replace("<", ">"), node.left, COMPARISON)
            case RealComparison():
                return self._infix(node.left, node.op, node.right, COMPARISON)
            case Junction(op="and", parts=(one, other)) if limits := between(one, other):
                low, core, high = limits
                return f"{low} <= {_within(self.text(core), SUM)} <= {high}", COMPARISON
            case Junction():
                parts = (_within(self.text(part), COMPARISON) for part in node.parts)
                return f" {node.op} ".join(parts), AND if node.op == "and" else OR
            case Converted():
                return self.text(node.expr)
            case RealOperation(op="neg"):
                return "-" + _within(self.text(node.operands[0]), ATOM), NEGATIVE
            case RealOperation(op="sqrt"):
                return _within(self.text(node.operands[0]), ATOM) + " ** 0.5", NEGATIVE
            case RealOperation(op="/", operands=(left, float(right))) if right.is_integer():
                return self._infix(left, "/", int(right), PRODUCT)
            case RealOperation(op="+" | "-" | "*" | "/", operands=(left, right)):
                return self._infix(left, node.op, right, SUM if node.op in "+-" else PRODUCT)
        assert isinstance(node, RealOperation)
        return self._call(node.op, node.operands)

    def pieces(self, dim: Dim) -> tuple[list[Piece], int]:
        """The terms to print, and the constant that is left."""
        if not isinstance(dim, Expr):
            return [], dim
        for scale, top, bottom, rest in remainders(dim):
            ((monomial, factor),) = terms_of(scale)
            piece = Piece(factor, (*map(self.text, monomial), self._infix(top, "%", bottom, PRODUCT)))
            others, constant = self.pieces(rest)
            return [*others, piece], constant
        if len(dim.terms) > 1 and (common := common_atoms(dim.terms)):
            factor = content(dim) if any(f > 0 for _, f in dim.terms) else -content(dim)
            inner = self.text(cofactor(dim, common) // factor)
            return [Piece(factor, (*map(self.text, common), inner))], dim.constant
        if len(dim.terms) > 2 and (factors := _factors(dim)):
            return [Piece(1, tuple(map(self.text, factors)))], 0
        pieces, constant = [], dim.constant
        for monomial, factor in dim.terms:
            match monomial:
                case (Quotient(top=Expr() as top, bottom=int(bottom)),) if (
                    constant and top.constant and constant % factor == 0
                ):
                    shifted = top + constant // factor * bottom
                    pieces.append(Piece(factor, (self._infix(shifted, "//", bottom, PRODUCT),)))
                    constant = 0
                case _:
                    pieces.append(Piece(factor, tuple(map(self.text, monomial))))
        return pieces, constant

    def _atom(self, atom: Atom) -> Text:
        match atom:
            case Symbol():
                return atom.name, ATOM
            case Quotient():
                return self._infix(atom.top, "//", atom.bottom, PRODUCT)
            case Application(op="*"):
                return self._infix(atom.operands[0], "*", atom.operands[1], PRODUCT)
            case Application():
                return self._call(atom.op, atom.operands)
            case Select():
                then, cond = (_within(self.text(x), OR) for x in (atom.then, atom.condition))
                return f"{then} if {cond} else {self.show(atom.otherwise)}", CHOICE
        assert isinstance(atom, Rounded)
        return self._call(atom.op, [atom.real])

    def _comparison(self, comparison: Relation) -> str:
        pieces, constant = self.pieces(comparison.expr)
        left = [piece for piece in pieces if piece.factor > 0]
        right = [Piece(-factor, parts) for factor, parts in pieces if factor < 0]
        op: str = comparison.op
        if op == ">=" and constant == -1 and left and right:
            op, constant = ">", 0
        if not left or 0 < len(right) < len(left):
            left, right, constant, op = right, left, -constant, op.replace(">", "<")
        return f"{_within(_sum(left, 0), SUM)} {op} {_within(_sum(right, -constant), SUM)}"

    def _infix(self, left: ExprNode | float, op: str, right: ExprNode | float, level: int) -> Text:
        first = _within(self.text(left), max(level, SUM))
        return f"{first} {op} {_within(self.text(right), level + 1)}", level

    def _call(self, name: str, operands: Iterable[ExprNode | float]) -> Text:
        return f"{name}({', '.join(map(self.show, operands))})", ATOM


PLAIN = Printer()
CURRENT = ContextVar("printer", default=PLAIN)


def format_shape(shape: Iterable[Dim] | None) -> str:
    """`[batch, 3]`, or `?` for an unknown rank."""
    return "?" if shape is None else f"[{', '.join(map(str, shape))}]"
