"""Sums, products and exact division of polynomials over atoms."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from shapestep.dims.nodes import Application, Atom, Dim, Expr, Key, Monomial, Term, order

_MAX_EXPANSION = 1_000  # a product is not multiplied out if that would make it this much longer
_MAX_DIVISION_STEPS = 32

memoized = lru_cache(maxsize=1 << 14)


@memoized
def from_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),), 0)


def from_terms(factors: Mapping[Monomial, int]) -> Dim:
    """The sum of these multiples. The empty monomial holds the constant."""
    terms = [term for term in factors.items() if term[0] and term[1]]
    if len(terms) > 1:
        terms.sort(key=_graded_order)
    constant = factors.get((), 0)
    return Expr(tuple(terms), constant) if terms else constant


def _graded_order(term: Term) -> Key:
    return -len(term[0]), [atom.key for atom in term[0]]


def terms_of(dim: Dim) -> tuple[Term, ...]:
    """All terms, the leading one first and the constant last."""
    if not isinstance(dim, Expr):
        return (((), dim),) if dim else ()
    return (*dim.terms, ((), dim.constant)) if dim.constant else dim.terms


def constant_of(dim: Dim) -> int:
    return dim.constant if isinstance(dim, Expr) else dim


def atom_of(dim: Dim) -> Atom | None:
    return dim.atom if isinstance(dim, Expr) else None


def linear_atoms(expr: Expr) -> Iterator[tuple[Atom, int]]:
    """The atoms that are a term by themselves, with their factors."""
    return ((monomial[0], factor) for monomial, factor in expr.terms if len(monomial) == 1)


def without(expr: Expr, atom: Atom) -> Dim:
    """`expr` less the term that is a multiple of `atom`."""
    return from_terms({monomial: factor for monomial, factor in terms_of(expr) if monomial != (atom,)})


@memoized
def add(a: Dim, b: Dim, times: int = 1) -> Dim:
    """`a + times * b`."""
    if b == 0:
        return a
    factors = dict(terms_of(a))
    for monomial, factor in terms_of(b):
        factors[monomial] = factors.get(monomial, 0) + times * factor
    return from_terms(factors)


@memoized
def multiply(a: Expr, b: Dim) -> Dim:
    if not isinstance(b, Expr):
        if b in (0, 1):
            return a if b else 0
        return Expr(tuple((monomial, factor * b) for monomial, factor in a.terms), a.constant * b)
    if not _expands(a, b):
        return from_atom(Application("*", tuple(sorted((a, b), key=order))))
    factors: dict[Monomial, int] = {}
    for first, m in terms_of(a):
        for second, n in terms_of(b):
            monomial = tuple(sorted(first + second, key=order))
            factors[monomial] = factors.get(monomial, 0) + m * n
    return from_terms(factors)


def _expands(a: Dim, b: Dim) -> bool:
    if not isinstance(a, Expr) or not isinstance(b, Expr):
        return True
    return a.size * (len(terms_of(b)) - 1) + b.size * (len(terms_of(a)) - 1) <= _MAX_EXPANSION


def total(dims: Iterable[Dim]) -> Dim:
    """The sum; 0 for none."""
    result: Dim = 0
    for dim in dims:
        result = result + (dim if isinstance(dim, Expr) else int(dim))
    return result


def product(dims: Iterable[Dim]) -> Dim:
    """The product; 1 for none."""
    number = 1
    formula: Dim = 1
    for dim in dims:
        if isinstance(dim, Expr):
            formula = dim * formula
        else:
            number *= int(dim)
    return formula * number


def content(expr: Expr) -> int:
    """The greatest common divisor of the factors, leaving out the constant."""
    return math.gcd(*(factor for _, factor in expr.terms))


def shrink(expr: Expr, divisor: int) -> Expr:
    """`expr // divisor`, for a divisor of its content."""
    if divisor == 1:
        return expr
    terms = tuple((monomial, factor // divisor) for monomial, factor in expr.terms)
    return Expr(terms, expr.constant // divisor)


@memoized
def split_affine(expr: Expr) -> tuple[int, Expr, int]:
    """`(scale, core, shift)` with `expr == scale * core + shift`. All such multiples share one core."""
    scale = content(expr) if expr.terms[0][1] > 0 else -content(expr)
    return scale, shrink(Expr(expr.terms, 0), scale), expr.constant


def monomial_over(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    """What is left of `monomial` without the atoms of `divisor`, if it has them all."""
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def cofactor(expr: Expr, monomial: Monomial) -> Dim:
    """What `monomial` is multiplied by in `expr`."""
    return from_terms({rest: f for m, f in expr.terms if (rest := monomial_over(m, monomial)) is not None})


def common_atoms(terms: Iterable[Term]) -> Monomial:
    """The largest monomial that divides all of these terms."""
    monomials = [monomial for monomial, _ in terms]
    common: Monomial = ()
    for atom in monomials[0]:
        if all(monomial.count(atom) > common.count(atom) for monomial in monomials):
            common += (atom,)
    return common


def long_division(top: Dim, bottom: Dim) -> tuple[Dim, Dim]:
    """`(whole, rest)` with `top == whole * bottom + rest`, as polynomials with integer factors."""
    lead, lead_factor = terms_of(bottom)[0]
    whole: Dim = 0
    for _ in range(_MAX_DIVISION_STEPS):
        step = {
            rest: factor // lead_factor
            for monomial, factor in terms_of(top)
            if factor % lead_factor == 0 and (rest := monomial_over(monomial, lead)) is not None
        }
        part = from_terms(step)
        if part == 0 or not _expands(part, bottom):
            break
        whole, top = whole + part, top - part * bottom
    return whole, top


def exact_quotient(top: Dim, bottom: Dim) -> Dim | None:
    """`top / bottom` if that is a polynomial."""
    whole, rest = long_division(top, bottom)
    return whole if rest == 0 else None
