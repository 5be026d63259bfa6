"""Operands that list the sizes of a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from shapestep.dims import Dim, format_shape, symbols_of
from shapestep.ops import Op, Unknown
from shapestep.ops.creation import Fill
from shapestep.ops.layout import Expand, Measure, Tile
from shapestep.ops.layout.repeat import BroadcastTo
from shapestep.ops.search import TopK
from shapestep.ops.spatial import ConvTranspose, Resize
from shapestep.ops.spatial.sampling import GridSample
from shapestep.repair.axes import Axis
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.lengths import is_common
from shapestep.repair.rules.operands import fit_operand

_SMALLEST_TELLING = 4
"""A smaller number in an operand that we know nothing about is more likely an axis than a size."""


def read_expand(op: Expand, at: RepairContext) -> None:
    listed, source = _listed(at, 1), at.axes(0)
    beneath = ([Axis.of()] * len(listed) + source)[-len(listed) :] if listed else []
    wanted = [Axis(size, at.state.factors_of(size)) for size in map(at.simplify, listed)]
    fit_operand(at, 0, wanted, broadcasts=True)
    sizes = []
    for place, (axis, size) in enumerate(zip(beneath, listed)):
        if isinstance(size, int) and axis.is_dynamic and size == at.number(axis.size):
            size = 1 if not isinstance(op, BroadcastTo) else axis.size
        elif isinstance(size, int) and size > 1 and axis.size == 1:
            size = _size(at, place, size, f"the {size} that it repeats axis {place} to")
        sizes.append(size)
    _set_target(at, 1, sizes, "expand_target")


def read_tile(op: Tile, at: RepairContext) -> None:
    counts = [
        _size(at, place, count, f"its {count} repeats of axis {place}") if isinstance(count, int) else count
        for place, count in enumerate(_listed(at, 1))
    ]
    _set_target(at, 1, counts, "tile_repeats")


def read_size_operands(op: Op, at: RepairContext) -> None:
    """For any other op: a number in a short list of integers may be a size that some tensor has."""
    if isinstance(op, ConvTranspose) and op.data_input:
        _read_transposed_output(op, at)
        return
    for index, fact in enumerate(() if isinstance(op, Measure) else at.operands.facts):
        is_list = fact is not None and fact.has_elements and len(fact.shape or ()) <= 1
        if (
            fact is None
            or not is_list
            or fact.dtype not in ("int32", "int64")
            or op.node.input(index).quantization
        ):
            continue
        smallest = 2 if isinstance(op, Fill) else _SMALLEST_TELLING
        sizes = [
            _size(at, f"{index}.{place}", size, f"the {size} in its input {index}")
            if isinstance(size, int) and size >= smallest
            else size
            for place, size in enumerate(_listed(at, index))
        ]
        _set_target(at, index, sizes, "size_operand")


def read_top_k(op: TopK, at: RepairContext) -> None:
    """A sort is exported as the top `k` of an axis of that size."""
    size = at.axes(0)[op.axis(at.operands)].size
    if at.operands.has(1) and _listed(at, 1) == [at.number(size)] and at.number(size) > _SMALLEST_TELLING:
        _set_target(at, 1, [size], "size_operand")
    else:
        read_size_operands(op, at)


def require_dynamic_grid(op: GridSample, at: RepairContext) -> None:
    """A grid of the image's exported size was made for that image."""
    for image, grid in zip(at.axes(0)[2:], at.axes(1)[1:]):
        if image.is_dynamic and grid.size == at.number(image.size):
            at.refuse(f"its grid has {grid.size} points where the image has {image.size}", image)


def read_resize(op: Resize, at: RepairContext) -> None:
    source = at.axes(0)
    if op.scale_factors(at.operands):
        return
    index, places = 0, {}
    for axis in op.listed_axes(at.operands):
        index, places[axis] = op.size_operand(at.operands, axis)
    sizes = _listed(at, index)
    for axis, place in places.items():
        if isinstance(size := sizes[place], int):
            sizes[place] = _resized(at, axis, source, size)
    _set_target(at, index, sizes, "resize_sizes")


