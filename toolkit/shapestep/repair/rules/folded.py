"""Tensors that an exporter computed at the exported size and stored.

One that follows a rule is computed again: a fill, repeated rows, a range or a triangular mask. One that
follows none is a table, and is sliced.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapestep.dims import Dim, Expr, evaluate, format_shape, symbols_of
from shapestep.ir import Value
from shapestep.repair.axes import Axis, sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.rules.counting import anchored
from shapestep.repair.rules.ramps import Ramp
from shapestep.repair.rules.unfolded import is_interpolated, recomputed, takes_rows
from shapestep.repair.writer import Build, SizeWriter
from shapestep_kernels.arrays import Array

_RULE = "folded_tensor"
_WIDEST_BORDER = 4


def resized_constant(
    at: RepairContext, value: Value, wanted: Sequence[Axis], *, broadcasts: bool = False
) -> tuple[Build, list[Axis]]:
    """A constant with these axes, which had its sizes. If it `broadcasts`, repeated ones may be left at 1."""

    def operand(source: Value, axes: Sequence[Axis]) -> Build:
        return (
            resized_constant(at, source, axes)[0]
            if any(a.is_dynamic for a in axes)
            else lambda writer: source
        )

    array = at.export.array(value)
    # A longer table may be behind the rows that were taken from it.
    if (array is None or takes_rows(at, value)) and (build := recomputed(at, value, wanted, operand)):
        at.explain(_RULE, f"{value.name!r} is computed at {format_shape(sizes_of(wanted))}")
        return build, list(wanted)
    if array is None or (value.quantization is not None and value.quantization.scale.size > 1):
        at.refuse(f"{value.name!r} has the exported size, and cannot be computed again", *wanted)
    stored = _Stored(at, value, array, wanted)
    build = stored.by_rule()
    if build is None and (joined := _part_by_part(at, value, array, wanted)):
        return joined, list(wanted)
    if build is None and (found := recomputed(at, value, wanted, operand)):
        at.explain(_RULE, f"{value.name!r} is computed at {format_shape(sizes_of(wanted))}")
        return found, list(wanted)
    return stored.with_axes(build or stored.sliced(), broadcasts=broadcasts)


def _part_by_part(at: RepairContext, value: Value, array: Array, wanted: Sequence[Axis]) -> Build | None:
    """An axis that joins several feature maps, as that of a detector's anchors does, has a rule for each."""
    joins = [at.state.joined.get(axis.size, ()) for axis in wanted]
    place = next((p for p, parts in enumerate(joins) if sum(part.is_dynamic for part in parts) > 1), None)
    if place is None:
        return None
    pieces = np.split(array, np.cumsum([at.number(part.size) for part in joins[place][:-1]]), place)
    builds = []
    for piece, part in zip(pieces, joins[place]):
        stored = _Stored(at, value, piece, [*wanted[:place], part, *wanted[place + 1 :]])
        if (build := stored.by_rule()) is None:
            at.refuse(f"{stored.name} is part of a stored grid, and follows no rule", *wanted)
        builds.append(stored.with_axes(build, broadcasts=False)[0])
    return lambda writer: writer.emit.concat([each(writer) for each in builds], place)


