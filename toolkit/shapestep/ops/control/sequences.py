"""Ops that build sequences of tensors, and take items out of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapestep.dims import Dim, Shape, all_of, minimum, select
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ops.control.merging import common_shape, sequence_of
from shapestep.ops.control.nesting import facts_from
from shapestep.ops.core.fact import SMALL, Fact, SequenceFact
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.scalars import scalar
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels.arrays import DType


class SequenceOp(Op):
    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0


def sequence_at(at: ShapeContext, index: int) -> SequenceFact:
    fact = at.fact(index)
    at.require(fact.shape is None, f"input {index} must be a sequence, not a tensor")
    if fact.sequence is None:
        return SequenceFact(at.fresh("items", f"the length of {at.node.input(index).name!r}"))
    return fact.sequence


def any_item(at: ShapeContext, index: int, sequence: SequenceFact) -> Fact:
    """The fact about one item of an input, with a fresh symbol wherever the items may differ."""
    fact, name = at.fact(index), at.node.input(index).name
    if sequence.common is None:
        return Fact(fact.dtype, basis=fact.basis)
    shape = tuple(
        at.fresh("item", f"axis {axis} of an item of {name!r}") if dim is None else dim
        for axis, dim in enumerate(sequence.common)
    )
    return Fact(fact.dtype, shape, basis=fact.basis)


def _position(at: Operands, index: int, length: Dim, last: Dim) -> Dim | None:
    """The position that an input gives, or else `last`. It is None if data decides it."""
    position = scalar(at, index) if at.has(index) else last
    why = "the position must be within the sequence"
    at.require(last >= 0, why)
    if position is not None:
        at.require(all_of(position >= -length, position <= last), why)
    return position


@onnx_op("SequenceEmpty")
class SequenceEmpty(SequenceOp):
    rule = "Makes a sequence with no items."

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return dtype_from_code(self.attr("dtype", 1))

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, 0), sequence=sequence_of([]))]

    def run(self, at: RunContext) -> Outputs:
        return []


@onnx_op("SequenceConstruct")
class SequenceConstruct(SequenceOp):
    rule = "Makes a sequence of its inputs."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(at.fact(0).dtype, sequence=sequence_of(facts_from(at, 0)))]

    def run(self, at: RunContext) -> Outputs:
        return list(at.inputs)


@onnx_op("SequenceLength")
class SequenceLength(SequenceOp):
    rule = "Gives the number of items, as a scalar."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return np.dtype(np.int64)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact.holding(self.dtype(at, 0), [sequence_at(at, 0).length], ())]

    def run(self, at: RunContext) -> Outputs:
        return np.array(len(at.sequence(0)), np.int64)


@onnx_op("SequenceAt")
class SequenceAt(SequenceOp):
    rule = "Has the shape of the item at the position."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        sequence = sequence_at(at, 0)
        position = _position(at, 1, sequence.length, sequence.length - 1)
        if sequence.items is not None and isinstance(position, int):
            return [sequence.items[position]]
        if sequence.cut is not None and sequence.common is not None and position is not None:
            whole, step = sequence.cut
            size = minimum(step, whole - step * select(position < 0, position + sequence.length, position))
            return [Fact(at.fact(0).dtype, tuple(size if dim is None else dim for dim in sequence.common))]
        return [any_item(at, 0, sequence)]

    def run(self, at: RunContext) -> Outputs:
        items = at.sequence(0)
        return items[_run_position(at, 1, len(items) - 1)]


@onnx_op("SequenceInsert")
class SequenceInsert(SequenceOp):
    rule = "Makes the sequence one item longer."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        sequence, item = sequence_at(at, 0), at.fact(1)
        position = _position(at, 2, sequence.length, sequence.length)
        items = sequence.items
        if items is not None and isinstance(position, int) and len(items) < SMALL:
            longer = sequence_of([*items[:position], item, *items[position:]])
        else:
            shapes = [item.shape] if sequence.length == 0 else [item.shape, _settled(at, sequence).common]
            longer = SequenceFact(sequence.length + 1, common=common_shape(shapes))
        return [Fact(at.fact(0).dtype if item.dtype is None else item.dtype, sequence=longer)]

    def run(self, at: RunContext) -> Outputs:
        items = at.sequence(0)
        position = _run_position(at, 2, len(items))
        return [*items[:position], at.array(1), *items[position:]]


@onnx_op("SequenceErase")
class SequenceErase(SequenceOp):
    rule = "Makes the sequence one item shorter."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        sequence = sequence_at(at, 0)
        position = _position(at, 1, sequence.length, sequence.length - 1)
        if sequence.items is None or not isinstance(position, int):
            return [
                Fact(at.fact(0).dtype, sequence=SequenceFact(sequence.length - 1, common=sequence.common))
            ]
        items = list(sequence.items)
        del items[position]
        return [Fact(at.fact(0).dtype, sequence=sequence_of(items))]

    def run(self, at: RunContext) -> Outputs:
        items = list(at.sequence(0))
        del items[_run_position(at, 1, len(items) - 1)]
        return items


def _run_position(at: RunContext, index: int, last: int) -> int:
    position = _position(at, index, len(at.sequence(0)), last)
    assert isinstance(position, int), "execution knows every value"
    return position


def _settled(at: ShapeContext, sequence: SequenceFact) -> SequenceFact:
    """The sequence with its shared dims simplified, as those of a tensor made just now are."""
    common = sequence.common and tuple(None if d is None else at.solver.simplify(d) for d in sequence.common)
    return replace(sequence, common=common)
