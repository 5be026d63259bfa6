"""Choosing sizes that meet a model's requirements."""

import heapq
import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Literal

from shapestep.dims.conditions import all_of, eq, parts_of
from shapestep.dims.names import symbol
from shapestep.dims.nodes import Cond, Condition, Dim, Relation
from shapestep.dims.prover import definition
from shapestep.dims.rewriting import holds_at, substitute, symbols_of
from shapestep.dims.sizes import SizeSet, sizes_where
from shapestep.dims.solver import Solver

Style = Literal["smallest", "odd", "distinct"]

_MAX_DEAD_ENDS = 400
_CLOSE = 12  # how many of the sizes next to the target are ranked by style
_WIDTHS = (4, 300)  # how many sizes are tried for each symbol, in a quick search and then in a wide one


def choose_sizes(
    conds: Iterable[Cond],
    names: Iterable[str],
    *,
    style: Style = "distinct",
    fixed: Mapping[str, int] | None = None,
    hints: Mapping[str, int] | None = None,
    seed: int = 0,
    ties: Mapping[str, Dim] | None = None,
) -> dict[str, int] | None:
    """A size for each of `names` that meets the conditions, or None if none was found.

    Conditions with other symbols are ignored. Sizes are at least 1 where possible, and close to their
    `hints`. "distinct" and "odd" sizes differ from each other and from 1 where that is allowed.
    A symbol in `ties` equals its formula where that is allowed.
    """
    names, fixed, hints = list(names), fixed or {}, hints or {}
    free = [name for name in dict.fromkeys(names) if name not in fixed]
    whole = all_of(*(substitute(cond, fixed) for cond in conds))
    if whole is False:
        return None
    needs = [part for part in _parts(whole) if part.symbols <= set(free)]
    positive = [symbol(name) >= 1 for name in free if hints.get(name) != 0]
    plural = [symbol(name) >= 2 for name in free if name not in hints and style != "smallest"]
    tied = [substitute(eq(symbol(name), dim), fixed) for name, dim in (ties or {}).items()]
    tied = [tie for tie in tied if symbols_of(tie) <= set(free)]
    hints = {name: size for name, size in hints.items() if name not in (ties or {})}
    for preferences in ([*positive, *tied, *_ties(needs, hints), *plural], positive, []):
        solver, wanted = _with_preferences(needs, preferences)
        if solver.contradicted:
            return None
        for width in _WIDTHS:
            backtracker = _Backtracker(solver, style, hints, seed, width)
            if (sizes := backtracker.search(wanted, _in_order(free, wanted, hints), fixed)) is not None:
                return {name: sizes[name] for name in names}
    return None


def _parts(cond: Cond) -> tuple[Condition, ...]:
    return parts_of("and", cond) if isinstance(cond, Condition) else ()


def _ties(needs: list[Condition], hints: Mapping[str, int]) -> Iterator[Cond]:
    """Prefer `a == b` in `a == b or a == 1 or b == 1`: dims that broadcast are usually meant to be equal."""
    for need in needs:
        if not (need.symbols <= hints.keys() and (len(need.symbols) == 1 or holds_at(need, hints))):
            equalities = [p for p in parts_of("or", need) if isinstance(p, Relation) and p.op == "=="]
            yield from sorted(equalities, key=lambda p: (len(p.symbols), p.size))[-1:]


def _with_preferences(needs: list[Condition], preferences: list[Cond]) -> tuple[Solver, list[Condition]]:
    """The hard constraints, plus each preference that does not provably conflict with those before it."""
    solver, wanted = Solver(), list(needs)
    for need in needs:
        solver.assume(need)
    for preference in preferences:
        if solver.decide(preference) is not False:
            solver.assume(preference)
            wanted += _parts(preference)
    return solver, wanted


def _in_order(names: list[str], conds: list[Condition], hints: Mapping[str, int]) -> list[str]:
    """Hinted symbols first, and last those that an equality computes from others."""
    derived = {found[0].name for cond in conds if (found := definition(cond))}
    return sorted(names, key=lambda name: (name not in hints, name in derived))


class _Backtracker:
    """A depth-first search that solves for one symbol at a time."""

    def __init__(self, solver: Solver, style: Style, hints: Mapping[str, int], seed: int, width: int) -> None:
        self._solver, self._style, self._hints, self._width = solver, style, hints, width
        self._random = random.Random(seed) if seed else None

    def search(
        self, conds: list[Condition], names: list[str], fixed: Mapping[str, int]
    ) -> dict[str, int] | None:
        sizes = dict(fixed)
        about = {name: [cond for cond in conds if name in cond.symbols] for name in names}
        options: list[Iterator[int]] = []
        depth = dead_ends = 0
        while 0 <= depth < len(names) and dead_ends < _MAX_DEAD_ENDS:
            name = names[depth]
            if depth == len(options):
                options.append(self._options(name, about[name], sizes))
            if (size := next(options[depth], None)) is None:
                options.pop()
                sizes.pop(name, None)
                depth, dead_ends = depth - 1, dead_ends + 1
            else:
                sizes[name] = size
                depth += 1
        return sizes if depth == len(names) else None

    def _options(self, name: str, conds: list[Condition], sizes: dict[str, int]) -> Iterator[int]:
        low, high = self._solver.bounds(size := symbol(name))
        allowed = sizes_where([*conds, size >= (low or 0), high is None or size <= high], name, sizes)
        used = set(sizes.values())
        if name in self._hints:
            target = self._hints[name]
            close = list(islice(_outward(allowed, target), _CLOSE))
        else:
            target = self._target(used)
            close = [
                *islice(allowed.ascending(target), _CLOSE),
                *islice(allowed.descending(target - 1), _CLOSE),
            ]
            close.sort(key=lambda size: self._penalties(size, used))
        ranked = chain(close, (size for size in _outward(allowed, target) if size not in close))
        return islice(ranked, self._width)

    def _target(self, used: set[int]) -> int:
        if self._style == "smallest":
            return 1
        target = 2 + (self._random.randrange(8) if self._random else 0)
        while target in used:
            target += 1
        return target

    def _penalties(self, size: int, used: set[int]) -> tuple[bool, ...]:
        if self._style == "smallest":
            return (size == 0,)
        return size == 0, size == 1, self._style == "odd" and size % 2 == 0, size in used


def _outward(allowed: SizeSet, target: int) -> Iterator[int]:
    sides = allowed.ascending(target), allowed.descending(target - 1)
    return heapq.merge(*sides, key=lambda size: abs(size - target))
