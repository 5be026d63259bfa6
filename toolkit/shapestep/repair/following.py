"""Carries the factors of each axis through a node, and keeps the rows of a batch apart."""

from __future__ import annotations

from collections.abc import Sequence

from shapestep.dims import Dim, Shape, product, symbol, symbols_of, total
from shapestep.dims.polynomial import exact_quotient
from shapestep.ops import Op
from shapestep.ops.elementwise import Elementwise
from shapestep.ops.layout import Concat, Expand, Measure, Pad, Stack, Transpose
from shapestep.ops.linear.matmul import MatrixProduct
from shapestep.ops.normalization.layer import TrailingNorm
from shapestep.ops.normalization.softmax import SoftmaxLike
from shapestep.ops.recurrent.layer import Recurrent
from shapestep.ops.reduction import Cumulative
from shapestep.ops.spatial import Windowed
from shapestep.repair.axes import Axis, choices_in
from shapestep.repair.context import RepairContext

_MIXES = "it would mix the rows of a batch"


def followed(op: Op, at: RepairContext, operands: Sequence[list[Axis]], shape: Shape) -> list[Axis]:
    """The axes of a result, from those of the operands."""
    if isinstance(op, Transpose):
        return [operands[0][axis] for axis in op.permutation(at.operands)]
    joined = op.axis(at.operands) if isinstance(op, Concat) else None
    result = []
    for place, size in enumerate(shape, -len(shape)):
        if isinstance(size, int):
            result.append(Axis.of(size))
            continue
        aligned = [axes[place] for axes in operands if len(axes) >= -place and axes[place].size == size]
        if joined == place + len(shape):
            result.append(_joined(at, size, [axes[place] for axes in operands]))
        elif aligned:
            if isinstance(op, Elementwise | Concat | Stack) or (isinstance(op, MatrixProduct) and place < -2):
                _require_same_rows(at, aligned)
            # An axis that agrees with one that rests on fewer guesses is confirmed by it.
            result.append(min(aligned, key=lambda axis: len(axis.choices)))
        else:
            every = [axis for axes in operands for axis in axes]
            result.append(
                next((axis for axis in every if axis.size == size), None) or _new(op, at, size, every)
            )
    return result


def _joined(at: RepairContext, size: Dim, parts: list[Axis]) -> Axis:
    """Parts that differ only in a leading count, as when equal tensors are stacked, keep their factors."""
    split = [
        (p.factors[0], p.factors[1:]) if p.factors and isinstance(p.factors[0], int) else (1, p.factors)
        for p in parts
    ]
    if len({inner for _, inner in split}) == 1:
        return Axis.of(total([count for count, _ in split]), *split[0][1], choices=choices_in(parts))
    if at.batch in symbols_of(size):
        at.refuse(_MIXES, *parts)
    at.state.joined[size] = parts
    return Axis.of(size, choices=choices_in(parts))


def _new(op: Op, at: RepairContext, size: Dim, every: list[Axis]) -> Axis:
    sources = [axis for axis in every if symbols_of(axis.size) & symbols_of(size)]
    if at.batch is None or at.batch not in symbols_of(size):
        return Axis(size, at.state.factors_of(size), frozenset(choices_in(sources)))
    rows = next((axis for axis in sources if axis.has(at.batch)), None)
    factors: tuple[Dim, ...] | None
    if rows is None or isinstance(op, Expand):  # It is made from a measured size.
        rest = exact_quotient(size, symbol(at.batch))
        factors = None if rest is None else (symbol(at.batch), rest)
    elif (copies := exact_quotient(size, rows.size)) is not None:
        factors = None if isinstance(op, Pad) else (copies, *rows.factors)
    else:
        factors = at.state.factors_of(size)
    if factors is None or sum(factor == symbol(at.batch) for factor in factors) != 1:
        at.refuse(_MIXES, *sources)
    return Axis.of(*factors, choices=choices_in(sources))


def _require_same_rows(at: RepairContext, axes: list[Axis]) -> None:
    if not at.batch or len(axes) < 2 or not axes[0].has(at.batch):
        return
    if len({at.number(product(axis.around(at.batch)[0])) for axis in axes}) > 1:
        at.refuse(_MIXES, *axes)


def require_separate_rows(
    op: Op, at: RepairContext, operands: Sequence[list[Axis]], results: Sequence[list[Axis]]
) -> None:
    """With a batch that was exported at 1, no node may drop it, double it, or work along it."""
    rows = [axis for axes in operands for axis in axes if axis.has(at.batch)]
    counts = [sum(axis.has(at.batch) for axis in axes) for axes in results]
    if max(counts, default=0) > 1:
        at.refuse(_MIXES, *rows)
    if not rows or isinstance(op, Measure):
        return
    if not any(counts):
        at.refuse("it drops the batch axis", *rows)
    if any(at.axes(index)[axis].has(at.batch) for index, axis in _worked_along(op, at)):
        at.refuse(_MIXES, *rows)


def _worked_along(op: Op, at: RepairContext) -> list[tuple[int, int]]:
    """The inputs and axes whose elements an op combines, though its result may keep their size."""
    match op:
        case SoftmaxLike() | TrailingNorm():
            return [(0, axis) for axis in op.axes(at.operands)]
        case Cumulative() if (along := op.axis(at.operands)) is not None:
            return [(0, along)]
        case Windowed():
            return [(op.data_input, axis) for axis in range(1, at.operands.rank(op.data_input))]
        case Recurrent() if op.batch_axis is not None:
            return [(0, axis) for axis in range(at.operands.rank(0)) if axis != op.batch_axis]
    return []
