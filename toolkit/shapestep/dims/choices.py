"""Formulas that pick one of several values: min, max, broadcast and select."""

from typing import Literal

from shapestep.dims.conditions import all_of, any_of, eq, negate, nonnegative, parts_of
from shapestep.dims.division import ceil_div
from shapestep.dims.intervals import span
from shapestep.dims.nodes import Application, Cond, Condition, Dim, Expr, Key, Relation, Select, order
from shapestep.dims.polynomial import atom_of, exact_quotient, from_atom, memoized

_NO_LIMIT = 2**62  # models write INT64_MAX, or a little less, for "to the end"


def minimum(*dims: Dim) -> Dim:
    return extremum("min", dims)


def maximum(*dims: Dim) -> Dim:
    return extremum("max", dims)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    """`min(max(dim, low), high)`, so `high` wins if the limits cross."""
    return minimum(maximum(dim, low), high)


def absolute(dim: Dim) -> Dim:
    return maximum(dim, -dim)


def trunc_div(a: Dim, b: Dim) -> Dim:
    """`a / b`, rounded toward zero as in C."""
    if span(a)[0] >= 0 and span(b)[0] >= 0:
        return a // b
    same_sign = any_of(all_of(a >= 0, b >= 0), all_of(a < 0, b < 0))
    return select(same_sign, a // b, ceil_div(a, b))


def extremum(op: Literal["min", "max"], dims: tuple[Dim, ...]) -> Dim:
    numbers = [int(dim) for dim in dims if not isinstance(dim, Expr)]
    if len(numbers) == len(dims):
        return min(numbers) if op == "min" else max(numbers)
    return _extremum(op, (*numbers, *(dim for dim in dims if isinstance(dim, Expr))))


@memoized
def _extremum(op: Literal["min", "max"], dims: tuple[Dim, ...]) -> Dim:
    sign = 1 if op == "max" else -1
    kept: list[Dim] = []
    for dim in sorted({x for outer in dims for x in _operands(op, outer)}, key=order):
        if isinstance(dim, int) and sign * dim <= -_NO_LIMIT:
            continue
        if not any(span(sign * (other - dim))[0] >= 0 for other in kept):
            kept = [other for other in kept if span(sign * (dim - other))[0] < 0] + [dim]
    kept.sort(key=lambda dim: isinstance(dim, int))
    return from_atom(Application(op, tuple(kept))) if len(kept) > 1 else kept[0]


def _operands(op: str, dim: Dim) -> tuple[Dim, ...]:
    """The operands of `dim` if it is a call of `op` itself, or a shifted min or max."""
    shift = dim.constant if isinstance(dim, Expr) and op != "broadcast" else 0
    atom = atom_of(dim - shift)
    if isinstance(atom, Application) and atom.op == op:
        return tuple(operand + shift for operand in atom.operands)
    return (dim,)


def broadcast(*dims: Dim) -> Dim:
    """The first dim that is not 1, else 1."""
    kept: list[Dim] = []
    for dim in dims:
        if not isinstance(dim, Expr):
            if dim != 1:
                kept.append(int(dim))
                break
        elif dim not in kept:
            kept.append(dim)
    return _broadcast(tuple(kept)) if len(kept) > 1 else kept[0] if kept else 1


@memoized
def _broadcast(dims: tuple[Dim, ...]) -> Dim:
    kept: list[Dim] = []
    for dim in dict.fromkeys(x for outer in dims for x in _operands("broadcast", outer)):
        kept.append(dim)
        low, high = span(dim)
        if not low <= 1 <= high:
            break
    return from_atom(Application("broadcast", tuple(kept))) if len(kept) > 1 else kept[0]


def select(cond: Cond, then: Dim, otherwise: Dim) -> Dim:
    """`then if cond else otherwise`."""
    then, otherwise = (dim if isinstance(dim, Expr) else int(dim) for dim in (then, otherwise))
    if not isinstance(cond, Condition):
        return then if cond else otherwise
    return _select(cond, then, otherwise)


@memoized
def _select(cond: Condition, then: Dim, otherwise: Dim) -> Dim:
    opposite = negate(cond)
    if not isinstance(opposite, Condition):
        return otherwise if opposite else then
    then, otherwise = _branch(then, cond, opposite), _branch(otherwise, opposite, cond)
    if then == otherwise:
        return then
    gap = then - otherwise
    guards = any(isinstance(dim, Expr) and dim.partial for dim in (then, otherwise))
    if not guards:
        if _vanishes(gap, cond):
            return otherwise
        if _vanishes(gap, opposite):
            return then
        if cond in (nonnegative(gap), nonnegative(gap - 1)):
            return maximum(then, otherwise)
        if cond in (nonnegative(-gap), nonnegative(-gap - 1)):
            return minimum(then, otherwise)
    if _preference(opposite) < _preference(cond):
        cond, then, otherwise = opposite, otherwise, then
    if cond == eq(otherwise, 1) and not guards:
        return broadcast(otherwise, then)
    return from_atom(Select(cond, then, otherwise))


def _preference(cond: Condition) -> tuple[bool, Key]:
    """A sort key. To be canonical, a select tests whichever of a condition and its negation sorts first."""
    return not (isinstance(cond, Relation) and cond.op == "=="), cond.key


def _branch(dim: Dim, holds: Condition, fails: Condition) -> Dim:
    atom = atom_of(dim)
    if isinstance(atom, Select) and atom.condition in (holds, fails):
        return atom.then if atom.condition == holds else atom.otherwise
    return dim


def _vanishes(gap: Dim, cond: Condition) -> bool:
    """Whether `gap` is plainly zero wherever `cond` holds."""
    return all(
        isinstance(part, Relation) and part.op == "==" and exact_quotient(gap, part.expr) is not None
        for part in parts_of("or", cond)
    )
