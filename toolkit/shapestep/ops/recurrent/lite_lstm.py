"""TFLite's LSTMs: float, hybrid and fully integer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, eq
from shapestep.ir import Value
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext, lite_op
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.core.fused import scale_and_zero
from shapestep.ops.recurrent.lite_layer import Direction, LiteLayer
from shapestep_kernels.arrays import Array
from shapestep_kernels.integer_lstm import GATE_SCALE, IntegerGate, IntegerLstmCell, Projection, Scaled
from shapestep_kernels.recurrent import Cell, Function, LstmCell, clipped

_GATES = "ifco"
# Offsets from a direction's first weights. Each group but the projection has an input for each gate.
_RECURRENT, _PEEPHOLES, _BIASES, _PROJECTION, _PROJECTION_BIAS, _NORM_GAINS = 4, 8, 11, 15, 16, 19


class _GateInputs(NamedTuple):
    """Where one gate's tensors are. None stands for one that it lacks."""

    weights: int
    recurrent: int
    bias: int
    peephole: int | None
    norm_gain: int | None


class _LiteLstm(LiteLayer):
    def matrices(self) -> Sequence[int]:
        offsets = [*range(_PEEPHOLES), _PROJECTION]
        return [direction.weights + offset for direction in self.directions for offset in offsets]

    def input_matrices(self, at: Operands, first: int) -> Sequence[int]:
        return range(first if at.has(first) else first + 1, first + len(_GATES))

    def state_widths(self, at: Operands, direction: Direction) -> Sequence[Dim]:
        gates = self.gates(at, direction)
        at.require("o" in gates, "it needs the weights of its output gate")
        units, features = ranked(at, gates["o"].weights, "the weights", 2)
        width = ranked(at, gates["o"].recurrent, "the recurrent weights", 1, 2)[-1]
        for gate in gates.values():
            require_shape(at, at.shape(gate.weights), (units, features), "all gates must have one size")
            require_shape(at, at.shape(gate.bias), (units,), "each bias must have an entry for each unit")
            recurrent = (units, width) if at.rank(gate.recurrent) == 2 else (units,)
            require_shape(at, at.shape(gate.recurrent), recurrent, "all gates must have one size")
        return width, units

    def gates(self, at: Operands, direction: Direction) -> dict[str, _GateInputs]:
        found = {}
        for place, letter in enumerate(_GATES):
            first = direction.weights + place
            peephole = None if letter == "c" else direction.weights + _PEEPHOLES + "ifo".index(letter)
            gain = first + _NORM_GAINS if len(self.directions) == 1 else None
            if at.has(first):
                optional = [index if index and at.has(index) else None for index in (peephole, gain)]
                found[letter] = _GateInputs(first, first + _RECURRENT, first + _BIASES, *optional)
        return found

    def cell(self, at: RunContext, direction: Direction) -> Cell:
        by_letter = self.gates(at, direction)
        gates = by_letter.values()
        return LstmCell(
            self.product_with(at, [gate.recurrent for gate in gates]),
            [at.array(gate.bias) for gate in gates],
            order="".join(by_letter),
            peepholes=[self.reals(at, gate.peephole) if gate.peephole else None for gate in gates],
            norm_gains=[at.array(gate.norm_gain) if gate.norm_gain else None for gate in gates],
            candidate=self.activation,
            squash=self.activation,
            memory_limit=self.attr("cell_clip", 0.0),
            projection=self._projection(at, direction.weights),
        )

    def _projection(self, at: RunContext, first: int) -> Function | None:
        if not at.has(first + _PROJECTION):
            return None
        product = self.product_with(at, [first + _PROJECTION])
        bias = at.array(first + _PROJECTION_BIAS) if at.has(first + _PROJECTION_BIAS) else 0
        return lambda hidden: clipped(product(hidden) + bias, self.attr("proj_clip", 0.0))


@lite_op("BIDIRECTIONAL_SEQUENCE_LSTM")
class LiteBidirectionalLstm(_LiteLstm):
    directions = (
        Direction(weights=1, state=35, aux_weights=40),
        Direction(weights=18, state=37, aux_weights=44, reverse=True),
    )
    aux_input = 39


