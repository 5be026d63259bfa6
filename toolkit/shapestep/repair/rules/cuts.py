"""The bounds of a Slice, the lengths of a Split and the amounts of a Pad, on dynamic axes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from shapestep.dims import Dim, Expr, ceil_div, evaluate, format_shape, product, symbols_of, total
from shapestep.ir import Patch
from shapestep.ops import Unknown
from shapestep.ops.indexing import Gather
from shapestep.ops.layout import Cut, Pad, Slice, Split
from shapestep.repair.axes import Axis
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.writer import SizeWriter, Span

_NEAR = 2
"""An index this close to one end of an axis is taken to count from there."""
_MOST_CHUNKS = 4
_LARGEST_MULTIPLE = 128
_USUAL_MULTIPLES = (8, 16, 32, 64)


def read_slice(op: Slice, at: RepairContext) -> None:
    source, cuts = at.axes(0), op.cuts(at.operands)
    if not any(axis.is_dynamic and cut != Cut(0, axis.size) for axis, cut in zip(source, cuts)):
        return
    axes, changed = [], []
    spans: dict[int, Span] = {}
    for place, (axis, (start, length, step)) in enumerate(zip(source, cuts)):
        if start is None or length is None or not isinstance(step, int):
            raise Unknown("the bounds")
        if at.state.solver.equal(length, axis.size) and not (step < 0 and axis.has(at.batch)):
            axes.append(axis)
            spans.update({} if step > 0 else {place: (-1, None, step)})
            continue
        if step < 0:
            at.refuse("it cuts an axis backwards between baked bounds", axis)
        stated = _settled(at, axis, start), _settled(at, axis, start + length * step, step)
        first, end = _bounds(at, place, axis, *stated) if axis.is_dynamic else stated
        axes.append(_part(at, axis, first, end, step))
        spans[place] = _span(axis, first, end, step)
        if (first, end) != stated:
            changed.append(f"{at.number(first)}:{at.number(end)} on axis {place} is {_text(first, end)}")
    kept = op.output_axes(at.operands)
    result = [Axis.of() if place is None else axes[place] for place in kept]
    if any(axis.is_dynamic for place, axis in enumerate(axes) if place not in kept):
        at.refuse("it drops an axis that is dynamic", *source)

    def patch(writer: SizeWriter) -> Patch:
        if any(step < 0 for _, _, step in spans.values()):
            writer.emit.lacks("a Slice that both reverses and cuts")
        value = writer.sliced(op.node.input(0), len(source), spans)
        if list(kept) != list(range(len(source))):
            value = writer.reshaped(value, None, tuple(axis.size for axis in result))
        return writer.emit.patch(value)

    at.set_results(result, replacement=patch if changed else None)
    for change in changed:
        at.explain("slice_bounds", change, is_assumed=bool(at.own_choices))


def _settled(at: RepairContext, axis: Axis, bound: Dim, slack: int = 1) -> Dim:
    """A bound without the clamping that matters only on a short axis: a number, or so far from the end."""
    if isinstance(bound, int) or not at.export.knows(bound):
        return bound
    far = [
        {name: size * factor + more for name, size in at.export.sizes.items()}
        for factor, more in ((4096, 0), (8191, 1))
    ]
    positions = [evaluate(bound, sizes) for sizes in far]
    gaps = [evaluate(axis.size, sizes) - position for sizes, position in zip(far, positions)]
    if positions[0] == positions[1] < at.number(axis.size) + slack:
        return min(positions[0], at.number(axis.size))
    if slack > 1 and all(-slack < gap <= 0 for gap in gaps):
        return axis.size
    return axis.size - gaps[0] if gaps[0] == gaps[1] <= at.number(axis.size) else at.simplify(bound)


def _bounds(at: RepairContext, place: int, axis: Axis, start: Dim, end: Dim) -> tuple[Dim, Dim]:
    size, count = axis.size, at.number(axis.size)
    if start == 0 and end == count:
        return 0, _idle_end(at, place, axis)
    if at.number(end - start) < 1:
        at.refuse("it keeps nothing at the exported size, so its bounds cannot be read", axis)
    if axis.has(at.batch):
        return _in_whole_rows(at, axis, start), _in_whole_rows(at, axis, end)
    require_no_unrolled_loop(at, axis, at.number(end - start))
    readings = []
    for (first, is_likely), (last, is_also) in itertools.product(
        index_readings(at, axis, start), index_readings(at, axis, end)
    ):
        # A run of a few elements near the end keeps its length.
        is_short = at.number(last - first) <= _NEAR < at.number(first)
        is_plausible = is_likely and is_also and (not is_short or isinstance(at.simplify(last - first), int))
        readings.append(Reading(_text(first, last), (first, last), is_plausible))
    if isinstance(start, int) and isinstance(end, int) and end - start > _NEAR:
        for length in at.formulas_of(end - start, like=size):
            readings.insert(0, Reading(_text(start, start + length), (start, start + length), start <= _NEAR))
            if start and start == (count - end + start) // 2:
                margin = (size - length) // 2
                readings.insert(0, Reading(_text(margin, margin + length), (margin, margin + length)))
        if start > _NEAR and start == (count - end + start) // 2:
            margin = (size - (end - start)) // 2
            readings.append(Reading(_text(margin, margin + end - start), (margin, margin + end - start)))
    if end == size and isinstance(kept := at.simplify(end - start), int) and kept > _NEAR:
        # As in `x[..., -y.shape[-1]:]`.
        lengths = at.formulas_of(kept, like=size)
        readings = [Reading(_text(size - each, size), (size - each, size)) for each in lengths] + readings
    subject = f"{at.number(start)}:{at.number(end)} on axis {place}, whose size {size} was {count},"
    first, last = at.choose(str(place), subject, readings, axis).sizes
    return first, last


def _idle_end(at: RepairContext, place: int, axis: Axis) -> Dim:
    """A slice that keeps all of its axis is there for other sizes, at which it crops to an earlier size."""
    size, count = axis.size, at.number(axis.size)
    shorter = [e for e in at.formulas_of(count, like=size) if e != size and _never_exceeds(at, e, size)]
    readings = [Reading(_text(0, each), (each,)) for each in shorter[:1]]
    readings += [Reading(_text(0, each), (each,), False) for each in (*shorter[1:], size)]
    return at.choose(str(place), f"0:{count} on axis {place}, whose size is {size},", readings, axis).sizes[0]


def _never_exceeds(at: RepairContext, size: Dim, limit: Dim) -> bool:
    """Judged at sizes from the exported ones on, since a reading needs no proof."""
    trials = ({name: each + more for name, each in at.export.sizes.items()} for more in range(1, 65))
    return all(evaluate(size, sizes) <= evaluate(limit, sizes) for sizes in trials)


def index_readings(at: RepairContext, axis: Axis, index: Dim) -> list[tuple[Dim, bool]]:
    """What a position on a dynamic axis may stand for, and whether each is plausible."""
    size, count = axis.size, at.number(axis.size)
    if not isinstance(index, int) or index == 0:
        return [(index, True)]
    if index == count:
        return [(size, True)]
    gap = count - index
    # Batches that were joined are taken apart again between them.
    rows = axis.factors[-1]
    is_joined = len(axis.factors) == 2 and isinstance(axis.factors[0], int) and isinstance(rows, Expr)
    if is_joined and all(map(at.export.is_batch, symbols_of(rows))) and index % at.number(rows) == 0:
        return [(rows * (index // at.number(rows)), True)]
    found: list[tuple[Dim, bool]] = [(formula, index > _NEAR) for formula in at.formulas_of(index)]
    is_known = any(is_plausible for _, is_plausible in found)
    # Exporters keep an index that is written as negative, so one that is not seldom counts from the end.
    found.append((size - gap, (gap < index or gap == 1) and not is_known))
    for parts in (2, 3, 4):
        if index * parts % count == 0:
            found.append((size * (index * parts // count) // parts, index > (1 if parts == 2 else 4)))
    is_most = gap < index and any(each.symbols <= symbols_of(size) for each in at.formulas_of(index))
    return [*found, (index, index <= max(_NEAR, gap) or (gap > _NEAR and not is_most))]


def require_no_unrolled_loop(at: RepairContext, axis: Axis, length: int) -> None:
    """Many nodes that each take a small part of one axis are a loop over it, which cannot be rolled up."""
    node, count = at.node, at.number(axis.size)
    readers = at.export.module.graph.consumers[node.input(0)]
    shape = at.export.shape(node.output())
    alike = sum(reader.op == node.op and at.export.shape(reader.output()) == shape for reader in readers)
    are_frames = alike > 2 and length > 1 and alike * length > count >= 2 * length  # Chunks do not overlap.
    is_loop = alike > _MOST_CHUNKS or are_frames or (length == 1 and alike >= count > 1)
    if is_loop and alike * length >= count - 1:
        at.refuse(f"it is one of {alike} steps of a loop over {axis.size} that was unrolled", axis)


def _in_whole_rows(at: RepairContext, axis: Axis, bound: Dim) -> Dim:
    """On an axis that holds the batch, a cut must fall between whole batches."""
    outer, _ = axis.around(at.batch or "")
    inner = product(axis.factors[len(outer) :])
    if isinstance(bound, int) and bound % at.number(inner) == 0 and isinstance(product(outer), int):
        return inner * (bound // at.number(inner))
    if isinstance(bound, int) or not at.state.solver.equal(bound % inner, 0):
        at.refuse("it would cut into the rows of a batch", axis)
    return bound


def _part(at: RepairContext, axis: Axis, start: Dim, end: Dim, step: int = 1) -> Axis:
    length = at.simplify(ceil_div(end - start, step))
    if length == axis.size:
        return axis
    if at.export.knows(length):
        at.state.assume(start >= 0)
        at.state.assume(end <= axis.size)
    if axis.has(at.batch):
        inner = axis.factors[len(axis.around(at.batch or "")[0]) :]
        if step != 1:
            at.refuse("it would cut into the rows of a batch", axis)
        return Axis.of(at.number(length) // at.number(product(inner)), *inner, choices=axis.choices)
    return Axis(length, at.state.factors_of(length), axis.choices)


def _span(axis: Axis, start: Dim, end: Dim, step: int = 1) -> Span:
    """Bounds at a fixed distance from the end are negative numbers."""

    def plain(bound: Dim) -> Dim:
        return (
            gap
            if isinstance(bound, Expr) and isinstance(gap := bound - axis.size, int) and gap < 0
            else bound
        )

    return plain(start), None if end == axis.size else plain(end), step


def _text(start: Dim, end: Dim) -> str:
    return f"{start}:{end}"


def read_split(op: Split, at: RepairContext) -> None:
    place, source = op.axis(at.operands), at.axes(op.source)
    axis, listed = source[place], op.listed_lengths(at.operands)
    numbers = [shape[place] for value in op.node.results if (shape := at.export.shape(value))]
    is_baked = bool(listed) and all(isinstance(length, int) for length in listed)
    if not axis.is_dynamic or len(numbers) < len(op.node.outputs) or not (is_baked or axis.has(at.batch)):
        return
    if axis.has(at.batch):
        lengths: Sequence[Dim] = [_in_whole_rows(at, axis, number) for number in numbers]
    elif len(set(numbers[:-1])) == 1 and (len(numbers) > _MOST_CHUNKS or set(numbers) == {1}):
        at.refuse(f"it makes the {len(numbers)} steps of a loop over {axis.size} that was unrolled", axis)
    else:
        subject = f"the parts {numbers} of axis {place}, whose size is {axis.size}"
        lengths = at.choose(str(place), subject, list(_partitions(at, axis, numbers)), axis).sizes
    starts = [0, *itertools.accumulate(lengths[:-1])]
    bounds = list(zip(starts, [*starts[1:], axis.size]))

    def patch(writer: SizeWriter) -> Patch:
        spans: list[Mapping[int, Span]] = [{place: _span(axis, *each)} for each in bounds]
        return writer.emit.patch(
            *(writer.sliced(op.node.input(op.source), len(source), each) for each in spans)
        )

    parts = ([*source[:place], _part(at, axis, *each), *source[place + 1 :]] for each in bounds)
    at.set_results(*parts, replacement=patch if is_baked else None)
    reason = f"the parts {numbers} are {format_shape(tuple(lengths))}"
    at.explain("split_lengths", reason, is_assumed=True)


def _partitions(at: RepairContext, axis: Axis, numbers: list[int]) -> Iterator[Reading]:
    def reading(lengths: Sequence[Dim], *, is_plausible: bool) -> Reading:
        return Reading(format_shape(tuple(lengths)), tuple(lengths), is_plausible)

    options: list[list[Dim]] = [[*at.formulas_of(number), number] for number in numbers]
    whole = [
        each
        for each in itertools.islice(itertools.product(*options), 256)
        if at.state.solver.equal(total(each), axis.size)
    ]
    yield from (reading(each, is_plausible=True) for each in whole)
    if is_even := len(set(numbers)) == 1:
        share = ceil_div(axis.size, len(numbers))
        yield reading(
            [*[share] * (len(numbers) - 1), axis.size - share * (len(numbers) - 1)], is_plausible=not whole
        )
    for place, number in enumerate(numbers):
        lengths = [*numbers[:place], axis.size - (sum(numbers) - number), *numbers[place + 1 :]]
        yield reading(
            lengths, is_plausible=not whole and not is_even and (number > _NEAR or number == max(numbers))
        )


def read_padding(op: Pad, at: RepairContext) -> None:
    source, amounts = at.axes(0), op.amounts(at.operands)
    if not at.operands.has(1) or at.operands.has(3):
        return
    pairs: list[tuple[Dim, Dim]] = []
    for place, (axis, (before, after)) in enumerate(zip(source, amounts)):
        if before is None or after is None:
            return
        if isinstance(before, int) and isinstance(after, int) and axis.is_dynamic and not axis.has(at.batch):
            subject = f"the padding {before}, {after} of axis {place}, whose size is {axis.size},"
            is_idle = all(pair == (0, 0) for pair in amounts)
            before, after = at.choose(
                str(place), subject, list(_paddings(at, axis, before, after, is_idle)), axis
            ).sizes
        pairs.append((before, after))
    if pairs == amounts:
        return
    result = [
        axis if pair == (0, 0) else Axis.of(at.simplify(axis.size + pair[0] + pair[1]), choices=axis.choices)
        for axis, pair in zip(source, pairs)
    ]
    at.edit.operands[1] = lambda writer: writer.emit.paddings(pairs, writer.vector)
    at.set_results(result)
    for place, (pair, old) in enumerate(zip(pairs, amounts)):
        if pair != old:
            reason = f"the padding {old[0]}, {old[1]} of axis {place} is {pair[0]}, {pair[1]}"
            at.explain("pad_amounts", reason, is_assumed=True)


def _is_on_an_input(at: RepairContext) -> bool:
    """An unfold, which gathers from the result, always has a Pad, and so does not count."""
    graph, steps = at.export.module.graph, at.export.inference.trace.step_of
    readers = graph.consumers.get(at.node.output(), ())
    return at.node.input(0) in graph.inputs and not any(
        isinstance(steps[each].op, Gather) for each in readers
    )


def _paddings(at: RepairContext, axis: Axis, before: int, after: int, is_idle: bool) -> Iterator[Reading]:
    """`is_idle` says that the node pads nothing, so that it can only be there for other sizes."""

    def reading(first: Dim, second: Dim, aim: str, *, is_plausible: bool) -> Reading:
        return Reading(f"{first}, {second}{aim}", (first, second), is_plausible)

    size, added = axis.size, before + after
    padded = at.number(size) + added
    others = [each for each in at.formulas_of(padded, like=size) if each != size]
    # A node that pads nothing, on an axis that falls short of an earlier one at other sizes, makes that up.
    aim = next((each for each in others if is_idle and _never_exceeds(at, size, each)), None)
    yield reading(before, after, "", is_plausible=aim is None)
    if min(before, after) < 0 or not (added or is_idle):
        return
    for other in others:
        gap = at.simplify(other - size)
        if before == added // 2:
            yield reading(gap // 2, gap - gap // 2, f" (up to {other})", is_plausible=other == aim)
        if before == 0:
            yield reading(0, gap, f" (up to {other})", is_plausible=other == aim)
    # An input is padded by nothing only if its size happened to be the multiple that the network needs.
    pads_an_input = is_idle and aim is None and _is_on_an_input(at)
    if before == 0:
        multiples = [each for each in range(max(after + 1, 2), _LARGEST_MULTIPLE + 1) if padded % each == 0]
        for multiple in multiples:
            is_round = after > _NEAR and multiple == next((m for m in multiples if m % 8 == 0), None)
            is_round |= pads_an_input and multiple in _USUAL_MULTIPLES
            text = f" (up to a multiple of {multiple})"
            found = reading(0, ceil_div(size, multiple) * multiple - size, text, is_plausible=is_round)
            # If nothing was padded, the exporter may have dropped the crop that undoes it.
            yield found._replace(needs_evidence=is_idle)
        if after:
            yield reading(
                0,
                padded - size,
                f" (up to {padded})",
                is_plausible=after > 8 and padded % 8 * (padded % 10) == 0,
            )
