"""Ops that take evenly spaced elements from each axis."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, ceil_div, clamp, eq, maximum, minimum, ne, select
from shapestep.ops import Extent, Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.cuts import FAR, Cut, cut_between, from_front
from shapestep.ops.layout.sizes import Sizes, known_ints, numbers, proves
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array

_LONGEST_SCANNED_TABLE = 1 << 16
_ONNX_ENDLESS = (2**31 - 1, 2**63 - 1)
"""onnxruntime reads these ends as "all the way" in either direction."""


class Slice(Rearrange):
    rule = "Keeps, on each axis, the indices from a start to an end in even steps."

    def cuts(self, at: Operands) -> list[Cut]:
        """What is kept of each axis of the input."""
        raise NotImplementedError

    def output_axes(self, at: Operands) -> Sequence[int | None]:
        """For each axis of the output, the input's axis, or None for a new one of size 1."""
        return range(at.rank(0))

    def keeps_axes(self, at: Operands) -> bool:
        """Whether no axis is dropped and none is added."""
        return list(self.output_axes(at)) == list(range(at.rank(0)))

    def keeps_everything(self, at: ShapeContext) -> bool:
        """Whether the output provably holds every element of the input, in their order."""
        return all(
            cut.length is not None
            and cut.step is not None
            and at.proves(eq(cut.length, size))
            and (size == 1 or at.proves(cut.step > 0))
            for size, cut in zip(at.shape(0), self.cuts(at))
        )

    def shape(self, at: ShapeContext) -> Shape:
        source, cuts = at.shape(0), self.cuts(at)
        counts: list[Dim] = []
        for axis, (size, cut) in enumerate(zip(source, cuts)):
            if cut.length is None:
                counts.append(at.fresh("kept", f"what is kept of axis {axis}", at_most=size))
                continue
            counts.append(cut.length)
            if not isinstance(size, int) and cut.length != size:
                self._check_for_placeholder(at, axis, cut)
        return tuple([1 if axis is None else counts[axis] for axis in self.output_axes(at)])

    def _check_for_placeholder(self, at: ShapeContext, axis: int, cut: Cut) -> None:
        """Converters that hold a dynamic size as 1 write `[0:1]` where the model said `[:]`."""
        size = at.shape(0)[axis]
        if cut.start != 0 or cut.length not in (1, minimum(size, 1)) or not self.keeps_axes(at):
            return
        if self._means_to_keep(at, axis) and not at.proves(size <= 1):
            at.warn(
                f"It cuts the dynamic axis {axis} from {size} to a constant 1. That end looks "
                "like a converter's placeholder for the whole axis; if so, the model is right only at size 1."
            )

    def _means_to_keep(self, at: ShapeContext, axis: int) -> bool:
        """Whether the file suggests that the axis was to stay whole, as by naming it alike on both sides."""
        before, after = self.node.input(0).declared.shape, self.node.output().declared.shape
        if before is None or after is None or not len(before) == len(after) == at.rank(0):
            return False
        return isinstance(after[axis], str) and before[axis] == after[axis]

    def extent(self, at: ShapeContext) -> Extent | None:
        fact = at.fact(0)
        if fact.formulas is not None or (fact.data is None and fact.extent is None):
            return None
        if self.keeps_everything(at):
            return at.extent(0)
        if fact.data is None or not 1 < fact.data.size <= _LONGEST_SCANNED_TABLE:
            return None
        return _extent_in_progression(fact.data.array, self.cuts(at))

    def explain(self, at: ShapeContext) -> str:
        kept = [
            f"{cut} of the {size} on axis {axis}"
            for axis, (size, cut) in enumerate(zip(at.shape(0), self.cuts(at)))
            if cut != Cut(0, size)
        ]
        return f"Keeps {', and '.join(kept) or 'everything'}."

    def run(self, at: RunContext) -> Array:
        *window, shape = at.settled(lambda: self._window(at))
        return layout.cut(at.array(0), *window).reshape(shape)

    def _window(self, at: RunContext) -> tuple[Sequence[int], ...]:
        """The starts, counts and steps, and the output's shape."""
        cuts = self.cuts(at)
        starts, counts, steps = (numbers(cut[part] for cut in cuts) for part in range(3))
        return starts, counts, steps, [1 if axis is None else counts[axis] for axis in self.output_axes(at)]