class _Stored:
    """A constant with one axis for each factor of the wanted axes, less the rows that it only repeats."""

    def __init__(self, at: RepairContext, value: Value, array: Array, wanted: Sequence[Axis]) -> None:
        self.at, self.value, self.wanted = at, value, wanted
        self.sizes = [
            factor for axis in wanted for factor in (axis.factors if axis.is_dynamic else (axis.size,))
        ]
        self.array = array.reshape([at.number(size) for size in self.sizes])
        dynamic = [axis for axis, size in enumerate(self.sizes) if isinstance(size, Expr)]
        self.repeated = [axis for axis in dynamic if self._drop_if_repeated(axis)]
        self.varying = [axis for axis in dynamic if axis not in self.repeated]
        self.name = f"{value.name!r} {list(array.shape)}"

    def _drop_if_repeated(self, axis: int) -> bool:
        first = self.array.take([0], axis)
        is_repeated = bool((self.array == first).all())
        self.array = first if is_repeated else self.array
        return is_repeated

    def by_rule(self) -> Build | None:
        if not self.varying and not self.repeated:
            return lambda writer: self._constant(writer, self.array)
        if not self.varying:
            along = " and ".join(dict.fromkeys(str(self.sizes[axis]) for axis in self.repeated))
            self.at.explain(
                _RULE,
                f"{self.name} is the same all along {along}",
                f"a constant that is the same all along {along} stays so",
            )
            return lambda writer: self._constant(writer, self.array)
        return self._as_ramp() or self._as_triangle() or self._as_border()

    def with_axes(self, core: Build, *, broadcasts: bool) -> tuple[Build, list[Axis]]:
        """Repeat the rows again and join the factors, where the reader needs that."""
        is_flat = len(self.sizes) == len(self.wanted)
        counts = [
            size if axis in self.repeated or (isinstance(size, int) and self.array.shape[axis] < size) else 1
            for axis, size in enumerate(self.sizes)
        ]
        axes = list(self.wanted)
        if is_flat and broadcasts:
            axes = [Axis.of() if place in self.repeated else axis for place, axis in enumerate(axes)]
            counts = [1 if place in self.repeated else count for place, count in enumerate(counts)]

        def build(writer: SizeWriter) -> Value:
            value = core(writer)
            if any(count != 1 for count in counts):
                value = writer.emit.repeat(value, writer.vector(counts))
            return value if is_flat else writer.reshaped(value, None, sizes_of(axes))

        return build, axes

    def _constant(self, writer: SizeWriter, array: Array) -> Value:
        return replace(writer.emit.constant(array, name="rows"), quantization=self.value.quantization)

    def _as_ramp(self) -> Build | None:
        array, at = self.array, self.at
        if array.dtype.kind not in "iuf" or self.value.quantization or not np.isfinite(array).all():
            return None
        numbers = array.astype(np.float64)
        base = numbers[tuple(slice(1) if axis in self.varying else slice(None) for axis in range(array.ndim))]
        slopes = {}
        for axis in self.varying:
            ends = numbers[
                tuple(slice(-1, None) if a == axis else slice(size) for a, size in enumerate(base.shape))
            ]
            slopes[axis] = self.sizes[axis], (ends - base) / (array.shape[axis] - 1)
            plain = [0, 1, *map(at.number, at.state.baked_sizes() if array.dtype.kind == "i" else ())]
            if array.shape[axis] < 3 and not np.isin(slopes[axis][1], plain).all():
                return None  # Any two rows lie on a line.
        ramp = Ramp(base, slopes)
        error = 8 * float(np.finfo(array.dtype).eps) * np.abs(numbers).max() if array.dtype.kind == "f" else 0
        # Differences of positions are often clamped beyond the exported size, so they count as a table.
        if np.count_nonzero([slope for _, slope in slopes.values()], axis=0).max() > 1:
            return None
        if np.abs(ramp.array(at.number) - numbers).max() > error:
            return None
        for axis in self.varying:
            ramp = anchored(at, ramp, axis, self.name, f"{self.value.name}.{axis}", self.wanted)
        along = " and ".join(str(self.sizes[axis]) for axis in self.varying)
        at.explain(
            _RULE,
            f"{self.name} counts along {along}",
            f"a constant that counts along {along} goes on counting",
        )
        return lambda writer: ramp.written(writer, array.dtype)

    def _as_triangle(self) -> Build | None:
        if len(self.varying) != 2:
            return None
        rows, columns = self.varying
        planes = np.moveaxis(self.array, self.varying, (-2, -1))
        plane = planes[(0,) * (planes.ndim - 2)]
        below, above = plane[-1, 0], plane[0, -1]
        distances = np.arange(plane.shape[1]) - np.arange(plane.shape[0])[:, None]
        last = int(distances[plane == below].max(initial=-len(plane)))
        if below == above or not (planes == np.where(distances > last, above, below)).all():
            return None
        extra = self.sizes[columns] - self.sizes[rows]
        if abs(last - self.at.number(extra)) <= 1:  # With a cache, the diagonal ends in the last corner.
            edge = extra + last - self.at.number(extra)
        elif abs(last) <= 1:
            edge = last
        else:
            return None
        rank = self.array.ndim
        self.array = self.array[
            tuple(slice(None) if axis in self.varying else slice(1) for axis in range(rank))
        ]
        shape = format_shape((self.sizes[rows], self.sizes[columns]))
        self.at.explain(
            _RULE,
            f"{self.name} is a triangle of {shape}",
            f"a triangular mask of {shape} stays triangular at every size",
        )

        def build(writer: SizeWriter) -> Value:
            emit = writer.emit
            row, column = (
                writer.positions(self.sizes[a], rank - 1 - a, emit.index_type) for a in self.varying
            )
            limit = (
                emit.elementwise("Add", row, emit.reshape(writer.vector([edge]), [1] * rank))
                if edge != 0 or rows
                else row
            )
            sides = self._constant(writer, np.array([below, above], self.array.dtype))
            return emit.gather(sides, emit.cast(emit.greater(column, limit), emit.index_type))

        return build

    def _as_border(self) -> Build | None:
        """A fill but for a few rows at the ends of each axis, such as a mask for the last token."""
        array, borders = self.array, {}
        for axis in self.varying:
            count = array.shape[axis]
            changes = np.flatnonzero(_row_changes(array, axis)) + 1
            head, tail = int(max([0, *changes[2 * changes <= count]])), 0
            if (late := changes[changes > head]).size:
                tail = count - int(late[0])
            if max(head, tail) > _WIDEST_BORDER or count - head - tail <= max(head, tail, 2):
                return None
            array = array.take([*range(head + 1), *range(count - tail, count)], axis)
            borders[axis] = head, tail
        for axis, (head, tail) in borders.items():
            size = self.sizes[axis]
            if head and tail:
                self.at.state.assume(size >= head + tail)
            reason = f"{self.name} is the same all along {size}, but for {head} rows first and {tail} last"
            self.at.explain(_RULE, reason, is_assumed=True)

        def build(writer: SizeWriter) -> Value:
            emit, value = writer.emit, self._constant(writer, array)
            for axis, (head, tail) in borders.items():
                size = self.sizes[axis]
                row = writer.positions(size, 0, emit.index_type)
                index = emit.elementwise("Min", row, writer.vector([head]))
                if tail:
                    beyond = emit.elementwise("Sub", row, writer.vector([size - tail - 1]))
                    index = emit.elementwise(
                        "Add", index, emit.elementwise("Max", beyond, writer.vector([0]))
                    )
                value = emit.gather(value, index, axis)
            return value

        return build

    def sliced(self) -> Build:
        """The first rows of a table. Its reader fails on a longer axis, which keeps sizes within it."""
        at, sizes = self.at, [self.sizes[axis] for axis in self.varying]
        flattened = [axis for axis in self.wanted if axis.is_dynamic and len(axis.factors) > 1]
        is_grid = any(size in axis.factors for axis in flattened for size in sizes) or not all(
            map(self._counts_rows, sizes)
        )
        if is_grid or not (len(sizes) == 1 or self._is_relative()):
            shape = format_shape(sizes_of(self.wanted))
            at.refuse(
                f"{self.name} is a learned or folded grid, and has no values for another {shape}",
                *self.wanted,
            )
        if is_interpolated(at, self.value) or (len(sizes) == 1 and self._spans_its_axis()):
            at.refuse(
                f"{self.name} was computed to span all of {sizes[0]}, so it cannot be sliced", *self.wanted
            )
        if len(sizes) == 1 and (doubt := self._why_not_from_the_start()):
            at.refuse(f"{self.name} {doubt}, so it may have been computed from {sizes[0]}", *self.wanted)
        for axis, size in zip(self.varying, sizes):
            count = self.array.shape[axis]
            at.state.assume(size <= count)
            at.edit.tables.append(size)
            at.explain(
                _RULE,
                f"{self.name} is sliced to {size}",
                f"a table of {count} rows is read from its first row on, so {size} <= {count}",
            )
        spans = {axis: (0, size, 1) for axis, size in zip(self.varying, sizes)}
        return lambda writer: writer.sliced(self._constant(writer, self.array), self.array.ndim, spans)

    def _counts_rows(self, size: Dim) -> bool:
        """Whether a size grows by one at a time. One that jumps is an area, or has several parts."""
        exported, names = self.at.export.sizes, symbols_of(size)
        for name in names:
            values = [evaluate(size, {**exported, name: exported[name] + more}) for more in range(65)]
            if max(np.diff(values)) > 1:
                return False
        return len(names) == 1

    def _spans_its_axis(self) -> bool:
        """Whether it is weights that add up to 1, or symmetric as a window function is."""
        rows = np.moveaxis(self.array, self.varying[0], 0).astype(np.float32)
        is_symmetric = len(rows) > 3 and any(np.allclose(r, r[::-1], atol=1e-6) for r in (rows, rows[1:]))
        return is_symmetric or bool(np.allclose(rows.sum(0), 1))

    def _why_not_from_the_start(self) -> str | None:
        """A sign that a shorter table would not be the first rows of this one."""
        axis = self.varying[0]
        if len(changes := np.flatnonzero(_row_changes(self.array, axis))) == 1 and self.array.shape[axis] > 2:
            return f"changes only at row {changes[0] + 1}"
        # Position 0 gives plain numbers, as in cos(0), sin(0) and decay ** 0.
        starts_plain, ends_plain = (np.isin(self.array.take(row, axis), (0, 1)).all() for row in (0, -1))
        return "counts from its last row" if ends_plain and not starts_plain else None

    def _is_relative(self) -> bool:
        """Whether a table depends only on the distance between its two positions."""
        if len(self.varying) != 2 or self.sizes[self.varying[0]] != self.sizes[self.varying[1]]:
            return False
        planes = np.moveaxis(self.array, self.varying, (0, 1))
        return bool((planes[1:, 1:] == planes[:-1, :-1]).all())


def _row_changes(array: Array, axis: int) -> Array:
    """For each row along an axis but the last, whether the next one differs."""
    rows = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
    return np.asarray((rows[1:] != rows[:-1]).any(1))
