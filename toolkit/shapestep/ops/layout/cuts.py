"""What a slice's start, end and step select from an axis of a given size."""

from typing import NamedTuple

from shapestep.dims import SIZE_LIMIT, Dim, ceil_div, maximum, minimum, ne, select
from shapestep.ops import Operands
from shapestep.ops.layout.sizes import proves

FAR = SIZE_LIMIT - 1
"""An index this far from 0 is past the end of any axis."""


class Cut(NamedTuple):
    """`length` indices, `step` apart from `start` on. None is what data decides.

    `start` counts from the front, and lies on the axis unless `length` is 0.
    """

    start: Dim | None
    length: Dim | None
    step: Dim | None = 1

    def __str__(self) -> str:
        start, length, step = ("?" if part is None else part for part in self)
        return f"{length} from index {start}" + ("" if step == 1 else f" in steps of {step}")


def cut_between(
    at: Operands, size: Dim, start: Dim | None, end: Dim | None, step: Dim | None, *, lowest_start: int = -1
) -> Cut:
    """Python's `[start:end:step]`. Going backwards, a start before the axis moves up to `lowest_start`."""
    if step is not None:
        at.require(ne(step, 0), "a step cannot be 0")
    if start is None or end is None or step is None:
        return Cut(None, None, step)
    if proves(at, step > 0):
        first, count = _forwards(at, size, start, end, step)
    elif proves(at, step < 0):
        first, count = _backwards(at, size, start, end, step, lowest_start)
    else:
        ways = zip(
            _forwards(at, size, start, end, step), _backwards(at, size, start, end, step, lowest_start)
        )
        first, count = (select(step > 0, *pair) for pair in ways)
    return Cut(first, count, step)


def from_front(at: Operands, index: Dim, size: Dim) -> Dim:
    """An index counted from the front. It may still lie off the axis."""
    if isinstance(index, int) and abs(index) >= FAR:
        return size if index > 0 else -1
    if proves(at, index >= 0):
        return index
    return index + size if proves(at, index < 0) else select(index < 0, index + size, index)


def _forwards(at: Operands, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim]:
    start, end = from_front(at, start, size), from_front(at, end, size)
    # Clamping the differences and not the ends gives min(n, 3) for [-3:], and not n - max(n - 3, 0).
    begins = (start,) if proves(at, start >= 0) else (start, 0)
    distance = minimum(*(stop - begin for stop in (end, size) for begin in begins))
    return maximum(*begins), maximum(ceil_div(distance, step), 0)


def _backwards(at: Operands, size: Dim, start: Dim, end: Dim, step: Dim, lowest: int) -> tuple[Dim, Dim]:
    first = minimum(maximum(from_front(at, start, size), lowest), size - 1)
    distance = minimum(first - from_front(at, end, size), first + 1)
    return first, maximum(ceil_div(distance, -step), 0)
