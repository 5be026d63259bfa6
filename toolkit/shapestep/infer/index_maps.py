"""Where in its inputs a layout op finds the element at one index of its output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

from shapestep.dims import (
    Dim,
    Expr,
    Shape,
    ne,
    product,
    select,
    total,
)
from shapestep.ir import Value
from shapestep.ops import Op, ShapeContext
from shapestep.ops.elementwise import Identity
from shapestep.ops.indexing.gather import Gather
from shapestep.ops.layout.join import Concat, Stack
from shapestep.ops.layout.pad import Pad
from shapestep.ops.layout.permute import Transpose
from shapestep.ops.layout.repeat import Expand, Tile
from shapestep.ops.layout.reshape import Reshape
from shapestep.ops.layout.slicing import Slice
from shapestep.ops.layout.split import Split

Index: TypeAlias = tuple[Dim, ...]
Read: TypeAlias = Callable[[int, Index], Any]
"""Gives the element of one of a node's inputs at an index, or None."""


def moved_element(op: Op, at: ShapeContext, value: Value, index: Index, read: Read) -> Any:
    """An element that a node copies from an input."""
    match op:
        case Identity():
            return read(0, index)
        case Reshape():
            return read(0, _reshaped_index(at.scope.fact(value).shape or (), index, at.shape(0)))
        case Transpose():
            order = op.permutation(at)
            return read(0, tuple(index[order.index(axis)] for axis in range(len(order))))
        case Expand():
            return read(0, broadcast_index(at, at.shape(0), index))
        case Tile():
            return read(0, tuple(i % size for i, size in zip(index[len(index) - at.rank(0) :], at.shape(0))))
        case Slice():
            kept = dict(zip(op.output_axes(at), index))
            places = [
                None if cut.start is None or cut.step is None else cut.start + cut.step * kept.get(axis, 0)
                for axis, cut in enumerate(op.cuts(at))
            ]
            return (
                None
                if None in places
                else read(0, tuple(at.solver.simplify(place) for place in places if place is not None))
            )
        case Split():
            axis, before = op.axis(at), op.lengths(at)[: op.node.outputs.index(value)]
            start = total(length for length in before if length is not None)
            return (
                None
                if None in before or len(index) != at.rank(op.source)
                else read(op.source, with_place(index, axis, index[axis] + start))
            )
        case Concat() if op.only_copies:
            return _joined(op, at, index, read)
        case Stack():
            axis = op.axis(at)
            parts = [read(operand, index[:axis] + index[axis + 1 :]) for operand in op.sources()]
            return piecewise(index[axis], range(1, len(parts)), parts)
        case Pad() if op.mode == "constant":
            return _padded(op, at, index, read)
        case Gather() if not op.batch_dims(at):
            axis, rank = op.axis(at), at.rank(op.indices)
            place = read(op.indices, index[axis : axis + rank])
            if place is not None:
                place = at.solver.simplify(select(place < 0, place + at.shape(op.table)[axis], place))
                return read(op.table, (*index[:axis], place, *index[axis + rank :]))
    return None


def _joined(op: Concat, at: ShapeContext, index: Index, read: Read) -> Any:
    if any(at.rank(operand) != len(index) for operand in op.sources()):
        return None
    axis = op.axis(at)
    starts = [0, *accumulate(at.shape(operand)[axis] for operand in op.sources())]
    parts = [
        read(operand, with_place(index, axis, index[axis] - start))
        for operand, start in zip(op.sources(), starts)
    ]
    return piecewise(index[axis], starts[1:-1], parts)


def _padded(op: Pad, at: ShapeContext, index: Index, read: Read) -> Any:
    befores = [before for before, _ in op.amounts(at) if before is not None]
    if len(befores) != len(index) or at.dtype(0).kind not in "iu":
        return None
    places, fill = tuple(i - before for i, before in zip(index, befores)), op.fill(at)
    element, outside = read(0, places), 0 if fill is None else int(fill)
    for place, size, amounts in zip(places, at.shape(0), op.amounts(at)):
        if amounts != (0, 0):
            element = piecewise(place, (0, size), (outside, element, outside))
    return element


def piecewise(place: Dim, ends: Sequence[Dim], parts: Sequence[Any]) -> Any:
    """The first of `parts` whose end `place` is before, or else the last."""
    result = parts[-1]
    for end, part in reversed(list(zip(ends, parts))):
        before = place < end
        if isinstance(before, bool) or part == result:
            result = part if before is True else result
        elif all(isinstance(x, int | Expr) and not isinstance(x, bool) for x in (part, result)):
            result = select(before, part, result)
        else:
            result = None
    return result


def with_place(index: Index, axis: int, place: Dim) -> Index:
    return (*index[:axis], place, *index[axis + 1 :])


def broadcast_index(at: ShapeContext, shape: Shape, index: Index) -> Index:
    """Where an operand of this shape is read. A dynamic dim may be the 1 that is stretched."""
    whole = at.scope.fact(at.node.output()).shape or ()
    axes = zip(shape, whole[len(whole) - len(shape) :], index[len(index) - len(shape) :])
    return tuple(place if size == full != 1 else select(ne(size, 1), place, 0) for size, full, place in axes)


def _reshaped_index(shape: Shape, index: Index, source: Shape) -> Index:
    kept = [(size, place) for size, place in zip(shape, index) if size != 1]
    if [size for size, _ in kept] == [size for size in source if size != 1]:
        places = (place for _, place in kept)
        return tuple(0 if size == 1 else next(places) for size in source)
    return unflattened(total(place * product(shape[axis + 1 :]) for axis, place in enumerate(index)), source)


def unflattened(flat: Dim, shape: Shape) -> Index:
    places = [flat // product(shape[axis + 1 :]) for axis in range(len(shape))]
    return tuple(
        0 if size == 1 else place % size if axis else place
        for axis, (size, place) in enumerate(zip(shape, places))
    )
