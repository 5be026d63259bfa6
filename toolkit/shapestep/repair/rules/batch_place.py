"""Where a batch that was exported at 1 goes in a reshape.

An axis of size 1 can be moved for free, so exporters drop it, and turn a transpose of it into a reshape.
Any place gives the same rows, provided that no later node works along it and the elements are moved to
match. So the places are tried in the order of how natural they are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shapestep.dims import Dim, Shape, format_shape, product, symbol, symbols_of
from shapestep.ir import Value
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.writer import SizeWriter

_ALONE, _MOVED_ALONE, _LEADING, _INSIDE, _MOVED_LEADING, _MOVED_TRAILING, _MOVED_LAST = range(7)


class BatchMove(NamedTuple):
    """How many elements lie outside and inside the batch, before and after a reshape."""

    batch: Dim
    before: tuple[Dim, Dim]
    after: tuple[Dim, Dim]

    def written(self, writer: SizeWriter, value: Value, source: Shape, result: Shape) -> Value:
        """By way of the front: `[outer, batch, inner]` is `[batch, outer, inner]` transposed."""
        (outer, inner), shape = self.before, source
        if outer != 1:
            value = writer.emit.transpose(
                writer.reshaped(value, shape, (outer, self.batch, inner)), (1, 0, 2)
            )
            shape = (self.batch, outer, inner)
        outer, inner = self.after
        if outer != 1:
            value = writer.emit.transpose(
                writer.reshaped(value, shape, (self.batch, outer, inner)), (1, 0, 2)
            )
            shape = (outer, self.batch, inner)
        return value if shape == result else writer.reshaped(value, shape, result)


def place_batch(
    at: RepairContext, source: list[Axis], result: list[Axis], hint: Sequence[Dim] | None
) -> tuple[list[Axis], BatchMove | None]:
    """The result with the batch in it. `hint` is the result's shape as the node itself has it."""
    name = at.batch or ""
    before = _outside_and_inside(source, name)
    offset, was_at = at.number(before[0]), next(place for place, axis in enumerate(source) if axis.has(name))

    def rank(option: tuple[int, int, Axis]) -> tuple[object, ...]:
        kind, place, _ = option
        is_hinted = (
            hint is not None and name in symbols_of(hint[place]) and kind in (_ALONE, _LEADING, _INSIDE)
        )
        # An axis that a node merely inserts or drops says nothing of a batch that shares its own axis.
        is_hinted &= kind == _ALONE or (len(at.node.reads) > 1 and not at.is_constant(1))
        return not is_hinted, kind, place != was_at or kind != _ALONE, place

    readings = []
    for _, place, axis in sorted(_places(at, result, offset), key=rank):
        axes = [*result[:place], axis, *result[place + 1 :]]
        text = ", ".join(" x ".join(map(str, each.factors)) or "1" for each in axes)
        readings.append(Reading(text, sizes_of(axes), True, axes))
    if not readings:
        at.refuse(f"its result {format_shape(sizes_of(result))} has no axis for the batch", *source)
    # Only the batch's own axis can be at fault, so the other sizes stay out of the choice.
    readings = [reading._replace(sizes=(symbol(name),)) for reading in readings]
    placed: list[Axis] = at.choose("batch", "where the batch goes", readings, is_guess=False).detail
    after = _outside_and_inside(placed, name)
    return placed, None if at.number(after[0]) == offset else BatchMove(symbol(name), before, after)


def _places(at: RepairContext, result: list[Axis], offset: int) -> Iterator[tuple[int, int, Axis]]:
    """Each place for the batch: how natural it is, the axis, and what that axis becomes."""
    batch, low = symbol(at.batch or ""), 1
    total = at.number(product(sizes_of(result)))

    def holding(axis: Axis, outer: Sequence[Dim], inner: Sequence[Dim]) -> Axis:
        return Axis.of(*outer, batch, *inner, choices=axis.choices)

    for place, axis in enumerate(result):
        high = low * at.number(axis.size)
        if not axis.factors:
            kind = _ALONE if low == offset else _MOVED_ALONE if low < total else _MOVED_LAST
            yield kind, place, holding(axis, (), ())
        else:
            yield _LEADING if low == offset else _MOVED_LEADING, place, holding(axis, (), axis.factors)
            if high > low:
                yield _INSIDE if high == offset else _MOVED_TRAILING, place, holding(axis, axis.factors, ())
            if low < offset < high and (parts := _cut(at, axis.factors, offset // low)) and not offset % low:
                yield _INSIDE, place, holding(axis, *parts)
        low = high


def _cut(at: RepairContext, factors: tuple[Dim, ...], count: int) -> tuple[Shape, Shape] | None:
    """The factors in two runs, the first of which had this many elements."""
    for place, factor in enumerate(factors):
        if count == 1:
            return factors[:place], factors[place:]
        if count % at.number(factor):
            is_even = isinstance(factor, int) and factor % count == 0
            return ((*factors[:place], count), (factor // count, *factors[place + 1 :])) if is_even else None
        count //= at.number(factor)
    return None


def _outside_and_inside(axes: Sequence[Axis], name: str) -> tuple[Dim, Dim]:
    outer, inner = Axis.of(*(factor for axis in axes for factor in axis.factors)).around(name)
    return product(outer), product(inner)
