"""Constant indices into dynamic axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, product, symbol, symbols_of
from shapestep.ir import Value
from shapestep.ops.creation import Range
from shapestep.ops.indexing import Gather, GatherND, ScatterND
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.cuts import index_readings, require_no_unrolled_loop
from shapestep.repair.rules.operands import fit_operand
from shapestep.repair.rules.ramps import Ramp
from shapestep.repair.writer import SizeWriter
from shapestep_kernels.arrays import Array

_RULE = "gather_indices"
_WIDEST_MARGIN = 2


def read_gather(op: Gather, at: RepairContext) -> None:
    place = op.axis(at.operands)
    axis = at.axes(op.table)[place]
    if not axis.is_dynamic:
        return
    if len(axis.factors) > 1 or axis.has(at.batch):
        _read_flat_indices(op, at, axis)
    elif (indices := at.constant(op.indices)) is None or not indices.size:
        return
    elif indices.size == 1:
        require_no_unrolled_loop(at, axis, 1)
        _read_index(op, at, place, axis, indices.item())
    elif indices.max() >= 0:
        _read_run(op, at, axis, indices)


def _read_index(op: Gather, at: RepairContext, place: int, axis: Axis, index: int) -> None:
    if index <= 0:
        return
    readings = [Reading(str(each), (each,), is_likely) for each, is_likely in index_readings(at, axis, index)]
    subject = f"the index {index} on axis {place}, whose size {axis.size} was {at.number(axis.size)},"
    [chosen] = at.choose("index", subject, readings, axis).sizes
    if chosen != index:
        gap = chosen - axis.size
        at.set_sizes(op.indices, [gap if op.wraps and isinstance(gap, int) else chosen])
        at.explain(_RULE, f"the index {index} is {chosen}", is_assumed=True)


def _read_run(op: Gather, at: RepairContext, axis: Axis, indices: Array) -> None:
    """Evenly spaced indices, such as those of frames, go on for as long as they fit the axis."""
    count = at.number(axis.size)
    # Of the places of a window and the offsets within it, the places reach further.
    along = max(range(indices.ndim), key=lambda place: int(np.ptp(indices, place).max()))
    steps, first = np.diff(indices, axis=along), indices.take([0], along)
    step = int(steps.flat[0])
    is_reversal = step == -1 and indices.size == count == first.item() + 1 if first.size == 1 else False
    if (steps != step).any() or not (is_reversal or 0 < count - indices.max() <= step):
        if 2 * indices.max() >= count:
            at.refuse(f"its indices were computed for {axis.size} == {count}, and follow no rule", axis)
        return
    length = axis.size if is_reversal else at.simplify((axis.size - int(first.max()) - 1) // step + 1)
    fixed = Reading("always these", (indices.shape[along],), indices.size <= 3)
    subject = f"its {indices.size} indices in steps of {step}"
    if at.choose("indices", subject, [Reading(f"{length} of them", (length,)), fixed], axis) is fixed:
        return
    axes = at.axes(op.indices)
    axes[along] = Axis.of(length, choices=axis.choices)
    slopes = {along: (length, np.array(step))}
    ramp = Ramp(first - count, slopes, axis.size) if is_reversal else Ramp(first, slopes)
    at.set_operand(op.indices, axes, lambda writer: ramp.written(writer, indices.dtype))
    at.explain(_RULE, f"its indices go on in steps of {step} to the end of {axis.size}", is_assumed=True)


def _read_flat_indices(op: Gather, at: RepairContext, axis: Axis) -> None:
    """`mask[rows, columns]` is exported as a lookup of `rows * length + columns` in the flattened mask."""
    value = op.node.input(op.indices)
    flat = at.export.array(value)
    if flat is None and axis.has(at.batch) and axis.factors[0] == symbol(at.batch or ""):
        _count_rows(at, op.indices, [product(axis.factors[1:])])
    is_traced = symbols_of(axis.size) <= symbols_of(product(sizes_of(at.axes(op.indices))))
    if flat is None or is_traced or not flat.size:
        return
    if len(axis.factors) == 1:
        at.refuse("it picks rows of the batch by constant indices", axis)
    numbers = [at.number(factor) for factor in axis.factors]
    coordinates = np.stack(np.unravel_index(flat % at.number(axis.size), numbers), -1)
    axes, ramp = _running_over(
        at, coordinates, [Axis.of(each, choices=axis.choices) for each in axis.factors]
    )
    strides = [product(axis.factors[place + 1 :]) for place in range(len(numbers))]

    def build(writer: SizeWriter) -> Value:
        emit = writer.emit
        offsets = emit.elementwise("Mul", ramp.written(writer, emit.index_type), writer.vector(strides))
        total = emit.reduce("ReduceSum", offsets, [flat.ndim])
        return emit.cast(emit.squeeze(total, [flat.ndim]), flat.dtype)

    at.set_operand(op.indices, axes, build)


def _count_rows(at: RepairContext, index: int, steps: Sequence[Dim]) -> None:
    """In `x[arange(batch), found]` at a batch of 1, the range is a 0 that leaves no trace. Add it again.

    `steps` is what each row of the batch adds, along the indices' last axis.
    """
    value, axes, batch = at.node.input(index), at.axes(index), symbol(at.batch or "")
    if value in at.state.constants or batch not in sizes_of(axes):
        return
    graph, steps_of = at.export.module.graph, at.export.inference.trace.step_of
    ranges = (node.output() for node in graph.ancestors([value]) if isinstance(steps_of[node].op, Range))
    if any(axis.has(at.batch) for each in ranges for axis in at.state.axes(each)):
        return
    later_axes, dtype = len(axes) - 1 - sizes_of(axes).index(batch), at.operands.dtype(index)
    earlier = at.edit.operands.get(index, lambda writer: value)

    def build(writer: SizeWriter) -> Value:
        emit = writer.emit
        rows = writer.positions(batch, later_axes, emit.index_type)
        return emit.elementwise(
            "Add", earlier(writer), emit.cast(emit.elementwise("Mul", rows, writer.vector(steps)), dtype)
        )

    at.set_operand(index, axes, build)
    at.explain(_RULE, "each row of its indices picks from its own row of the batch", is_assumed=True)


def read_coordinates(op: GatherND | ScatterND, at: RepairContext) -> None:
    """A table of coordinates that spells out whole axes, as indexing with `arange` or a slice leaves it."""
    coordinates, rank = at.constant(1), at.operands.rank(1) - 1
    depth = at.operands.shape(1)[-1]
    if not isinstance(depth, int) or op.attr("batch_dims", 0):
        return
    if isinstance(op, ScatterND) and coordinates is not None:
        fit_operand(at, 0, [*_written_axes(at, coordinates), *at.axes(2)[rank:]], broadcasts=False)
    table = at.axes(0)[:depth]
    if coordinates is not None and coordinates.size and any(axis.is_dynamic for axis in table):
        axes, ramp = _running_over(at, coordinates, table)
        if ramp.slopes:
            at.set_operand(1, [*axes, Axis.of(depth)], lambda writer: ramp.written(writer, coordinates.dtype))
    elif coordinates is None and isinstance(op, ScatterND) and at.is_constant(0) and at.operands.rank(0) == 1:
        if sizes := [
            each for each in at.state.volumes() if at.number(each) == table[0].size and each != table[0].size
        ]:
            at.refuse(f"it writes into {table[0].size} elements, which may stand for {sizes[0]}")
    elif coordinates is None and at.batch and symbol(at.batch) in sizes_of(table):
        _count_rows(at, 1, [int(axis.has(at.batch)) for axis in table])
    if isinstance(op, ScatterND):
        fit_operand(at, 2, [*at.axes(1)[:-1], *at.axes(0)[depth:]], broadcasts=False)


def _written_axes(at: RepairContext, coordinates: Array) -> list[Axis]:
    """For each coordinate, the dynamic axis of the updates that it runs along."""
    wanted = [Axis.of()] * coordinates.shape[-1]
    for along, axis in enumerate(at.axes(2)[: coordinates.ndim - 1]):
        for column, size in enumerate(sizes_of(at.axes(0))[: len(wanted)] if axis.is_dynamic else ()):
            if isinstance(size, int) and not wanted[column].is_dynamic:
                left_out = _left_out(coordinates[..., column], along, size)
                if left_out == 0 or (left_out and not axis.has(at.batch)):
                    wanted[column] = Axis.of(axis.size + left_out, choices=axis.choices) if left_out else axis
                    break
    return wanted


def _running_over(at: RepairContext, coordinates: Array, table: Sequence[Axis]) -> tuple[list[Axis], Ramp]:
    """The axes and the rule of coordinates in which each dynamic axis of a table is counted through."""
    axes = [Axis.of(size) for size in coordinates.shape[:-1]]
    slopes: dict[int, tuple[Dim, Array]] = {}
    base = coordinates
    for column, axis in enumerate(table):
        values, count = coordinates[..., column], at.number(axis.size)
        if not axis.is_dynamic:
            continue
        runs = {p: _left_out(values, p, count) for p in range(len(axes)) if p not in slopes}
        along = next((p for p, n in runs.items() if n == 0 or (n and not axis.has(at.batch))), None)
        if along is not None:
            axes[along] = Axis.of(axis.size - n, choices=axis.choices) if (n := runs[along]) else axis
            slopes[along] = axes[along].size, np.eye(len(table), dtype=int)[column]
            base = base.take([0], along)
        elif axis.has(at.batch) or 2 * values.max() >= count:
            at.refuse(f"its indices were computed for {axis.size} == {count}", axis)
    ramp = Ramp(base, slopes)
    if not np.array_equal(ramp.array(at.number), coordinates):
        at.refuse("its indices were computed for the exported size, and follow no rule", *table)
    at.explain(_RULE, "its indices run over " + " and ".join(str(size) for size, _ in slopes.values()))
    return axes, ramp


def _left_out(values: Array, along: int, count: int) -> int | None:
    """How many positions of an axis the values skip at its ends, if they count through all the rest."""
    length, first = values.shape[along], int(values.flat[0])
    margins = first, count - first - length
    if not all(0 <= margin <= _WIDEST_MARGIN for margin in margins) or length <= max(margins) + any(margins):
        return None
    return sum(margins) if (np.moveaxis(values, along, -1) == first + np.arange(length)).all() else None