def _extent_in_progression(table: Array, cuts: list[Cut]) -> Extent | None:
    """The extent of a part of a row of evenly spaced numbers, such as a model's position ids."""
    if table.size not in table.shape:
        return None
    start, count, step = cuts[table.shape.index(table.size)]
    gaps = np.diff(table.ravel().astype(np.int64))
    if start is None or count is None or not isinstance(step, int) or (gaps != gaps[0]).any():
        return None
    gap = int(gaps[0])
    first = int(table.flat[0]) + gap * start
    last = first + gap * step * (count - 1)
    return Extent(first, last) if gap * step >= 0 else Extent(last, first)


@onnx_op("Slice", since=10)
class OnnxSlice(Slice):
    operand_names = ("input", "starts", "ends", "axes", "steps")

    def _bounds(self, at: Operands) -> tuple[Sizes, Sizes, Sizes]:
        starts = at.dims(1)
        return starts, at.dims(2), at.dims(4) if at.has(4) else (1,) * len(starts)

    def _listed_axes(self, at: Operands) -> Sequence[int] | None:
        return known_ints(at, 3) if at.has(3) else range(len(at.dims(1)))

    def cuts(self, at: Operands) -> list[Cut]:
        source, axes = at.shape(0), self._listed_axes(at)
        if axes is None:
            return [Cut(None, None, None)] * len(source)
        axes, bounds = at.axes(axes, len(source)), self._bounds(at)
        at.require(len(set(axes)) == len(axes), "an axis cannot be listed twice")
        at.require(all(len(each) == len(axes) for each in bounds), "each axis needs one start, end and step")
        cuts = [Cut(0, size) for size in source]
        for axis, start, end, step in zip(axes, *bounds):
            if end in _ONNX_ENDLESS and step is not None:
                end = FAR if proves(at, step > 0) else select(step > 0, source[axis], -source[axis] - 1)
            cuts[axis] = cut_between(at, source[axis], start, end, step, lowest_start=0)
        return cuts


@onnx_op("Slice")
class OnnxSlice1(OnnxSlice):
    def _bounds(self, at: Operands) -> tuple[Sizes, Sizes, Sizes]:
        starts = self.attr("starts")
        return starts, self.attr("ends"), (1,) * len(starts)

    def _listed_axes(self, at: Operands) -> Sequence[int] | None:
        return tuple(self.attr("axes", range(len(self.attr("starts")))))


@lite_op("SLICE")
class LiteSlice(Slice):
    rule = "Keeps a listed number of indices on each axis, where -1 means all that are left."

    def cuts(self, at: Operands) -> list[Cut]:
        source, starts, counts = at.shape(0), at.dims(1), at.dims(2)
        at.require(len(starts) == len(counts) == len(source), "each axis needs one start and one size")
        return [self._cut(at, axis, *each) for axis, each in enumerate(zip(source, starts, counts))]

    def _cut(self, at: Operands, axis: int, size: Dim, start: Dim | None, count: Dim | None) -> Cut:
        if count is not None and not proves(at, count >= 0):
            count = None if start is None else select(eq(count, -1), size - start, count)
        first, least = 0 if start is None else start, 0 if count is None else count
        fits = all_of(first >= 0, least >= 0, first + least <= size)
        at.require(fits, f"the part must lie within axis {axis}")
        return Cut(start, count)


