"""Floor division in canonical form. A remainder has no node: `a % b` is `a - b * (a // b)`."""

import math

from shapestep.dims.intervals import span
from shapestep.dims.nodes import Dim, Expr, Quotient
from shapestep.dims.polynomial import (
    common_atoms,
    content,
    exact_quotient,
    from_atom,
    from_terms,
    linear_atoms,
    long_division,
    memoized,
    shrink,
    terms_of,
    without,
)


@memoized
def floor_div(top: Dim, bottom: Dim) -> Dim:
    if isinstance(bottom, Expr):
        return _by_formula(top, bottom)
    if not isinstance(top, Expr):
        return top // bottom
    if bottom == 0:
        raise ZeroDivisionError(f"'{top}' is divided by zero")
    if bottom < 0:
        return floor_div(-top, -bottom)
    whole = from_terms({m: factor // bottom for m, factor in top.terms if factor % bottom == 0})
    whole += top.constant // bottom
    rest = top - whole * bottom
    return whole + _by_constant(rest, bottom) if isinstance(rest, Expr) else whole


def _by_constant(top: Expr, bottom: int) -> Dim:
    """Divide a formula from which every multiple of `bottom` has been taken."""
    if (common := math.gcd(content(top), bottom)) > 1:
        return floor_div(shrink(top, common), bottom // common)
    inner = [(atom, factor) for atom, factor in linear_atoms(top) if isinstance(atom, Quotient)]
    if len(inner) == 1:
        atom, factor = inner[0]
        if isinstance(atom.bottom, int) and abs(factor) == 1:
            lifted = atom.top if factor == 1 else atom.bottom - 1 - atom.top
            return floor_div(lifted + atom.bottom * without(top, atom), atom.bottom * bottom)
    if top.terms[0][1] < 0:
        return -floor_div(bottom - 1 - top, bottom)
    return _quotient(top, bottom)


def _by_formula(top: Dim, bottom: Expr) -> Dim:
    if bottom.terms[0][1] < 0:
        return floor_div(-top, -bottom)
    whole, rest = long_division(top, bottom)
    if rest == 0:
        return whole
    if len(terms_of(bottom)) > 1:  # a partial division by a sum only makes the formula longer
        whole, rest = 0, top
    terms = terms_of(rest) + terms_of(bottom)
    number = math.gcd(*(factor for _, factor in terms))
    shared = from_terms({common_atoms(terms): number})
    for common in (shared, shrink(bottom, math.gcd(content(bottom), bottom.constant))):
        if common != 1:
            above, below = exact_quotient(rest, common), exact_quotient(bottom, common)
            if above is not None and below is not None:
                return whole + floor_div(above, below)
    return whole + _quotient(rest, bottom)


def _quotient(top: Dim, bottom: Dim) -> Dim:
    result = from_atom(Quotient(top, bottom))
    low, high = span(result)
    return int(low) if low == high else result


def ceil_div(a: Dim, b: Dim) -> Dim:
    """`a / b`, rounded up."""
    if isinstance(b, Expr) and span(b)[0] >= 0:
        return (a - 1) // b + 1
    return -(-a // b)


def as_remainder(expr: Expr) -> tuple[int, Dim, int, int] | None:
    """`(sign, top, modulus, shift)` if `expr` is `sign * (top % modulus) + shift`."""
    for atom, factor in linear_atoms(expr):
        if isinstance(atom, Quotient) and isinstance(atom.bottom, int) and abs(factor) == atom.bottom:
            sign = -factor // atom.bottom
            shift = without(expr, atom) - sign * atom.top
            if isinstance(shift, int):
                return sign, atom.top, atom.bottom, shift
    return None
