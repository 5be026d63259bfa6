"""Reshape targets. A reshape regroups the factors of its input's axes and keeps their order.

So the running products of the target say where each dynamic factor goes. Two things are left to choose:
which part of a factor that is cut in two is the dynamic one, and where a batch of 1 is.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from shapestep.dims import Dim, Expr, Shape, eq, format_shape, product, substitute, symbols_of
from shapestep.ir import Patch
from shapestep.ops import Broken, Unknown
from shapestep.ops.layout import Reshape, ReshapeTo
from shapestep.repair.axes import Axis, choices_in, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.batch_place import BatchMove, place_batch
from shapestep.repair.writer import SizeWriter

Grouping: TypeAlias = tuple[tuple[Dim, ...], ...]
"""The factors of each of some axes."""


class _Factor(NamedTuple):
    """A dynamic factor of the input, and the running products of the exported sizes on either side."""

    size: Expr
    low: int
    high: int


def read_reshape(op: Reshape, at: RepairContext) -> None:
    source, numbers = at.axes(0), at.export.shape(op.node.output())
    if numbers is None or 0 in numbers or not any(axis.is_dynamic for axis in source):
        return
    listed = op.target(at.operands) if isinstance(op, ReshapeTo) else ()
    if None in listed:
        return
    stated = [size for size in listed if size is not None] or list(numbers)
    factors = [factor for axis in source for factor in axis.factors]
    grouping = _regrouped(at, factors, numbers, stated)
    if grouping is None:
        return
    guesses = [choice for choice in choices_in(source) if choice.is_guess]
    result = [Axis.of(*each) for each in grouping]
    result = [
        a._replace(choices=frozenset(c for c in guesses if c.symbols & symbols_of(a.size))) for a in result
    ]
    is_baked = isinstance(op, ReshapeTo) and not any(at.batch in symbols_of(size) for size in stated)
    as_is, move = _shape_as_is(op, at), None
    if at.batch and any(axis.has(at.batch) for axis in source):
        hint = None if is_baked else stated if listed else as_is
        result, move = place_batch(at, source, result, hint)
    shape = tuple(map(at.simplify, sizes_of(result)))
    if move is None and as_is is not None and all(map(at.state.solver.equal, as_is, shape)):
        at.set_results(result)
        return
    cuts = sum(isinstance(f, Expr) and f not in factors for axis in result for f in axis.factors)
    at.set_results(
        result, replacement=lambda writer: _patch(op, writer, sizes_of(source), shape, move, cuts < 2)
    )
    reason = f"{list(numbers)} is {format_shape(shape)}" + (", with the batch moved there" if move else "")
    at.explain("reshape_target", reason)


def _shape_as_is(op: Reshape, at: RepairContext) -> Shape | None:
    """What the node gives unchanged, even if only at some sizes."""
    try:
        sizes = op.new_shape(at.operands)
    except (Broken, Unknown):
        return None
    return tuple(at.simplify(size) for size in sizes if size is not None)


def _patch(
    op: Reshape, writer: SizeWriter, source: Shape, result: Shape, move: BatchMove | None, infers: bool
) -> Patch:
    """A -1 beside several cut factors would let sizes through that only their product divides."""
    emit, value = writer.emit, op.node.input(0)
    if move is not None:
        return emit.patch(move.written(writer, value, source, result))
    if not isinstance(op, ReshapeTo):
        return emit.patch(writer.reshaped(value, source, result, infers=infers))
    edited = op.with_target(writer.vector(writer.target(source, result, infers=infers)), uses_shorthand=True)
    return Patch.replace(op.node, *emit.nodes, edited)


def _regrouped(
    at: RepairContext, factors: Sequence[Dim], numbers: tuple[int, ...], stated: Sequence[Dim]
) -> Grouping | None:
    """The factors of each target axis, a batch of 1 aside. None if a computed target says otherwise."""
    bounds = [1, *itertools.accumulate(map(at.number, factors), operator.mul)]
    ends = [1, *itertools.accumulate(numbers, operator.mul)]
    dynamic = [
        _Factor(size, *pair)
        for size, pair in zip(factors, itertools.pairwise(bounds))
        if isinstance(size, Expr) and size.name != (at.batch or "")
    ]
    grouping: list[tuple[Dim, ...]] = [(number,) for number in numbers]
    for low, high in itertools.pairwise(sorted({*bounds} & {*ends})):
        inside = [each for each in dynamic if low <= each.low < each.high <= high]
        axes = [axis for axis, number in enumerate(numbers) if number > 1 and low < ends[axis + 1] <= high]
        if not inside:
            continue
        cuts = [low, *(ends[axis + 1] for axis in axes)]
        readings = list(_readings(at, inside, cuts, [stated[axis] for axis in axes]))
        if not readings:
            return None
        subject = f"{[numbers[axis] for axis in axes]} in its target"
        reading = at.choose(str(axes[0]), subject, readings, *at.axes(0))
        total = product([each.size for each in inside]) * (
            high // low // math.prod(f.high // f.low for f in inside)
        )
        at.state.assume(eq(product(reading.sizes), total), choices_in(at.axes(0)))
        if len(readings) > 1 and not any(isinstance(stated[axis], Expr) for axis in axes):
            at.edit.assumptions.append(f"{format_shape((total,))} is cut into {reading.text}")
        for axis, each in zip(axes, reading.detail):
            grouping[axis] = each
    _place_units(at, [each for each in dynamic if each.low == each.high], ends, grouping)
    return tuple(grouping)


def _readings(
    at: RepairContext, inside: list[_Factor], cuts: list[int], stated: list[Dim]
) -> Iterator[Reading]:
    """The readings of a run of target axes that holds whole factors of the input."""
    numbers = [high // low for low, high in itertools.pairwise(cuts)]
    in_order = list(_in_order(inside, cuts))
    groupings = in_order
    if len(in_order) != 1:
        whole = list(_kept_whole(inside, numbers))
        exact = [each for each in whole if all((factor.size,) in each for factor in inside)]
        groupings = [*exact, *in_order] if in_order else whole or list(_one_takes_all(inside, numbers))
    computed = {
        place: substitute(size, {at.batch or "": 1})
        for place, size in enumerate(stated)
        if symbols_of(size) - {at.batch}
    }

    def agrees(size: Dim, given: Dim) -> bool:
        """A computed size may have a baked factor, as `2 * chunks` has for `batch * chunks`."""
        baked = {name: n for name, n in at.export.baked.items() if name not in symbols_of(given)}
        return at.state.solver.equal(substitute(size, baked), given)

    for grouping in groupings:
        sizes = tuple(at.simplify(product(each)) for each in grouping)
        if all(agrees(sizes[place], size) for place, size in computed.items()):
            # Whoever writes `view(-1, 160)` means frames of 160, and not a fixed number of frames.
            is_plausible = stated[0] != -1 or isinstance(sizes[0], Expr)
            yield Reading(format_shape(sizes), sizes, is_plausible, grouping)


def _in_order(inside: list[_Factor], cuts: list[int]) -> Iterator[Grouping]:
    """Each way to make one piece of every factor dynamic, if the cuts divide the factors evenly."""
    marks = sorted({*cuts, *(bound for each in inside for bound in (each.low, each.high))})
    if any(high % low for low, high in itertools.pairwise(marks)):
        return
    pieces = list(itertools.pairwise(marks))
    options = [[piece for piece in pieces if each.low <= piece[0] < each.high] for each in inside]
    for chosen in itertools.product(*options):
        sizes: dict[tuple[int, int], Dim] = {(low, high): high // low for low, high in pieces}
        for factor, (low, high) in zip(inside, chosen):
            sizes[low, high] = factor.size // (factor.high // factor.low // (high // low))
        yield tuple(
            tuple(size for (start, _), size in sizes.items() if low <= start < high)
            for low, high in itertools.pairwise(cuts)
        )


def _kept_whole(inside: list[_Factor], numbers: list[int]) -> Iterator[Grouping]:
    """Each way to put every factor into an axis that it divides, as in `x.view(seq, 4)` of `[4, seq]`."""
    for places in itertools.product(range(len(numbers)), repeat=len(inside)):
        held = [
            [each for each, place in zip(inside, places) if place == axis] for axis in range(len(numbers))
        ]
        rests = [divmod(n, math.prod(f.high // f.low for f in some)) for n, some in zip(numbers, held)]
        if not any(remainder for _, remainder in rests):
            yield tuple(
                (*(f.size for f in some), *[rest] * (rest > 1)) for some, (rest, _) in zip(held, rests)
            )


def _one_takes_all(inside: list[_Factor], numbers: list[int]) -> Iterator[Grouping]:
    count = product([each.size for each in inside]) * (
        math.prod(numbers) // math.prod(f.high // f.low for f in inside)
    )
    for axis, own in enumerate(numbers):
        size = count // (math.prod(numbers) // own)
        yield tuple((size if place == axis else number,) for place, number in enumerate(numbers))


def _place_units(
    at: RepairContext, units: list[_Factor], ends: list[int], grouping: list[tuple[Dim, ...]]
) -> None:
    """Factors that were 1, as in a feature map of one point, take the last unit axes at their place."""
    for low, group in itertools.groupby(units, lambda unit: unit.low):
        free = [axis for axis in range(len(grouping)) if ends[axis] == low == ends[axis + 1]]
        free = [axis for axis in free if axis or not at.batch]
        for unit in reversed(list(group)):
            if free:
                axis = free.pop() if len(free) > 1 else free[0]
                grouping[axis] = (unit.size, *grouping[axis])
            elif (1,) in grouping[bool(at.batch) :]:
                at.refuse(f"{unit.size} was 1, so it may be a transpose that became a reshape", *at.axes(0))
            elif low in ends and ends[-1] > 1:
                before = low > 1
                axis = ends.index(low) - 1 if before else ends.count(1) - 1
                grouping[axis] = (*grouping[axis], unit.size) if before else (unit.size, *grouping[axis])
            elif holders := [axis for axis in range(len(grouping)) if ends[axis] < low < ends[axis + 1]]:
                grouping[holders[0]] = (*grouping[holders[0]], unit.size)
            else:
                at.refuse(f"no axis of its result can hold {unit.size}", *at.axes(0))
