"""Showing that linear constraints have no integer solution.

This is Fourier-Motzkin elimination with the Omega test's rounding and its handling of equalities.
"""

import math
from collections import Counter
from typing import TypeAlias

Row: TypeAlias = dict[int, int]
"""A linear form: factors by variable number, none of them zero. Number 0 holds the constant."""

_MAX_ROWS = 150
_MAX_ROUNDS = 200


class _Contradiction(Exception):
    pass


def infeasible(zero: list[Row], nonnegative: list[Row]) -> bool:
    """True only if no integers make all of `zero` zero and all of `nonnegative` at least zero."""
    try:
        for _ in range(_MAX_ROUNDS):
            if zero:
                zero, nonnegative = _use_equality(zero, nonnegative)
                continue
            zero, nonnegative = _tighten(nonnegative)
            if not zero:
                if not nonnegative:
                    break
                nonnegative = _eliminate(nonnegative)
    except _Contradiction:
        return True
    return False


def _combine(a: Row, m: int, b: Row, n: int) -> Row:
    row = {variable: m * factor for variable, factor in a.items()}
    for variable, factor in b.items():
        if value := row.get(variable, 0) + n * factor:
            row[variable] = value
        else:
            row.pop(variable, None)
    return row


def _content(row: Row) -> int:
    return math.gcd(*[factor for variable, factor in row.items() if variable])


def _use_equality(zero: list[Row], nonnegative: list[Row]) -> tuple[list[Row], list[Row]]:
    """Remove a variable with the last equality, or shrink its factors as Euclid's algorithm does."""
    *others, row = zero
    common = _content(row)
    if row.get(0, 0) % common if common else row.get(0, 0):
        raise _Contradiction
    if not common:
        return others, nonnegative
    row = {variable: factor // common for variable, factor in row.items()}
    pivot = min((variable for variable in row if variable), key=lambda variable: abs(row[variable]))
    if abs(row[pivot]) == 1:
        step = {variable: factor * row[pivot] for variable, factor in row.items()}
    else:
        step = {v: factor // row[pivot] for v, factor in row.items() if v != pivot}
        others.append(row)

    def shifted(rows: list[Row]) -> list[Row]:
        return [_combine(old, 1, step, -old[pivot]) if pivot in old else old for old in rows]

    return shifted(others), shifted(nonnegative)


def _tighten(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Round constants, keep the strongest of parallel rows, and find the equalities among them."""
    best: dict[tuple[tuple[int, int], ...], int] = {}
    for row in rows:
        if common := _content(row):
            direction = tuple(sorted([(v, factor // common) for v, factor in row.items() if v]))
            constant = row.get(0, 0) // common
            best[direction] = min(constant, best.get(direction, constant))
        elif row.get(0, 0) < 0:
            raise _Contradiction
    zero, nonnegative = [], []
    for direction, constant in best.items():
        row = dict(direction)
        if constant:
            row[0] = constant
        opposite = best.get(tuple([(v, -factor) for v, factor in direction]))
        if opposite is None or opposite + constant > 0:
            nonnegative.append(row)
        elif opposite + constant < 0:
            raise _Contradiction
        elif direction[0][1] > 0:
            zero.append(row)
    return zero, nonnegative


def _eliminate(rows: list[Row]) -> list[Row]:
    """Project out one variable: preferably one that loses no precision and makes few new rows."""
    above: Counter[int] = Counter()
    below: Counter[int] = Counter()
    steep_above: set[int] = set()
    steep_below: set[int] = set()
    for row in rows:
        for variable, factor in row.items():
            (above if factor > 0 else below)[variable] += 1
            if abs(factor) > 1:
                (steep_above if factor > 0 else steep_below).add(variable)
    if free := (above.keys() ^ below.keys()) - {0}:
        return [row for row in rows if free.isdisjoint(row)]
    lossy = steep_above & steep_below
    pivot = min(above.keys() - {0}, key=lambda v: (v in lossy, above[v] * below[v], v))
    lower = [row for row in rows if row.get(pivot, 0) > 0]
    upper = [row for row in rows if row.get(pivot, 0) < 0]
    kept = [row for row in rows if pivot not in row]
    if len(lower) * len(upper) > _MAX_ROWS:
        return kept
    return (kept + [_combine(a, -b[pivot], b, a[pivot]) for a in lower for b in upper])[:_MAX_ROWS]
