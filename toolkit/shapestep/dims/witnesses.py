"""A greedy search for a witness: sizes that meet some conditions. It is far cheaper than a failed proof."""

from collections.abc import Iterator, Mapping, Sequence

from shapestep.dims.nodes import SIZE_LIMIT, Condition
from shapestep.dims.rewriting import holds_at

_MAX_CHANGES = 6
_MAX_SYMBOLS = 6  # how many symbols of a broken condition are varied


def has_witness_near(sizes: Mapping[str, int], conds: Sequence[Condition]) -> bool:
    """Whether changing a few of `sizes`, one at a time, was found to make all conditions hold."""
    point, changed = dict(sizes), set[str]()
    broken = [cond for cond in conds if not holds_at(cond, point)]
    while broken and len(changed) < _MAX_CHANGES:
        best: tuple[str, int, list[Condition]] | None = None
        for name, size in _single_changes(broken[0], point, changed):
            trial = point | {name: size}
            left = [cond for cond in broken if name not in cond.symbols]
            left += [cond for cond in conds if name in cond.symbols and not holds_at(cond, trial)]
            if not left:
                return True
            if best is None or len(left) < len(best[2]):
                best = name, size, left
        if best is None:
            return False
        name, size, broken = best
        point[name] = size
        changed.add(name)
    return not broken


def _single_changes(cond: Condition, point: dict[str, int], frozen: set[str]) -> Iterator[tuple[str, int]]:
    """The changes of one size that make `cond` hold."""
    names = sorted(cond.symbols)[:_MAX_SYMBOLS]
    for name in names:
        if name not in frozen:
            size = point[name]
            tries = (1, 0, size + 1, size - 1, *(point[other] for other in names), 8 * size + 64)
            for other in dict.fromkeys(tries):
                if 0 <= other < SIZE_LIMIT and holds_at(cond, point | {name: other}):
                    yield name, other