def _resized(at: RepairContext, place: int, source: Sequence[Axis], number: int) -> Dim:
    axis = source[place]
    count = at.number(axis.size)
    if count == number:
        return axis.size
    known = at.formulas_of(number, like=axis.size if axis.is_dynamic else None)
    if not axis.is_dynamic:  # As when a pooled map is spread again: it takes a size from this same axis.
        known = [each for each in known if each in at.state.sizes_on(place, len(source))] or known
    readings = [Reading(f"{each}, as an earlier tensor has", (each,)) for each in known]
    if axis.is_dynamic:
        scale = Fraction(number, count)
        scaled = axis.size * scale.numerator // scale.denominator
        is_round = min(scale.numerator, scale.denominator) == 1 or scale.denominator == 2
        readings.append(Reading(f"{scaled}, by a scale of {scale}", (scaled,), is_round and not known))
    readings += [Reading(str(each), (each,), not known) for each in at.formulas_of(number)]
    # A fixed size is given to an input. A feature map that grows by a power of two is upsampled.
    is_upsampled = (
        axis.is_dynamic
        and number / count in (2, 4, 8)
        and at.node.input(0) in at.export.module.graph.producers
    )
    readings.append(Reading(f"always {number}", (number,), not known and not is_upsampled))
    return at.choose(str(place), f"the size {number} that it gives axis {place}", readings, axis).sizes[0]


def _read_transposed_output(op: ConvTranspose, at: RepairContext) -> None:
    """Input 0 lists the shape of the result, which a strided window could have shrunk to the input's."""
    sizes, source = _listed(at, 0), at.axes(op.data_input)
    sizes[0] = source[0].size
    for place, window in enumerate(op.windows(at.operands), op.first_spatial_axis):
        axis, size = source[place], sizes[place]
        if axis.is_dynamic and isinstance(size, int):
            spread = (axis.size - at.number(axis.size)) * window.stride + size
            readings = [Reading(str(each), (each,), False) for each in at.formulas_of(size, like=axis.size)]
            subject = f"the size {size} that it gives axis {place}"
            sizes[place] = at.choose(
                str(place), subject, [Reading(str(spread), (spread,)), *readings], axis
            ).sizes[0]
    _set_target(at, 0, sizes, "size_operand")


def _listed(at: RepairContext, index: int) -> list[Dim]:
    sizes = at.operands.dims(index)
    if any(size is None or not at.export.knows(size) for size in sizes):
        raise Unknown("the sizes")
    return [size for size in sizes if size is not None]


def _size(at: RepairContext, label: int | str, number: int, subject: str) -> Dim:
    return at.choose(str(label), subject, list(_sizes(at, number))).sizes[0] if number > 1 else number


def _sizes(at: RepairContext, number: int) -> Iterator[Reading]:
    own = {name for axis in at.axes(0) for name in symbols_of(axis.size) if at.export.is_batch(name)}
    is_repeat = isinstance(at.export.inference.trace.step_of[at.node].op, Expand | Tile)
    # What has the batch already is not repeated for each of its rows.
    formulas = [each for each in at.formulas_of(number) if not (is_repeat and each.symbols & own)]
    yield from (Reading(str(each), (each,)) for each in formulas)
    yield Reading(
        f"always {number}", (number,), not formulas or is_common(number) or at.state.has_static(number)
    )


def _set_target(at: RepairContext, index: int, sizes: list[Dim], rule: str) -> None:
    old = _listed(at, index)
    if sizes != old:
        at.set_sizes(index, sizes)
        reason = f"{format_shape(tuple(old))} is {format_shape(tuple(sizes))}"
        at.explain(rule, reason, is_assumed=bool(at.own_choices))
