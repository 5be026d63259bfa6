"""Restating many conditions as a few plain ones that allow exactly the same sizes."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from shapestep.dims.assumptions import AssumptionIndex
from shapestep.dims.conditions import all_of, negate, parts_of
from shapestep.dims.nodes import Cond, Condition
from shapestep.dims.rewriting import complexity, is_signed
from shapestep.dims.scanning import never_holds
from shapestep.dims.simplifying import Simplifier
from shapestep.dims.sizes import sizes_where

Blamed: TypeAlias = dict[Condition, int]
"""Conditions, each with the index of the input that is most to blame for it."""

_MAX_ROUNDS = 3
_RESTATING_ALLOWANCE = 16  # `n % 4 == 0` reads well, but is stored as the longer `n - 4 * (n // 4) == 0`


class _Impossible(Exception):
    def __init__(self, blame: int) -> None:
        self.blame = blame


def summarize(conditions: Sequence[Cond], given: Sequence[Cond] = ()) -> list[tuple[Condition | bool, int]]:
    """An equivalent list wherever `given` holds, each entry with the index of the condition behind it.

    Conditions that cannot all hold may come back as a single False. One that can divide by zero comes
    after those that guard it.
    """
    known = [part for cond in given if isinstance(cond, Condition) for part in parts_of("and", cond)]
    try:
        kept = _split(zip(conditions, range(len(conditions))))
        for _ in range(_MAX_ROUNDS):
            before, kept = kept, _pruned(_restated(kept, known), known)
            if kept.keys() <= before.keys():
                break
    except _Impossible as impossible:
        return [(False, impossible.blame)]
    return [(cond, kept[cond]) for cond in sorted(kept, key=lambda cond: (cond.partial, kept[cond]))]


def _split(conds: Iterable[tuple[Cond, int]]) -> Blamed:
    kept: Blamed = {}
    for cond, blame in conds:
        if isinstance(cond, Condition):
            for part in parts_of("and", cond):
                kept[part] = min(blame, kept.get(part, blame))
        elif not cond:
            raise _Impossible(blame)
    return kept


def _restated(kept: Blamed, known: list[Condition]) -> Blamed:
    """Solve the conditions on each single symbol, and state the solution where that is plainer."""
    groups: dict[frozenset[str], list[Condition]] = {}
    for cond in sorted(kept, key=kept.__getitem__):
        groups.setdefault(cond.symbols, []).append(cond)
    result: list[tuple[Cond, int]] = []
    for symbols, group in groups.items():
        plain = (
            _solved(group, [cond for cond in known if cond.symbols == symbols]) if len(symbols) == 1 else None
        )
        result += [(cond, kept[culprit]) for cond, culprit in plain or zip(group, group)]
    return _split(result)


def _solved(group: list[Condition], known: list[Condition]) -> list[tuple[Cond, Condition]] | None:
    if any(map(is_signed, group)):
        return None
    (name,) = group[0].symbols
    sizes = sizes_where([*known, *group], name)
    if not sizes.exact:
        return None
    plain = sizes.restated()
    if complexity(plain) > complexity(all_of(*known, *group)) + _RESTATING_ALLOWANCE:
        return None

    def culprit(part: Cond) -> Condition:
        """The last condition of the shortest prefix of `group` that implies `part`."""

        def implied(count: int) -> bool:
            return never_holds(all_of(*known, *group[: count + 1], negate(part)), name)

        return group[bisect_left(range(len(group) - 1), True, key=implied)]

    parts = parts_of("and", plain) if isinstance(plain, Condition) else (plain,)
    return [(part, culprit(part)) for part in parts]


def _pruned(kept: Blamed, known: list[Condition]) -> Blamed:
    """Simplify each condition under the others, the longest first. What they imply disappears.

    A condition that can divide by zero is never used as a premise, since it could remove its own guard.
    """
    index = AssumptionIndex()
    for cond in (*known, *kept):
        if not cond.partial:
            index.add(cond)
    plainer: dict[Condition, Cond] = {}
    for cond in sorted(kept, key=lambda cond: (cond.size, kept[cond]), reverse=True):
        index.remove(cond)
        plain = Simplifier(index.near(cond.symbols)).cond(cond)
        if isinstance(plain, Condition) and max(part.size for part in parts_of("and", plain)) > cond.size:
            plain = cond
        for part in _split([(plain, kept[cond])]):
            if not part.partial:
                index.add(part)
        plainer[cond] = plain
    return _split((plainer[cond], blame) for cond, blame in kept.items())