@lite_op("STRIDED_SLICE")
class LiteStridedSlice(Slice):
    """Inputs 1 to 3 and the masks' bits describe the entries of an index such as `[1:, None, ..., 0]`."""

    operand_names = ("input", "begin", "end", "strides")

    def _marked(self, mask: str, entry: int | None) -> bool:
        return entry is not None and bool(self.attr(f"{mask}_mask", 0) >> entry & 1)

    def _entries(self, at: Operands) -> list[int | None]:
        """The entries in order, with None for each axis that an ellipsis or the index's end leaves whole."""
        count = len(at.dims(1))
        ellipsis = next((entry for entry in range(count) if self._marked("ellipsis", entry)), count)
        before, after = range(ellipsis), range(ellipsis + 1, count)
        whole = at.rank(0) - sum(not self._marked("new_axis", entry) for entry in (*before, *after))
        at.require(whole >= 0, "the index has more entries than the input has axes")
        return [*before, *[None] * whole, *after]

    def output_axes(self, at: Operands) -> Sequence[int | None]:
        axes: list[int | None] = []
        remaining = iter(range(at.rank(0)))
        for entry in self._entries(at):
            axis = None if self._marked("new_axis", entry) else next(remaining)
            if axis is None or not self._marked("shrink_axis", entry):
                axes.append(axis)
        return axes

    def cuts(self, at: Operands) -> list[Cut]:
        starts, ends, steps = at.dims(1), at.dims(2), at.dims(3)
        at.require(len(starts) == len(ends) == len(steps), "each entry needs one start, end and step")
        entries = [entry for entry in self._entries(at) if not self._marked("new_axis", entry)]
        return [
            Cut(0, size)
            if entry is None
            else self._cut(at, entry, size, starts[entry], ends[entry], steps[entry])
            for size, entry in zip(at.shape(0), entries)
        ]

    def _cut(
        self, at: Operands, entry: int, size: Dim, start: Dim | None, end: Dim | None, step: Dim | None
    ) -> Cut:
        if self._marked("begin", entry):
            start = None if step is None else select(step > 0, 0, -1)
        if self._marked("shrink_axis", entry):
            return single_index(at, size, start)
        if self.attr("offset", False):
            return _offset_cut(at, size, start, end, step)
        if self._marked("end", entry):
            end = None if step is None else select(step > 0, size, -size - 1)
        return cut_between(at, size, start, end, step)

    def _means_to_keep(self, at: ShapeContext, axis: int) -> bool:
        """A converter that knows about dynamic sizes uses masks; one that spells out every end does not."""
        ends, has_masks = at.dims(2), self.attr("begin_mask", 0) or self.attr("end_mask", 0)
        if has_masks or not 1 < len(ends) == at.rank(0) or ends[axis] != 1:
            return False
        declared = self.node.output().declared.shape
        if declared is not None and len(declared) == at.rank(0):
            return not isinstance(declared[axis], int)
        others = [each for index, each in enumerate(zip(at.shape(0), self.cuts(at))) if index != axis]
        return any(isinstance(size, int) and cut.length != size for size, cut in others)


def _offset_cut(at: Operands, size: Dim, start: Dim | None, distance: Dim | None, step: Dim | None) -> Cut:
    """LiteRT sizes such a part by its distance alone, and leaves undefined whatever lies off the axis."""
    if distance is None or step is None:
        return Cut(None, None, step)
    at.require(ne(step, 0), "a step cannot be 0")
    length = ceil_div(distance, step)
    at.require(length >= 0, "an offset must point the way of its step")
    if start is None:
        return Cut(None, length, step)
    first = clamp(from_front(at, start, size), select(step > 0, 0, -1), select(step > 0, size, size - 1))
    last = first + (length - 1) * step
    fits = all_of(minimum(first, last) >= 0, maximum(first, last) < size)
    at.require(any_of(fits, eq(length, 0)), "the part must lie within its axis")
    return Cut(first, length, step)


def single_index(at: Operands, size: Dim, index: Dim | None) -> Cut:
    why = "the index must lie within the axis that it drops"
    if index is None:
        at.require(size >= 1, why)
        return Cut(None, 1)
    at.require(all_of(index >= -size, index < size), why)
    return Cut(from_front(at, index, size), 1)
