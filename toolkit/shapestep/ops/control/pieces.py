"""Ops between one tensor and a sequence of its pieces, and the op that maps a graph over a sequence."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, ceil_div, eq, minimum, total
from shapestep.ir import Graph
from shapestep.ops.control.invariants import Iteration
from shapestep.ops.control.merging import sequence_of
from shapestep.ops.control.nesting import Nesting, tensor
from shapestep.ops.control.sequences import SequenceOp, any_item, sequence_at
from shapestep.ops.core.fact import SMALL, Fact, SequenceFact
from shapestep.ops.core.operands import Operands, Unknown
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.scalars import count
from shapestep.ops.core.shape_context import ShapeContext


@onnx_op("SplitToSequence")
class SplitToSequence(SequenceOp):
    rule = "Cuts one axis into pieces of the given sizes, or of size 1."

    def _drops_axis(self, at: Operands) -> bool:
        return not at.has(1) and not self.attr("keepdims", 1)

    def _require_cover(self, at: Operands, sizes: Sequence[Dim], length: Dim) -> None:
        covers = all_of(eq(total(sizes), length), *(size >= 0 for size in sizes))
        at.require(covers, "the pieces must add up to the axis")

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        dtype, shape = at.fact(0).dtype, at.shape(0)
        axis = at.axis(self.attr("axis", 0), len(shape))
        before, after = shape[:axis], shape[axis + 1 :]
        pieces, sizes, step = self._pieces(at, shape[axis])
        if self._drops_axis(at):
            return [Fact(dtype, sequence=SequenceFact(pieces, common=before + after))]
        if sizes is None:
            shared = step if step is not None and at.proves(eq(shape[axis] % step, 0)) else None
            cut = None if step is None or shared is not None else (shape[axis], step)
            return [Fact(dtype, sequence=SequenceFact(pieces, common=(*before, shared, *after), cut=cut))]
        return [Fact(dtype, sequence=sequence_of([Fact(dtype, (*before, size, *after)) for size in sizes]))]

    def _pieces(self, at: ShapeContext, length: Dim) -> tuple[Dim, Shape | None, Dim | None]:
        """How many pieces there are, the size of each if they are few, and else that of a full one."""
        if at.has(1) and at.rank(1):
            if not at.fact(1).is_small:
                return at.shape(1)[0], None, None
            sizes = at.sizes(1, "piece")
            self._require_cover(at, sizes, length)
            return len(sizes), sizes, None
        step = count(at, 1, "piece", at_least=1) if at.has(1) else 1
        pieces = at.solver.simplify(ceil_div(length, step))
        if isinstance(pieces, int) and pieces <= SMALL:
            return pieces, tuple(minimum(step, length - index * step) for index in range(pieces)), None
        return pieces, None, step

    def run(self, at: RunContext) -> Outputs:
        x = at.array(0)
        axis = at.axis(self.attr("axis", 0), x.ndim)
        if at.has(1) and at.rank(1):
            self._require_cover(at, at.ints(1), x.shape[axis])
            ends = np.cumsum(at.ints(1)).tolist()
        else:
            step = at.ints(1)[0] if at.has(1) else 1
            at.require(step >= 1, "piece must be at least 1")
            ends = list(range(step, x.shape[axis] + step, step))
        pieces = np.split(x, ends, axis)[:-1]
        return [piece.squeeze(axis) for piece in pieces] if self._drops_axis(at) else pieces


@onnx_op("ConcatFromSequence")
class ConcatFromSequence(SequenceOp):
    rule = "Joins the items along one axis, or stacks them along a new one."
    _NOT_EMPTY = "the sequence must not be empty"

    def shape(self, at: ShapeContext) -> Shape:
        sequence, stacks = sequence_at(at, 0), bool(self.attr("new_axis", 0))
        at.require(sequence.length >= 1, self._NOT_EMPTY)
        shapes = [item.shape for item in sequence.items or () if item.shape is not None]
        if len(shapes) == sequence.length:
            return self._joined(at, shapes, stacks)
        if sequence.common is None:
            raise Unknown("the rank of the items")
        name = self.node.input(0).name
        axis = at.axis(self.attr("axis"), len(sequence.common) + stacks)
        sizes = list(sequence.common)
        if sequence.cut is not None and (stacks or sizes[axis] is not None):
            whole, step = sequence.cut
            at.require(any_of(whole <= step, eq(whole % step, 0)), "the pieces must be equally long")
            sizes[sizes.index(None)] = minimum(whole, step)
        if stacks:
            sizes.insert(axis, sequence.length)
        elif (size := sizes[axis]) is not None:
            sizes[axis] = size * sequence.length
        elif sequence.cut is not None:
            sizes[axis] = sequence.cut[0]
        return tuple(
            at.fresh("joined", f"axis {index} of the joined items of {name!r}") if size is None else size
            for index, size in enumerate(sizes)
        )

    def _joined(self, at: ShapeContext, shapes: list[Shape], stacks: bool) -> Shape:
        at.require(len({len(shape) for shape in shapes}) == 1, "the items must have one rank")
        axis = at.axis(self.attr("axis"), len(shapes[0]) + stacks)
        if stacks:
            shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes]

        def agreed(first: Dim, second: Dim) -> Dim:
            return at.same(first, second, "the items must agree on every other axis")

        return tuple(
            total(dims) if i == axis else reduce(agreed, dims) for i, dims in enumerate(zip(*shapes))
        )

    def run(self, at: RunContext) -> Outputs:
        at.require(bool(at.sequence(0)), self._NOT_EMPTY)
        join = np.stack if self.attr("new_axis", 0) else np.concatenate
        return join(at.sequence(0), self.attr("axis"))


@onnx_op("SequenceMap")
class SequenceMap(Nesting):
    rule = "Runs its body on each item, so every output is as long as the first input."
    _SAME_LENGTH = "the sequences must be equally long"

    @property
    def body(self) -> Graph:
        return self.graph("body", inputs=len(self.node.inputs), outputs=len(self.node.outputs))

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        sequences = {i: sequence_at(at, i) for i in range(len(at.facts)) if not i or at.fact(i).sequence}
        lengths = (sequence.length for sequence in sequences.values())
        length = reduce(lambda first, second: at.same(first, second, self._SAME_LENGTH), lengths)
        if length == 0:
            return [Fact(value.declared.dtype, sequence=sequence_of([])) for value in self.body.outputs]
        iteration = Iteration(at)
        operands = [
            any_item(at, i, sequences[i]) if i in sequences else at.fact(i) for i in range(len(at.facts))
        ]
        results = at.infer_graph(
            self.body, operands, "body", when=length > 0, each=iteration.each(True, None)
        )

        def mapped(item: Fact) -> Fact:
            common = tuple(dim if iteration.is_invariant(dim) else None for dim in item.shape or ())
            return Fact(
                item.dtype, sequence=SequenceFact(length, common=None if item.shape is None else common)
            )

        return [mapped(item) for item in results or ()]

    def run(self, at: RunContext) -> Outputs:
        body, length = self.body, len(at.sequence(0))
        at.require(all(len(x) == length for x in at.inputs if isinstance(x, list)), self._SAME_LENGTH)
        given = [
            at.machine.run_graph(body, [x[i] if isinstance(x, list) else x for x in at.inputs], f"item {i}")
            for i in range(length)
        ]
        return tuple([tensor(results[index]) for results in given] for index in range(len(body.outputs)))
