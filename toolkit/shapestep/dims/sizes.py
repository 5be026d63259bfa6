"""The sizes of one symbol that meet some conditions."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice, takewhile

from shapestep.dims.conditions import all_of, any_of, eq, ne, parts_of
from shapestep.dims.names import symbol
from shapestep.dims.nodes import SIZE_LIMIT, Cond, Condition, Dim
from shapestep.dims.polynomial import memoized
from shapestep.dims.rewriting import holds_at, substitute
from shapestep.dims.scanning import PeriodicRange, merged, scan

_SEARCH = 20_000  # how many sizes are tried one by one, past the part that was solved
_MAX_SHOWN = 6


class SizeSet:
    """A set of sizes. Membership is always exact; the rest is too, unless `exact` is False."""

    def __init__(self, cond: Cond, name: str) -> None:
        self._cond, self._name = cond, name
        runs = list(scan(cond, name))
        self._solved_below = runs[-1].last + 1 if runs else 0
        self._runs = merged(runs)

    @property
    def runs(self) -> list[PeriodicRange]:
        return self._runs

    @property
    def exact(self) -> bool:
        """False if the condition was solved only up to some size."""
        return self._solved_below == SIZE_LIMIT

    @property
    def unbroken_up_to(self) -> int | None:
        """The last size searched, if the search gave up early and every size up to there is in the set."""
        last = self._solved_below - 1
        return last if not self.exact and self._runs == [PeriodicRange(0, last, (True,))] else None

    @property
    def is_empty(self) -> bool:
        """Whether no size was found."""
        return not self.first(1)

    def __contains__(self, size: int) -> bool:
        return 0 <= size < SIZE_LIMIT and holds_at(self._cond, {self._name: size})

    def ascending(self, low: int = 0) -> Iterator[int]:
        """The sizes from `low` upward."""
        for run in self._runs:
            yield from run.ascending(low)
        start = max(low, self._solved_below)
        yield from filter(self.__contains__, range(start, min(start + _SEARCH, SIZE_LIMIT)))

    def descending(self, high: int) -> Iterator[int]:
        """The sizes from `high` downward."""
        yield from filter(self.__contains__, range(high, max(high - _SEARCH, self._solved_below - 1), -1))
        for run in reversed(self._runs):
            yield from run.descending(high)

    def first(self, count: int) -> list[int]:
        return list(islice(self.ascending(), count))

    def between(self, low: int, high: int) -> list[int]:
        """Every size from `low` to `high`, both included."""
        solved = takewhile(lambda size: size <= high, (n for run in self._runs for n in run.ascending(low)))
        rest = range(max(low, self._solved_below), min(high + 1, SIZE_LIMIT))
        return [*solved, *filter(self.__contains__, rest)]

    def nearest(self, size: int) -> list[int]:
        """The closest size below `size` and the closest above it, as far as they exist."""
        return [*islice(self.descending(min(size, SIZE_LIMIT) - 1), 1), *islice(self.ascending(size + 1), 1)]

    def restated(self) -> Cond:
        """The plainest condition that we can give for this set."""
        if not self.exact or len(self._runs) > _MAX_SHOWN:
            return self._cond
        return any_of(*(_condition(run, symbol(self._name)) for run in self._runs))

    def __repr__(self) -> str:
        texts = [_describe(run, self._name, self._solved_below) for run in self._runs[:_MAX_SHOWN]]
        text = ", ".join([*texts, "..."] if len(self._runs) > _MAX_SHOWN else texts) or "none"
        return text if self.exact else f"{text}, as far as was searched (below {self._solved_below})"


def sizes_where(conds: Iterable[Cond], name: str, others: Mapping[str, int] | None = None) -> SizeSet:
    """The sizes of `name` that meet the conditions, with the `others` filled in.

    A condition that still has another symbol in it is ignored.
    """
    sizes = {other: size for other, size in (others or {}).items() if other != name}
    whole = all_of(*(part for cond in conds for part in _about(name, substitute(cond, sizes))))
    return _solved(whole, name)


def _about(name: str, cond: Cond) -> list[Cond]:
    if not isinstance(cond, Condition):
        return [cond]
    return [part for part in parts_of("and", cond) if part.symbols == {name}]


@memoized
def _solved(cond: Cond, name: str) -> SizeSet:
    return SizeSet(cond, name)


def _limits(run: PeriodicRange, horizon: int = SIZE_LIMIT) -> tuple[bool, bool]:
    """Whether the run starts later, and whether it ends earlier, than its pattern would below `horizon`."""
    endless = PeriodicRange(0, horizon - 1, run.pattern)
    return next(endless.ascending()) < run.first, next(endless.descending()) > run.last


def _condition(run: PeriodicRange, size: Dim) -> Cond:
    if run.first == run.last:
        return eq(size, run.first)
    starts, ends = _limits(run)
    return all_of(
        _remainders(run.pattern, size), not starts or size >= run.first, not ends or size <= run.last
    )


def _remainders(pattern: tuple[bool, ...], size: Dim) -> Cond:
    remainder = size % len(pattern)
    if len(pattern) > 2 and pattern.count(False) == 1:
        return ne(remainder, pattern.index(False))
    blocks = [list(group) for allowed, group in groupby(range(len(pattern)), pattern.__getitem__) if allowed]
    return any_of(
        *(
            eq(remainder, block[0])
            if len(block) == 1
            else all_of(remainder >= block[0], remainder <= block[-1])
            for block in blocks
        )
    )


def _describe(run: PeriodicRange, name: str, horizon: int) -> str:
    if run.first == run.last:
        return str(run.first)
    starts, ends = _limits(run, horizon)
    period = len(run.pattern)
    if period == 1:
        return f"{run.first} to {run.last}" if ends else f"{run.first} or more" if starts else "any size"
    extent = (f" from {run.first}" if starts else "") + (f" up to {run.last}" if ends else "")
    if run.pattern[0] and sum(run.pattern) == 1:
        return f"multiples of {period}{extent}"
    return f"sizes{extent} with {_remainders(run.pattern, symbol(name))}"
