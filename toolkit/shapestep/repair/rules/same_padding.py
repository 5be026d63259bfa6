"""Padding that is one longer at the end, before a window with a stride of 2.

TensorFlow's SAME comes to that on an even size, and adds one at the start on an odd size. Other networks pad
so at every size, and the file does not tell the two apart.
"""

from __future__ import annotations

from shapestep.dims import Dim, eq
from shapestep.ir import Value
from shapestep.ops.layout import Pad
from shapestep.ops.spatial import Conv, Pool
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.writer import SizeWriter

_EVEN = Reading("for even sizes only", (0,))
_FIXED = Reading("the same at all sizes", (1,), is_plausible=False)
_SAME = Reading("SAME padding", (2,), is_plausible=False)


def read_lopsided_padding(op: Conv | Pool, at: RepairContext) -> None:
    source, value = at.axes(op.data_input), op.node.input(op.data_input)
    if not (odd := _odd_parts(op, at, value)):
        return
    subject = "padding that is one longer at the end"
    reading = at.choose("", subject, [_EVEN, _FIXED, _SAME], name="padding")
    if reading is _FIXED:
        return
    if reading is _SAME and isinstance(op, Conv):
        amounts = [(odd.get(place, 0), 0) for place in range(len(source))]
        axes = [
            Axis.of(at.simplify(axis.size + odd[place]), choices=axis.choices) if place in odd else axis
            for place, axis in enumerate(source)
        ]
        at.set_operand(op.data_input, axes, lambda w: w.emit.pad(value, w.emit.paddings(amounts, w.vector)))
        at.explain("pad_amounts", f"{subject} is SAME padding", is_assumed=True)
        return

    def guarded(writer: SizeWriter) -> Value:
        """A Reshape that changes nothing at an even size, and fails at an odd one."""
        result, shape = value, sizes_of(source)
        for place in odd:
            emit, target = writer.emit, writer.target(shape, shape, infers=False)
            # The writer knows by now that the size is even, so it would simplify the formula away.
            size, two = emit.gather(emit.shape(result), [place]), writer.vector([2])
            even = emit.elementwise("Mul", emit.elementwise("Div", size, two), two)
            if at.number(shape[place]) % 2:  # A Pad has made it odd.
                even = emit.elementwise("Add", even, writer.vector([1]))
            parts = [writer.vector(target[:place]), even, writer.vector(target[place + 1 :])]
            result = emit.reshape(result, emit.concat(parts if target[place + 1 :] else parts[:2]))
        return result

    for rest in odd.values():
        at.state.assume(eq(rest, 0))
    at.set_operand(op.data_input, at.axes(op.data_input), guarded)
    at.explain(
        "pad_amounts",
        f"{subject} holds for even sizes only",
        f"{subject} may be fixed or SAME, which differ at odd sizes, so those are excluded. "
        "To allow them, choose padding=2 for fixed or padding=3 for SAME",
    )


def _odd_parts(op: Conv | Pool, at: RepairContext, value: Value) -> dict[int, Dim]:
    """For each dynamic axis that is padded so, its size before the padding modulo 2."""
    source, found = at.axes(op.data_input), {}
    producer = at.export.module.graph.producers.get(value)
    pad = at.export.inference.trace.step_of[producer].op if producer else None
    amounts = pad.amounts(at.state.operands_of(pad.node)) if isinstance(pad, Pad) else [(0, 0)] * len(source)
    for place, window in enumerate(op.windows(at.operands), op.first_spatial_axis):
        before, after = amounts[place]
        if not source[place].is_dynamic or not isinstance(before, int) or not isinstance(after, int):
            continue
        size = source[place].size - before - after
        first, last = before + window.pad_before, after + window.pad_after
        is_lopsided = window.stride == 2 and last == first + 1 and first + last == window.span - 2
        if is_lopsided and at.number(size) % 2 == 0 and not at.state.solver.equal(size % 2, 0):
            found[place] = size % 2
    return found
