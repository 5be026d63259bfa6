"""Scan: a loop over the slices of some tensors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from shapestep.dims import Cond, Dim, Shape
from shapestep.ir import Graph
from shapestep.ops.control.invariants import Iteration
from shapestep.ops.control.loop import Loop, stack
from shapestep.ops.control.nesting import facts_from, tensor
from shapestep.ops.control.trip_count import TripCount
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.operands import Broken, Operands
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Datum, Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels.arrays import Array

_SAME_LENGTH = "the scanned inputs must be equally long"
_NOT_EMPTY = "there must be at least one slice to scan"


@onnx_op("Scan", since=9)
class Scan(Loop):
    rule = "Takes one iteration for each slice of the scanned inputs, and stacks what each gives."
    first_operand = 0
    input_directions = "scan_input_directions"

    @property
    def body(self) -> Graph:
        inputs = len(self.node.inputs) - self.first_operand
        return self.graph("body", inputs=inputs, outputs=len(self.node.outputs))

    @property
    def scanned(self) -> range:
        """The indices of the inputs that are sliced."""
        count, inputs = self.attr("num_scan_inputs"), len(self.node.inputs)
        if not 1 <= count <= inputs - self.first_operand:
            raise Broken(f"it cannot scan {count} of its inputs")
        return range(inputs - count, inputs)

    def _listed(self, name: str, position: int) -> int:
        values: tuple[int, ...] = self.attr(name, ())
        return values[position] if values else 0

    def _axis(self, at: Operands, index: int) -> int:
        return at.axis(self._listed("scan_input_axes", index - self.scanned.start), at.rank(index))

    def _length(self, at: ShapeContext) -> Dim:
        lengths = (at.shape(index)[self._axis(at, index)] for index in self.scanned)
        return reduce(lambda first, second: at.same(first, second, _SAME_LENGTH), lengths)

    def _slice_shape(self, at: ShapeContext, index: int) -> Shape:
        shape, axis = at.shape(index), self._axis(at, index)
        return shape[:axis] + shape[axis + 1 :]

    def start(self, at: ShapeContext) -> list[Fact]:
        at.require(self._length(at) >= 1, _NOT_EMPTY)
        return facts_from(at, self.first_operand)[: -len(self.scanned)]

    def operands(self, iteration: Iteration, state: list[Fact]) -> list[Fact]:
        at = iteration.at
        slices = (
            Fact(at.fact(i).dtype, self._slice_shape(at, i), basis=at.fact(i).basis) for i in self.scanned
        )
        return [*state, *slices]

    def guard(self, iteration: Iteration, state: list[Fact]) -> Cond | None:
        return iteration.index < self._length(iteration.at)

    def trips(
        self, iteration: Iteration, state: list[Fact], guard: Cond | None, results: list[Fact] | None
    ) -> TripCount:
        return TripCount.of(iteration.at, self._length(iteration.at))

    def stacked(self, iteration: Iteration, trips: TripCount, index: int, item: Fact) -> Fact:
        fact = super().stacked(iteration, trips, index, item)
        if fact.shape is None:
            return fact
        count, *sizes = fact.shape
        position = index - (self.scanned.start - self.first_operand)
        sizes.insert(iteration.at.axis(self._listed("scan_output_axes", position), len(fact.shape)), count)
        return replace(fact, shape=tuple(sizes))

    def explain(self, at: ShapeContext) -> str:
        return f"Takes {self._length(at)} iterations, one for each slice, and stacks what each gives."

    def run(self, at: RunContext) -> Outputs:
        scanned = [np.moveaxis(at.array(index), self._axis(at, index), 0) for index in self.scanned]
        return tuple(self._scan(at, list(at.inputs[: self.scanned.start]), scanned, ""))

    def _scan(self, at: RunContext, state: list[Datum], scanned: list[Array], prefix: str) -> list[Datum]:
        at.require(len({len(array) for array in scanned}) == 1, _SAME_LENGTH)
        at.require(len(scanned[0]) >= 1, _NOT_EMPTY)
        body = self.body
        scanned = [x[::-1] if self._listed(self.input_directions, i) else x for i, x in enumerate(scanned)]
        given: list[list[Datum]] = []
        for iteration in range(len(scanned[0])):
            operands = [*state, *(array[iteration, ...] for array in scanned)]
            results = at.machine.run_graph(body, operands, f"{prefix}iteration {iteration}")
            state = results[: len(state)]
            given.append(results[len(state) :])
        stacks: list[Datum] = []
        for index, source in enumerate(body.outputs[len(state) :]):
            order = given[::-1] if self._listed("scan_output_directions", index) else given
            stacks.append(
                stack([items[index] for items in order], source, self._listed("scan_output_axes", index))
            )
        return state + stacks


@onnx_op("Scan", since=8)
class BatchedScan(Scan):
    """Every operand has a batch axis in front, and input 0 may cut each row's scan short."""

    first_operand = 1
    input_directions = "directions"

    def _axis(self, at: Operands, index: int) -> int:
        return at.axis(1, at.rank(index))

    def _slice_shape(self, at: ShapeContext, index: int) -> Shape:
        return at.shape(index)[2:]

    def start(self, at: ShapeContext) -> list[Fact]:
        return [Fact(f.dtype, f.shape and f.shape[1:], basis=f.basis) for f in super().start(at)]

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        sizes = (at.shape(index)[0] for index in range(1, len(at.facts)))
        batch = reduce(
            lambda first, second: at.same(first, second, "the inputs must share a batch size"), sizes
        )
        return [Fact(f.dtype, None if f.shape is None else (batch, *f.shape)) for f in super().infer(at)]

    def run(self, at: RunContext) -> Outputs:
        batch, longest = at.shape(self.scanned.start)[:2]
        rows = []
        for row, length in enumerate(at.ints(0) if at.has(0) else [longest] * batch):
            state: list[Datum] = [at.array(index)[row, ...] for index in range(1, self.scanned.start)]
            scanned = [at.array(index)[row, :length] for index in self.scanned]
            results = self._scan(at, state, scanned, f"row {row}, ")
            rows.append(results[: len(state)] + [_padded(tensor(x), longest) for x in results[len(state) :]])
        return tuple(stack([row[i] for row in rows], source) for i, source in enumerate(self.body.outputs))


def _padded(array: Array, length: int) -> Array:
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))
