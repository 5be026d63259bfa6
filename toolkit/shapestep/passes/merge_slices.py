"""Merge slices that follow one another, and those that partition one tensor."""

from typing import NamedTuple

from shapestep.dims import Dim
from shapestep.ir import Patch, Value
from shapestep.ops import Op, Unknown
from shapestep.ops.indexing import Gather
from shapestep.ops.layout import Cut, Slice
from shapestep.passes.shared.proofs import require_plain_copies
from shapestep.passes.shared.slicing import constant_slices
from shapestep.rewriting import Declined, Emitter, Facts, Pass, analysis, rewrite

_SPLIT_EVERYWHERE = ("float32", "int8", "uint8", "int32", "int64")
"""The types for which every runtime has a Split."""


@rewrite(on=Slice)
def merge_slice_pair(op: Slice, facts: Facts) -> Patch | Declined:
    """A slice of a slice is one slice."""
    inner = facts.producer(op.node.input(0), Slice)
    if inner is None:
        return Declined("its input does not come from a slice")
    at, inner_at = facts.at(op), facts.at(inner)
    if not (op.keeps_axes(at) and inner.keeps_axes(inner_at)):
        return Declined("one of the two drops or adds an axis")
    require_plain_copies(inner, op)
    source = inner.node.input(0)
    shape = facts.shape(source)
    parts = constant_slices(shape, list(map(_composed, inner.cuts(inner_at), op.cuts(at))), at, facts)
    emit = Emitter(op, facts)
    result = emit.slice(source, len(shape), parts) if parts else source
    return emit.patch(result).because(f"it cuts further what {inner.node.label} has cut")


def _composed(first: Cut, second: Cut) -> Cut:
    if first.start is None or first.step is None or second.start is None or second.step is None:
        raise Unknown("where the slices start")
    return Cut(first.start + second.start * first.step, second.length, first.step * second.step)


class _Part(NamedTuple):
    """A run of indices on one axis, and the op that takes it."""

    axis: int
    start: int
    length: int
    drops_axis: bool
    op: Op


@rewrite(on=(Slice, Gather))
def split_once(op: Op, facts: Facts) -> Patch | Declined:
    """Replace slices or gathers that partition one axis of a tensor with one Split."""
    source = op.node.input(0)
    own = _part(op, facts) if len(facts.editor.readers(source)) > 1 else None
    if own is None or own.start != 0:
        return Declined("it is not the first of several fixed parts of one axis")
    if facts.fact(source).formulas is not None:
        return Declined("it picks sizes, which runtimes and converters cannot follow through a Split")
    parts = _partition(source, own, facts)
    if len(parts) < 2:
        return Declined(f"the other readers of {source.name!r} do not take just the rest of axis {own.axis}")
    if facts.dtype(source).name not in _SPLIT_EVERYWHERE:
        return Declined(f"not every runtime can split {facts.dtype(source)}")
    require_plain_copies(*(part.op for part in parts))
    emit, lengths = Emitter(op, facts), [part.length for part in parts]
    if own.drops_axis:
        results = emit.unstack(source, own.axis, len(parts))
    else:
        results = emit.split(source, own.axis, lengths)
    patch = emit.patch(*results, also_remove=[part.op.node for part in parts[1:]])
    return patch.because(f"{len(parts)} nodes partition axis {own.axis} of {source.name!r} as {lengths}")


def _partition(source: Value, first: _Part, facts: Facts) -> list[_Part]:
    """The parts that follow on from the first to the end of its axis; none if they leave a gap."""
    parts, end, by_start = [first], first.length, _parts_read(facts, source)
    while (part := by_start.get((first.axis, first.drops_axis, end))) and part.op.node in facts.editor:
        parts.append(part)
        end += part.length
    return parts if facts.shape(source)[first.axis] == end else []


@analysis
def _parts_read(facts: Facts, source: Value) -> dict[tuple[int, bool, int], _Part]:
    """The parts that a tensor's readers take, of which there may be thousands."""
    readers = (reader for reader in facts.consumers(source) if reader.node.inputs[0] is source)
    found = (part for reader in readers if (part := _part(reader, facts)))
    return {(part.axis, part.drops_axis, part.start): part for part in found}


def _part(op: Op, facts: Facts) -> _Part | None:
    if isinstance(op, Gather):
        return _gathered_part(op, facts)
    if not isinstance(op, Slice):
        return None
    at = facts.at(op)
    cut_axes = [(axis, cut) for axis, cut in enumerate(op.cuts(at)) if cut != Cut(0, at.shape(0)[axis])]
    if len(cut_axes) != 1:
        return None
    [(axis, (start, length, step))] = cut_axes
    drops_axis = list(op.output_axes(at)) == [other for other in range(at.rank(0)) if other != axis]
    if isinstance(start, int) and isinstance(length, int) and length > 0 and step == 1:
        return _Part(axis, start, length, drops_axis, op) if drops_axis or op.keeps_axes(at) else None
    return None


def _gathered_part(op: Gather, facts: Facts) -> _Part | None:
    data = facts.fact(op.node.input(1)).data
    if data is None or data.size != 1 or len(data.shape) > 1 or op.attr("batch_dims", 0):
        return None
    axis = op.axis(facts.at(op))
    size: Dim = facts.shape(op.node.input(0))[axis]
    return _Part(axis, data.array.item() % size, 1, not data.shape, op) if isinstance(size, int) else None


PASS = Pass(
    "merge_slices",
    "Merge slices of slices, and turn the slices that partition an axis into one Split.",
    (merge_slice_pair, split_once),
)
