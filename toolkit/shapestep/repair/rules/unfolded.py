"""Constants that the graph still computes. Their new size is passed back to the operands that decide it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from shapestep.dims import Dim
from shapestep.ir import Value
from shapestep.ops import Op, ShapeContext
from shapestep.ops.elementwise import Elementwise
from shapestep.ops.indexing import Gather
from shapestep.ops.layout import Concat, Expand, Reshape, Slice, Transpose
from shapestep.ops.linear import MatMul
from shapestep.ops.spatial import Resize
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.writer import Build, SizeWriter

Resizer: TypeAlias = Callable[[Value, Sequence[Axis]], Build]


def takes_rows(at: RepairContext, value: Value) -> bool:
    """Whether a constant is part of a larger one, however it was rearranged since."""
    op = _producer(at, value)
    if isinstance(op, Reshape | Transpose | Expand):
        return takes_rows(at, op.node.input(0))
    return isinstance(op, Slice | Gather)


def recomputed(at: RepairContext, value: Value, wanted: Sequence[Axis], resized: Resizer) -> Build | None:
    """The node that makes a constant, with operands such that its result has the wanted axes."""
    op = _producer(at, value)
    if op is None or len(op.node.results) != 1:
        return None
    operands, node = at.state.operands_of(op.node), op.node
    if isinstance(op, Slice):
        return _sliced(op, at, operands, wanted, resized)
    if isinstance(op, Reshape):
        return _reshaped(op, at, wanted, resized)
    if isinstance(op, Resize) and not op.scale_factors(operands):
        return _interpolated(op, operands, wanted)
    if isinstance(op, Expand):
        source = _aligned(at, node.input(0), wanted)
        padded = [1] * (len(wanted) - len(source)) + list(sizes_of(source))
        build, counts = (
            resized(node.input(0), source),
            [1 if a.size == had else a.size for a, had in zip(wanted, padded)],
        )
        return lambda w: w.emit.repeat(w.reshaped(build(w), None, tuple(padded)), w.vector(counts))
    demands = _demands(op, at, operands, wanted)
    if demands is None:
        return None
    builds = {index: resized(node.input(index), axes) for index, axes in demands.items()}

    def build_copy(writer: SizeWriter) -> Value:
        inputs = [
            builds[index](writer) if index in builds else each for index, each in enumerate(node.inputs)
        ]
        return writer.emit.copy(node, inputs)

    return lambda writer: writer.once((value, sizes_of(wanted)), lambda: build_copy(writer))


def is_interpolated(at: RepairContext, value: Value) -> bool:
    """Whether a constant comes from a Resize. Its first rows are then not those of a shorter one."""
    steps = at.export.inference.trace.step_of
    return any(isinstance(steps[node].op, Resize) for node in at.export.module.graph.ancestors([value]))


def _interpolated(op: Resize, operands: ShapeContext, wanted: Sequence[Axis]) -> Build:
    axes = op.listed_axes(operands)
    index, sizes = op.size_operand(operands, axes[0])[0], [wanted[axis].size for axis in axes]
    inputs = op.node.inputs
    return lambda writer: writer.emit.copy(
        op.node, [*inputs[:index], writer.vector(sizes), *inputs[index + 1 :]]
    )


def _producer(at: RepairContext, value: Value) -> Op | None:
    node = at.export.module.graph.producers.get(value)
    is_constant = node is not None and all(each in at.state.constants for each in node.reads)
    return at.export.inference.trace.step_of[node].op if node and is_constant else None


def _demands(
    op: Op, at: RepairContext, operands: ShapeContext, wanted: Sequence[Axis]
) -> dict[int, Sequence[Axis]] | None:
    node = op.node
    match op:
        case Elementwise() if not any(_may_be_length(at, value, wanted) for value in node.reads):
            return {index: _aligned(at, node.input(index), wanted) for index in op.operands}
        case Transpose():
            order = op.permutation(operands)
            return {0: [wanted[order.index(axis)] for axis in range(len(order))]}
        case Concat() if not wanted[op.axis(operands)].is_dynamic:
            return {index: _aligned(at, value, wanted, ones=True) for index, value in enumerate(node.reads)}
        case Gather() if not op.batch_dims(operands):
            first, count = op.axis(operands), operands.rank(op.indices)
            rest = [*wanted[:first], *wanted[first + count :]]
            return (
                None if any(axis.is_dynamic for axis in rest) else {op.indices: wanted[first : first + count]}
            )
        case MatMul() if min(operands.rank(0), operands.rank(1)) >= 2 and not any(map(op.transposes, (0, 1))):
            one = Axis.of()
            sides = [*wanted[:-1], one], [*wanted[:-2], one, wanted[-1]]
            return {index: _aligned(at, node.input(index), side) for index, side in enumerate(sides)}
    return None


def _aligned(at: RepairContext, value: Value, wanted: Sequence[Axis], *, ones: bool = False) -> list[Axis]:
    """An operand's axes, with the wanted ones where it has their size. A 1 stays, unless `ones` is set."""
    own = at.state.axes(value)
    pairs = zip(own, wanted[len(wanted) - len(own) :])
    return [
        axis if axis.is_dynamic and has.size == at.number(axis.size) and (ones or has.size != 1) else has
        for has, axis in pairs
    ]


def _may_be_length(at: RepairContext, value: Value, wanted: Sequence[Axis]) -> bool:
    array = at.export.array(value)
    if array is None or not array.size or array.dtype.kind not in "iuf" or array.min() != array.max():
        return False
    number = abs(float(array.min()))
    counts = [at.number(axis.size) - less for axis in wanted if axis.is_dynamic for less in (0, 1)]
    return any(math.isclose(number, each, rel_tol=1e-3) for n in counts if n > 2 for each in (n, 1 / n))


def _reshaped(op: Reshape, at: RepairContext, wanted: Sequence[Axis], resized: Resizer) -> Build | None:
    source, long = at.state.axes(op.node.input(0)), [axis for axis in wanted if at.number(axis.size) != 1]
    if [axis.size for axis in source if axis.size != 1] != [at.number(axis.size) for axis in long]:
        return None
    if any(axis.is_dynamic and axis not in long for axis in wanted):
        return None
    remaining = iter(long)
    build = resized(op.node.input(0), [axis if axis.size == 1 else next(remaining) for axis in source])
    return lambda writer: writer.reshaped(build(writer), None, sizes_of(wanted))


def _sliced(
    op: Slice, at: RepairContext, operands: ShapeContext, wanted: Sequence[Axis], resized: Resizer
) -> Build | None:
    if not op.keeps_axes(operands):
        return None
    source, spans = at.state.axes(op.node.input(0)), {}
    for place, (axis, (start, length, step)) in enumerate(zip(wanted, op.cuts(operands))):
        rows: Dim = source[place].size
        if not isinstance(start, int) or step != 1 or (axis.is_dynamic and len(axis.factors) > 1):
            return None
        if length == rows and axis.is_dynamic:
            source[place] = axis
        elif length != rows:
            if axis.is_dynamic and start > 2:
                at.refuse(f"{op.node.label} reads a table from row {start}, which may stand for a size", axis)
            spans[place] = (start, start + axis.size, 1)
            if axis.is_dynamic:
                at.state.assume(start + axis.size <= rows)
                at.edit.tables.append(axis.size)
                reason = f"{op.node.label} takes {axis.size} of its {rows} rows"
                at.explain("folded_tensor", reason, f"a table of {rows} rows is read from row {start} on")
    build = resized(op.node.input(0), source)
    return lambda writer: writer.sliced(build(writer), len(wanted), spans) if spans else build(writer)
