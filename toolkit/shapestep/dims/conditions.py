"""Comparisons and their combinations, in canonical form."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

from shapestep.dims.division import as_remainder
from shapestep.dims.intervals import Interval, sign_verdict, span
from shapestep.dims.nodes import (
    Application,
    Cond,
    Condition,
    Dim,
    Expr,
    Junction,
    Quotient,
    RealComparison,
    Relation,
    Symbol,
    order,
)
from shapestep.dims.polynomial import (
    common_atoms,
    constant_of,
    content,
    exact_quotient,
    from_atom,
    from_terms,
    linear_atoms,
    memoized,
    shrink,
    split_affine,
    without,
)

_HIGHEST_SPLIT_DEGREE = 16  # splitting recurses once for each factor


def eq(a: Dim, b: Dim) -> Cond:
    """The condition that two dims are equal. (`==` only compares how they are written.)"""
    return True if a == b else is_zero(a - b)


def ne(a: Dim, b: Dim) -> Cond:
    return negate(eq(a, b))


def can_broadcast(a: Dim, b: Dim) -> Cond:
    return True if a == b or a == 1 or b == 1 else any_of(eq(a, b), eq(a, 1), eq(b, 1))


def implies(a: Cond, b: Cond) -> Cond:
    return any_of(negate(a), b)


@memoized
def nonnegative(dim: Dim) -> Cond:
    """`dim >= 0`."""
    if not isinstance(dim, Expr):
        return bool(dim >= 0)
    if (verdict := sign_verdict(">=", *span(dim))) is not None:
        return verdict
    expr = shrink(dim, content(dim))
    if expr.constant in (0, -1) and (split := _split_size_factor(expr)):
        size, rest = split
        return all_of(size >= 1, rest >= 1) if expr.constant else any_of(is_zero(size), rest >= 0)
    if len(expr.terms) == 1:
        (atom, *others), sign = expr.terms[0]
        if isinstance(atom, Quotient) and isinstance(atom.bottom, int) and not others:
            lifted = atom.top if sign > 0 else atom.bottom - 1 - atom.top
            return nonnegative(lifted + atom.bottom * expr.constant)
        if isinstance(atom, Application) and atom.op in ("min", "max") and not others:
            combine = any_of if (atom.op == "max") == (sign > 0) else all_of
            return combine(*(nonnegative(sign * operand + expr.constant) for operand in atom.operands))
        if span(expr)[1] == 0 and not atom.children:
            return is_zero(expr)
    return Relation(">=", expr)


def _split_size_factor(expr: Expr) -> tuple[Dim, Dim] | None:
    """The non-constant part as a product of two formulas, of which the first is never negative."""
    common = tuple(atom for atom in common_atoms(expr.terms) if span(from_atom(atom))[0] >= 0)[:1]
    if not common or expr.partial or len(expr.terms[0][0]) > _HIGHEST_SPLIT_DEGREE:
        return None
    size = from_terms({common: 1})
    rest = exact_quotient(expr - expr.constant, size)
    return (size, rest) if isinstance(rest, Expr) else None


@memoized
def is_zero(dim: Dim) -> Cond:
    if not isinstance(dim, Expr):
        return bool(dim == 0)
    if (verdict := sign_verdict("==", *span(dim))) is not None:
        return verdict
    scale = split_affine(dim)[0]
    if dim.constant % scale:
        return False
    expr = shrink(dim, scale)
    if expr.constant in (0, -1) and (split := _split_size_factor(expr)):
        size, rest = split
        return all_of(eq(size, 1), eq(rest, 1)) if expr.constant else any_of(is_zero(size), is_zero(rest))
    if isinstance(expr.atom, Quotient) and isinstance(expr.atom.bottom, int) and span(expr)[0] == 0:
        return nonnegative(-expr)  # `n // 4 == 0` is `n <= 3`
    if remainder := as_remainder(expr):
        sign, top, modulus, shift = remainder
        if offset := constant_of(top):
            wanted = -sign * shift
            return 0 <= wanted < modulus and eq((top - offset) % modulus, (wanted - offset) % modulus)
    reached = _extremum_is_zero(expr)
    return Relation("==", expr) if reached is None else reached


def _extremum_is_zero(expr: Expr) -> Cond | None:
    """`min(a, b) == a` is `a <= b`, and `min(a, 128) == 1` is `a == 1`."""
    for atom, factor in linear_atoms(expr):
        if isinstance(atom, Application) and atom.op in ("min", "max"):
            rest = without(expr, atom)
            sign = 1 if (atom.op == "min") == (factor > 0) else -1
            cases = [sign * (factor * operand + rest) for operand in atom.operands]  # expr is ±min(cases)
            if 0 in cases:
                return all_of(*map(nonnegative, cases))
            if len(open_cases := [case for case in cases if span(case)[0] <= 0]) == 1:
                return is_zero(open_cases[0])
    return None


def negate(cond: Cond) -> Cond:
    return _negated(cond) if isinstance(cond, Condition) else not cond


@memoized
def _negated(cond: Condition) -> Cond:
    match cond:
        case Relation(op=">="):
            return nonnegative(-cond.expr - 1)
        case Relation(op="=="):
            return cond.expr >= 1 if type(cond.expr.atom) is Symbol else Relation("!=", cond.expr)
        case Relation():
            return Relation("==", cond.expr)
        case RealComparison():
            return RealComparison("<" if cond.op == "<=" else "<=", cond.right, cond.left)
    assert isinstance(cond, Junction)
    return join("or" if cond.op == "and" else "and", map(negate, cond.parts))


def all_of(*conds: Cond) -> Cond:
    return join("and", conds)


def any_of(*conds: Cond) -> Cond:
    return join("or", conds)


def parts_of(op: Literal["and", "or"], cond: Condition) -> tuple[Condition, ...]:
    return cond.parts if isinstance(cond, Junction) and cond.op == op else (cond,)


def join(op: Literal["and", "or"], conds: Iterable[Cond]) -> Cond:
    """Combine conditions with short-circuit evaluation."""
    decisive = op == "or"
    parts: dict[Condition, None] = {}
    for cond in conds:
        if isinstance(cond, Condition):
            parts.update(dict.fromkeys(parts_of(op, cond)))
        elif bool(cond) is decisive:
            return decisive
    if len(parts) < 2:
        return next(iter(parts), not decisive)
    return _joined(op, tuple(parts))


@memoized
def _joined(op: Literal["and", "or"], parts: tuple[Condition, ...]) -> Cond:
    # What may divide by zero goes last and keeps its order, so that its guards are evaluated first.
    risky = [part for part in parts if part.partial]
    safe = [part for part in parts if not part.partial]
    merged = list(_merge_ranges(op, safe))
    if set(merged) != set(safe):
        return join(op, [*merged, *risky])
    present = set(safe)
    if any(negate(part) in present for part in safe if not isinstance(part, Junction)):
        return op == "or"
    absorbed = {part for part in safe if isinstance(part, Junction) and not present.isdisjoint(part.parts)}
    kept = (*sorted(present - absorbed, key=order), *risky)
    return Junction(op, kept) if len(kept) > 1 else kept[0]


def range_of(comparison: Relation) -> tuple[Expr, Interval]:
    """`n - 4 >= 0` as `n` and the interval from 4 up. For `!=` the interval is the excluded point."""
    sign, core, shift = split_affine(comparison.expr)
    edge = -sign * shift
    if comparison.op != ">=":
        return core, (edge, edge)
    return core, (edge, math.inf) if sign > 0 else (-math.inf, edge)


def _merge_ranges(op: Literal["and", "or"], parts: list[Condition]) -> Iterator[Cond]:
    """Merge comparisons of one formula with constants: `n <= 128 or n == 1` is `n <= 128`."""
    groups: dict[Expr, list[Relation]] = {}
    for part in parts:
        if isinstance(part, Relation):
            groups.setdefault(range_of(part)[0], []).append(part)
        else:
            yield part
    for core, group in groups.items():
        if len(group) == 1:
            yield group[0]
        elif op == "and":
            yield from _intersection(core, group)
        else:
            opposites = [negate(part) for part in group]
            alike = [c for c in opposites if isinstance(c, Relation) and range_of(c)[0] == core]
            yield from map(negate, _intersection(core, alike)) if len(alike) == len(group) else group


def _intersection(core: Expr, group: list[Relation]) -> list[Cond]:
    low, high = least, most = span(core)
    holes = set()
    for comparison in group:
        start, stop = range_of(comparison)[1]
        if comparison.op == "!=":
            holes.add(start)
        else:
            low, high = max(low, start), min(high, stop)
    while low in holes:
        low += 1
    while high in holes:
        high -= 1
    if low >= high:
        return [low == high and eq(core, int(low))]
    result = [ne(core, int(hole)) for hole in holes if low < hole < high]
    if low > least:
        result.append(core >= int(low))
    if high < most:
        result.append(core <= int(high))
    return result if len(result) < len(group) else list(group)
