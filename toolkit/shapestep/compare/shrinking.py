"""The smallest sizes at which a failure still shows."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.finding import Finding, at_sizes
from shapestep.dims import Cond, choose_sizes, eq, sizes_where, symbol
from shapestep.progress import Progress

_TRIED_IN_TURN = 8
"""So many of a symbol's smallest sizes are each tried. Above them, the search bisects."""


def shrink_sizes(
    criterion: Criterion,
    case: Case,
    finding: Finding,
    names: Collection[str],
    progress: Progress,
    passed: Iterable[Mapping[str, int]] = (),
) -> Iterator[Failing]:
    """Ever smaller cases that fail alike. Only the named symbols change, never to sizes that passed."""
    conditions, seen = _conditions_met(case), list(passed)
    for done, name in enumerate(names):
        valid = sizes_where(conditions, name, {n: size for n, size in case.sizes.items() if n not in names})
        sound, tried = 0, 0
        while True:
            size = next(valid.ascending(sound + 1), None)
            if size is None or size >= case.sizes[name]:
                break
            if tried >= _TRIED_IN_TURN:
                size = next(valid.descending((size + case.sizes[name] - 1) // 2), size)
            tried += 1
            sizes = _sizes_with(name, size, case.sizes, names, conditions)
            if not sizes or sizes in seen:
                sound = size
                continue
            seen.append(sizes)
            progress(f"Trying {at_sizes(sizes)}", done, len(names))
            if again := criterion.recurrence(smaller := case.at(sizes), finding):
                case, finding = smaller, again
                yield Failing(case, finding)
            else:
                sound = size


def _conditions_met(case: Case) -> list[Cond]:
    """The requirements and the likely ties that hold now. Smaller sizes keep to them."""
    symbolic = case.inference.symbolic
    ties = [eq(symbol(name), formula) for name, formula in symbolic.ties.items()]
    return [condition for condition in (*symbolic.conditions, *ties) if not case.breaks(condition)]


def _sizes_with(
    name: str, size: int, now: Mapping[str, int], names: Collection[str], conditions: list[Cond]
) -> dict[str, int] | None:
    """Sizes with one made smaller, and the others following only as far as they must."""
    fixed = {**{n: old for n, old in now.items() if n not in names}, name: size}
    no_growth = [symbol(other) <= now[other] for other in names]
    return choose_sizes([*conditions, *no_growth], now, fixed=fixed, hints=now)