@lite_op("UNIDIRECTIONAL_SEQUENCE_LSTM")
class LiteSequenceLstm(_LiteLstm):
    directions = (Direction(weights=1, state=18),)

    def run_on_integers(self, at: RunContext) -> Outputs:
        if at.dtype(0) != np.int8 or len(self.attr("intermediates", ())) != len(_GATES) + 1:
            return super().run_on_integers(at)  # The rarer integer schemes go through floats.
        self.output_widths(at)
        (direction,) = self.directions
        x, *state = (self._steps(at, index) for index in (0, direction.state, direction.state + 1))
        cell = self._integer_cell(at, direction)
        return (self.unrolled(cell, x, state, direction) + cell.output_zero).astype(np.int8)

    def _steps(self, at: RunContext, index: int) -> Array:
        return at.array(index).astype(np.int64) - scale_and_zero(self.node.input(index))[1]

    def _scale(self, index: int) -> np.float32:
        """LiteRT combines scales in float32, so they are kept in that type."""
        return np.float32(scale_and_zero(self.node.input(index))[0])

    def _scaled(self, at: RunContext, index: int, source: np.float32, target: np.float32) -> Scaled:
        return Scaled(at.array(index).astype(np.int64), float(self._scale(index) * source / target))

    def _integer_cell(self, at: RunContext, direction: Direction) -> IntegerLstmCell:
        *sums, hidden = self.attr("intermediates")
        hidden_scale, hidden_zero = scale_and_zero(hidden)
        output_scale, memory_scale = self._scale(direction.state), self._scale(direction.state + 1)
        weights, bias = direction.weights + _PROJECTION, direction.weights + _PROJECTION_BIAS
        projection = None
        if at.has(weights):
            projection = Projection(
                self._scaled(at, weights, np.float32(hidden_scale), output_scale),
                at.array(bias) if at.has(bias) else 0,
                int(min(self.attr("proj_clip", 0.0) / output_scale, 127)),
            )
        return IntegerLstmCell(
            gates={
                letter: self._integer_gate(at, gate, direction, sums[_GATES.index(letter)])
                for letter, gate in self.gates(at, direction).items()
            },
            memory_exponent=round(math.log2(memory_scale)),
            memory_limit=int(min(self.attr("cell_clip", 0.0) / memory_scale, 32767)),
            hidden_factor=float(np.float32(2.0**-30 / hidden_scale)),
            hidden_zero=hidden_zero,
            output_zero=scale_and_zero(self.node.input(direction.state))[1],
            projection=projection,
        )

    def _integer_gate(
        self, at: RunContext, gate: _GateInputs, direction: Direction, total: Value
    ) -> IntegerGate:
        target, one = np.float32(scale_and_zero(total)[0] if gate.norm_gain else GATE_SCALE), np.float32(1)
        memory_scale = self._scale(direction.state + 1)
        return IntegerGate(
            from_input=self._scaled(at, gate.weights, self._scale(0), target),
            recurrent=self._scaled(at, gate.recurrent, self._scale(direction.state), target),
            bias=at.array(gate.bias),
            peephole=self._scaled(at, gate.peephole, memory_scale, target) if gate.peephole else None,
            norm=self._scaled(at, gate.norm_gain, one, one) if gate.norm_gain else None,
        )


@lite_op("LSTM")
class LiteLstm(LiteSequenceLstm):
    """The BASIC kernel is another op under the same name: one step, with its state as plain tensors.

    It takes x, the last output, one matrix for both, a bias and the memory. It gives the output, the memory,
    and two scratch tensors: what met the matrix, and the gates' sums.
    """

    time_major = True

    @property
    def is_basic(self) -> bool:
        return bool(self.attr("kernel_type", "FULL") == "BASIC")

    def matrices(self) -> Sequence[int]:
        return (2,) if self.is_basic else super().matrices()

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        if not self.is_basic:
            return super().infer(at)
        (batch, features), (_, units), (rows, columns) = at.shape(0), at.shape(1), at.shape(2)
        for state in (1, 4):
            at.require(eq(at.shape(state)[0], batch), "its state must fit the batch")
        at.require(eq(features + units, columns), "the input's features must fit the weights")
        widths = units, units, columns, rows
        return [Fact(self.dtype(at, index), (batch, width)) for index, width in enumerate(widths)]

    def explain(self, at: ShapeContext) -> str:
        return self.rule if self.is_basic else super().explain(at)

    def run(self, at: RunContext) -> Outputs:
        if not self.is_basic:
            return super().run(at)
        joined = np.hstack([at.array(0), at.array(1)])
        sums = joined @ at.array(2).T
        absent = [None] * len(_GATES)
        # The one product above already covers the recurrence.
        cell = LstmCell(lambda _: np.zeros_like(sums), np.split(at.array(3), 4), "icfo", absent, absent)
        return *cell(sums, (at.array(1), at.array(4))), joined, sums + at.array(3)
