"""Operands that have the exported size on an axis where the node's other operands are dynamic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Expr, format_shape, product, symbol
from shapestep.ir import Value
from shapestep.ops import Op
from shapestep.ops.control import Loop, Nesting
from shapestep.ops.elementwise import Elementwise
from shapestep.ops.layout import Concat, Stack
from shapestep.ops.linear import Dense, MatMul
from shapestep.ops.recurrent.layer import Recurrent
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.folded import resized_constant
from shapestep.repair.writer import Build, SizeWriter
from shapestep_kernels.arrays import Array


def fit_broadcast_operands(op: Elementwise, at: RepairContext) -> None:
    if len(op.operands) > 1:
        _fit_together(at, op.operands, broadcasts=True)


def fit_joined_parts(op: Concat | Stack, at: RepairContext) -> None:
    parts = range(len(op.node.inputs))
    joined = [op.axis(at.operands) - at.operands.rank(0)] if isinstance(op, Concat) else []
    _fit_together(at, parts, broadcasts=False, but=joined)


def fit_matrix_batches(op: MatMul, at: RepairContext) -> None:
    _fit_together(at, op.sides, broadcasts=True, but=(-1, -2))


def fit_bias(op: Dense, at: RepairContext) -> None:
    """An exporter may fold a table into the bias of the layer before it."""
    if at.operands.has(op.BIAS) and at.operands.rank(op.BIAS) == at.operands.rank(0) == 2:
        fit_operand(at, op.BIAS, [at.axes(0)[0], Axis.of()], broadcasts=True)


def _fit_together(
    at: RepairContext, indices: Sequence[int], *, broadcasts: bool, but: Sequence[int] = ()
) -> None:
    operands = {index: at.axes(index) for index in indices}
    shapes = {sizes_of(axes) for axes in operands.values() if axes}
    if len(shapes) == 1 and not any(at.is_constant(index) for index, axes in operands.items() if axes):
        return
    wanted = []
    for place in range(-max(map(len, operands.values())), 0):
        long = {
            i: axes[place] for i, axes in operands.items() if len(axes) >= -place and axes[place].size != 1
        }
        dynamic = [axis for axis in long.values() if axis.is_dynamic]
        if place in but or not long:
            wanted.append(Axis.of())
        elif dynamic:
            wanted.append(max(dynamic, key=lambda axis: axis.has(at.batch)))
        else:
            wanted.append(
                _unmet(at, place, next(iter(long.values()))) if all(map(at.is_constant, long)) else Axis.of()
            )
    if any(axis.is_dynamic for axis in wanted):
        for index in indices:
            fit_operand(at, index, wanted, broadcasts=broadcasts)


def _unmet(at: RepairContext, place: int, axis: Axis) -> Axis:
    """An axis that only a constant brings in, as a causal mask does when it meets a padding mask."""
    number = at.number(axis.size)
    readings = [Reading(str(each), (each,)) for each in at.formulas_of(number)]
    subject = f"the {number} that its constant has on axis {place}"
    counts = any(_counts_along(at.constant(index), place) for index in range(len(at.node.inputs)))
    readings.append(Reading(f"always {number}", (number,), not (counts and readings)))
    [size] = at.choose(str(place), subject, readings).sizes
    return Axis(size, at.state.factors_of(size))


def _counts_along(array: Array | None, place: int) -> bool:
    """Whether integers go up by one along an axis. Those are positions, and not weights."""
    if array is None or array.dtype.kind not in "iu" or array.ndim < -place or array.shape[place] < 2:
        return False
    return bool((np.diff(array, axis=place) == 1).all())


def fit_operand(at: RepairContext, index: int, wanted: Sequence[Axis], *, broadcasts: bool) -> None:
    """Give an operand the dynamic ones of these axes, aligned at the last, where it has their exported size.

    Any operand can be repeated over a batch of 1. For other sizes it must be a constant.
    """
    value, own = at.node.input(index), at.axes(index)
    lacks_batch = not any(axis.has(at.batch) for axis in own)
    result, rows = list(own), None
    for place in range(-min(len(own), len(wanted)), 0):
        has, axis = own[place], wanted[place]
        if not axis.is_dynamic or not at.export.knows(axis.size) or (broadcasts and has.size == 1):
            continue
        if has.size == axis.size or at.number(has.size) != at.number(axis.size):
            continue
        if at.batch and axis.has(at.batch):
            if not lacks_batch:
                continue
            outer, inner = axis.around(at.batch)
            rows, axis = (place + len(own), axis), Axis.of(*outer, *inner, choices=axis.choices)
        if axis.is_dynamic and not has.is_dynamic and at.is_constant(index):
            result[place] = axis
    build: Build | None = None
    if result != own:
        build, result = resized_constant(at, value, result, broadcasts=broadcasts and rows is None)
    if rows is not None and at.state.solver.equal(
        result[rows[0]].size * symbol(at.batch or ""), rows[1].size
    ):
        build = _over_batch(at, build or (lambda writer: value), sizes_of(result), *rows)
        result[rows[0]] = rows[1]
        at.explain("folded_tensor", f"{value.name!r} is repeated for each row of the batch")
    if build is not None:
        key, made = (value, tuple(axis.factors for axis in result), broadcasts), build
        at.set_operand(index, result, lambda writer: writer.once(key, lambda: made(writer)))


def _over_batch(at: RepairContext, source: Build, shape: tuple[Dim, ...], place: int, axis: Axis) -> Build:
    batch = symbol(at.batch or "")
    outer, inner = map(product, axis.around(at.batch or ""))

    def build(writer: SizeWriter) -> Value:
        value = source(writer)
        if outer == inner == 1:
            return writer.emit.repeat(
                value, writer.vector([batch if each == place else 1 for each in range(len(shape))])
            )
        apart = product([*shape[:place], outer]), 1, product([inner, *shape[place + 1 :]])
        value = writer.emit.repeat(writer.reshaped(value, None, apart), writer.vector([1, batch, 1]))
        return writer.reshaped(value, None, (*shape[:place], axis.size, *shape[place + 1 :]))

    return build


def fit_states(op: Recurrent, at: RepairContext) -> None:
    if op.batch_axis is None:
        return
    source = at.axes(0)
    for index in filter(at.operands.has, op.initial_states()):
        wanted = [source[place] if place == op.batch_axis else Axis.of() for place in range(len(source))]
        fit_operand(at, index, wanted, broadcasts=False)
    listed, steps, batch = op.lengths_input, source[1 - op.batch_axis].size, source[op.batch_axis]
    lengths = None if listed is None else at.constant(listed)
    if listed is None or lengths is None or not (batch.is_dynamic or isinstance(steps, Expr)):
        return
    if (lengths != at.number(steps)).any():
        at.refuse(f"its sequences have the constant lengths {lengths.tolist()}")

    def build(writer: SizeWriter) -> Value:
        one = writer.emit.cast(writer.vector([steps]), lengths.dtype)
        return writer.emit.repeat(one, writer.vector([batch.size]))

    at.set_operand(listed, [batch], build)
    at.explain("folded_tensor", f"each sequence has all {steps} steps")


def fit_carried_values(op: Nesting, at: RepairContext) -> None:
    """A loop's trip count and its zero states. What its body has baked in is not repaired."""
    for node in (node for graph in op.graphs() for node in graph.all_nodes()):
        for value in node.reads:
            weights = value.constant
            if weights and weights.size == 1 and weights.dtype.kind in "iu" and weights.array.item() > 2:
                for size in at.formulas_of(weights.array.item()):
                    at.refuse(
                        f"{node.label} in its body has {weights.array.item()}, which may stand for {size}"
                    )
    for index in range(len(op.node.inputs)) if isinstance(op, Loop) else ():
        array = at.constant(index)
        if array is None:
            continue
        if array.size == 1 and array.dtype.kind in "iu":
            number = array.item()
            readings = [Reading(str(each), (each,)) for each in at.formulas_of(number) if number > 1]
            readings.append(Reading(f"always {number}", (number,), not readings))
            if (count := at.choose(str(index), f"its count {number}", readings).sizes[0]) != number:
                at.set_sizes(index, [count])
                at.explain("size_operand", f"the count {number} is {count}", is_assumed=True)
        elif array.size > 1 and not np.any(array):
            _fit_by_size(at, index)


def fit_by_size(op: Op, at: RepairContext) -> None:
    """Masks, tables and indices, whose axes the op's own shape rule holds against its other operands."""
    for index, value in enumerate(op.node.inputs):
        if value is not None and at.is_constant(index) and at.operands.rank(index) > 1:
            _fit_by_size(at, index)


def _fit_by_size(at: RepairContext, index: int) -> None:
    dynamic = [axis for value in at.node.reads for axis in at.state.axes(value) if axis.is_dynamic]
    wanted = []
    for place, own in enumerate(at.axes(index)):
        alike = [
            axis for axis in dynamic if at.number(axis.size) == own.size and (own.size != 1 or not place)
        ]
        readings = [Reading(str(axis.size), (axis.size,), True, axis) for axis in (*alike, own)]
        subject = f"axis {place} of {format_shape(sizes_of(at.axes(index)))}"
        wanted.append(at.choose(f"{index}.{place}", subject, readings, is_guess=False).detail)
    fit_operand(at, index, wanted, broadcasts=False)
