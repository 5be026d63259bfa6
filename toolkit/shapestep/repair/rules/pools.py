"""Pools whose window was computed from the size of their axis."""

from __future__ import annotations

from shapestep.dims import Dim, eq, format_shape
from shapestep.ir import Patch, Value
from shapestep.ops.core.fused import activation_of, activation_range
from shapestep.ops.spatial import AveragePool, MaxPool, Pool
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.same_padding import read_lopsided_padding
from shapestep.repair.writer import SizeWriter

_MOST_BINS = 7
_LARGEST_USUAL_WINDOW = 4


def read_pool(op: Pool, at: RepairContext) -> None:
    """A window that covers its axis, or tiles it a few times, may be an adaptive pool."""
    read_lopsided_padding(op, at)
    source, numbers = at.axes(op.data_input), at.export.shape(op.node.output()) or ()
    if not isinstance(op, AveragePool | MaxPool) or op.node.results[1:] or _slides_elsewhere(op, at):
        return
    kernel: dict[int, int] = {}
    for place, window in enumerate(op.windows(at.operands), op.first_spatial_axis):
        size, bins = at.number(window.size), numbers[place]
        is_tiled = size * bins == at.number(source[place].size) and (bins == 1 or window.stride == size)
        if not is_tiled or at.number(window.pad_before) or (size > 1 and bins > _MOST_BINS):
            return
        kernel |= {place: size} if size > 1 else {}
    is_whole = all(numbers[place] == 1 for place in kernel)
    if not any(source[place].is_dynamic for place in kernel) or not (is_whole or max(kernel.values()) > 2):
        return
    sizes = list(kernel.values())
    lengths = tuple(source[place].size // numbers[place] for place in kernel)
    if is_whole:  # A small window is as likely to be the last of a stack of them.
        adaptive = Reading("the whole axis", lengths)
        fixed = Reading(f"always {sizes}", tuple(sizes), max(sizes) <= 3 and isinstance(op, MaxPool))
    else:
        text = f"{format_shape(lengths)}, for a result of fixed size"
        is_usual = isinstance(op, MaxPool) and len(set(sizes)) == 1 and sizes[0] <= _LARGEST_USUAL_WINDOW
        adaptive = Reading(text, lengths, not is_usual, needs_evidence=True)
        fixed = Reading(f"always {sizes}", tuple(sizes))
    if at.choose("window", f"its window {sizes}", [adaptive, fixed], *source).sizes != lengths:
        return
    for place, length in zip(kernel, lengths):
        at.state.assume(eq(length * numbers[place], source[place].size))
    result = [Axis.of(numbers[place]) if place in kernel else axis for place, axis in enumerate(source)]

    def patch(writer: SizeWriter) -> Patch:
        value = _reduced(op, writer, source, result, dict(zip(kernel, lengths)))
        is_clamped = activation_of(op.node) != "NONE"
        return writer.emit.patch(
            writer.emit.clamp(value, *activation_range(op.node)) if is_clamped else value
        )

    at.set_results(result, replacement=patch)
    at.explain("adaptive_pool", f"the window {sizes} is {format_shape(lengths)}", is_assumed=True)


def _reduced(
    op: Pool, writer: SizeWriter, source: list[Axis], result: list[Axis], windows: dict[int, Dim]
) -> Value:
    """An axis with several bins is first cut into them, which works only where they divide it."""
    name, value = "ReduceMax" if isinstance(op, MaxPool) else "ReduceMean", op.node.input(0)
    if all(result[place].size == 1 for place in windows):
        return writer.emit.reduce(name, value, list(windows))
    shape: list[Dim] = []
    axes = []
    for place, axis in enumerate(result):
        shape.append(axis.size)
        if place in windows:
            axes.append(len(shape))
            shape.append(windows[place])
    cut = writer.reshaped(value, sizes_of(source), tuple(shape), infers=False)
    return writer.emit.squeeze(writer.emit.reduce(name, cut, axes), axes)


def _slides_elsewhere(op: Pool, at: RepairContext) -> bool:
    """Whether another node pools in the same way over an axis that is longer than its window."""
    own = at.export.shape(op.node.input(0))
    others = (
        node for node in at.export.module.graph.nodes if node.op == op.node.op and node.attrs == op.node.attrs
    )
    spatial = slice(op.first_spatial_axis, op.first_spatial_axis + len(own or ()) - 2)
    return any((at.export.shape(node.input(0)) or ())[spatial] != (own or ())[spatial] for node in others)
