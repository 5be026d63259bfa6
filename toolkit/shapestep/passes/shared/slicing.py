"""Writing a slice with constant bounds that keep the same elements at every size."""

from collections.abc import Iterator, Sequence

from shapestep.dims import Dim, Shape
from shapestep.ops import ShapeContext
from shapestep.ops.layout import Cut
from shapestep.ops.layout.cuts import FAR, cut_between
from shapestep.rewriting import CannotRewrite, Facts

_FARTHEST_BOUND = 2**31 - 2


def constant_slices(shape: Shape, cuts: Sequence[Cut], at: ShapeContext, facts: Facts) -> dict[int, slice]:
    """For each cut axis, the Python slice that keeps the same at every size. Declines if none does."""
    parts = {}
    for axis, (size, cut) in enumerate(zip(shape, cuts)):
        if cut != Cut(0, size):
            part = next((each for each in _candidates(size, cut, facts) if _keeps(each, size, cut, at)), None)
            if part is None:
                raise CannotRewrite(f"no constant bounds keep {cut} of the {size} on axis {axis}")
            parts[axis] = part
    return parts


def _candidates(size: Dim, cut: Cut, facts: Facts) -> Iterator[slice]:
    start, length, step = cut
    if start is None or length is None or not isinstance(step, int) or step < 1:
        return
    for first in _bounds_for(start, size, facts):
        for end in (None, *_bounds_for(start + (length - 1) * step + 1, size, facts)):
            yield slice(first, end, step)


def _bounds_for(index: Dim, size: Dim, facts: Facts) -> list[int]:
    """The constants that might stand for an index: counted from the front or the back, and clamped."""
    if isinstance(index, int):
        return [index]
    limits = facts.solver.bounds(index - size)[0], facts.solver.bounds(index)[1]
    return [limit for limit in limits if limit is not None and abs(limit) <= _FARTHEST_BOUND]


def _keeps(part: slice, size: Dim, wanted: Cut, at: ShapeContext) -> bool:
    kept = cut_between(at, size, part.start, FAR if part.stop is None else part.stop, part.step)
    pairs = zip(kept, wanted)
    return all(one is not None and other is not None and at.solver.equal(one, other) for one, other in pairs)
