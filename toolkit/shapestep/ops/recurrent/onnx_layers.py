"""ONNX's RNN, GRU and LSTM, and onnxruntime's LSTM with quantized weights."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, eq
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext, microsoft_op, onnx_op
from shapestep.ops.recurrent.layer import Recurrent
from shapestep.ops.recurrent.onnx_activations import activations_of, after_clipping
from shapestep_kernels.arrays import Array
from shapestep_kernels.linear_quantization import quantize_by_range
from shapestep_kernels.matmul import IntegerMatrix, centered, integer_matmul, matmul
from shapestep_kernels.recurrent import Cell, Function, GruCell, LstmCell, RnnCell, State, unroll
from shapestep_kernels.reduction import widened

_WEIGHTS, _RECURRENT, _BIAS, _LENGTHS, _FIRST_STATE, _PEEPHOLES = 1, 2, 3, 4, 5, 7
_REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


class _OnnxLayer(Recurrent):
    rule = "Gives [steps, directions, batch, units], and each last state as [directions, batch, units]."
    lengths_input = _LENGTHS
    gates: ClassVar[int]
    states: ClassVar[int] = 1
    default_activations: ClassVar[tuple[str, ...]]

    def cell(self, at: RunContext, direction: int, biases: Array, functions: Sequence[Function]) -> Cell:
        """The cell of one direction. `biases` has a row for the input and one for the recurrence."""
        raise NotImplementedError

    def matrices(self) -> Sequence[int]:
        return _WEIGHTS, _RECURRENT

    def matrix_shape(self, at: Operands, index: int) -> Shape:
        """[directions, gates * units, features]"""
        return at.shape(index)

    def product_with(self, at: RunContext, index: int, direction: int) -> Function:
        weights = widened(at.array(index)[direction]).T
        return lambda x: matmul(x, weights)

    @property
    def batch_first(self) -> bool:
        return bool(self.attr("layout", 0))

    @property
    def batch_axis(self) -> int:
        return 0 if self.batch_first else 1

    def initial_states(self) -> Sequence[int]:
        return range(_FIRST_STATE, _FIRST_STATE + self.states)

    @property
    def directions(self) -> tuple[bool, ...]:
        """For each direction, whether it runs backwards."""
        return _REVERSED[self.attr("direction", "forward")]

    def sizes(self, at: Operands) -> tuple[Dim, Dim, Dim]:
        """Require all inputs to agree on the steps, the batch and the units, and return those."""
        at.require(
            at.rank(0) == at.rank(_WEIGHTS) == at.rank(_RECURRENT) == 3, "X, W and R must have three axes"
        )
        steps, batch, features = at.shape(0)
        if self.batch_first:
            steps, batch = batch, steps
        count, units = len(self.directions), self.attr("hidden_size", self.matrix_shape(at, _RECURRENT)[2])
        rows, state = self.gates * units, self._state_shape(batch, units)
        _expect(
            at, self.matrix_shape(at, _WEIGHTS), (count, rows, features), "W must fit the input's features"
        )
        _expect(at, self.matrix_shape(at, _RECURRENT), (count, rows, units), "R must fit the hidden size")
        optional = [
            (_BIAS, (count, 2 * rows), "B must fit the hidden size"),
            (_LENGTHS, (batch,), "each sequence must have one length"),
            *((_FIRST_STATE + i, state, "an initial state must fit the batch") for i in range(self.states)),
            (_PEEPHOLES, (count, 3 * units), "P must fit the hidden size"),
        ]
        for index, wanted, why in optional:
            if at.has(index) and not (isinstance(at, ShapeContext) and at.fact(index).shape is None):
                _expect(at, at.shape(index), wanted, why)
        return steps, batch, units

    def _state_shape(self, batch: Dim, units: Dim) -> Shape:
        count = len(self.directions)
        return (batch, count, units) if self.batch_first else (count, batch, units)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        steps, batch, units = self.sizes(at)
        state = self._state_shape(batch, units)
        sequence = (batch, steps, *state[1:]) if self.batch_first else (steps, *state)
        return [Fact(self.dtype(at, 0), state if i else sequence) for i in range(len(self.node.outputs))]

    def explain(self, at: ShapeContext) -> str:
        steps, batch, units = self.sizes(at)
        ways = "in both directions" if len(self.directions) == 2 else "in one direction"
        return f"Runs {units} units over {steps} steps of a batch of {batch}, {ways}."

    def run(self, at: RunContext) -> Outputs:
        self.sizes(at)
        passes = [self._run_direction(at, direction) for direction in range(len(self.directions))]
        sequence = np.stack([outputs for outputs, _ in passes], 1)
        states = [np.stack(parts, int(self.batch_first)) for parts in zip(*(state for _, state in passes))]
        results = sequence.transpose(2, 0, 1, 3) if self.batch_first else sequence, *states
        return tuple(x.astype(at.dtype(0), copy=False) for x in results[: len(self.node.outputs)])

    def _run_direction(self, at: RunContext, direction: int) -> tuple[Array, State]:
        x = widened(at.array(0).swapaxes(0, 1) if self.batch_first else at.array(0))
        inputs, lengths = self.product_with(at, _WEIGHTS, direction)(x), at.optional(_LENGTHS)
        steps, batch, rows = inputs.shape
        if lengths is not None:
            at.require(bool(((lengths >= 0) & (lengths <= steps)).all()), "a length exceeds the sequence")
        biases = widened(at.array(_BIAS)[direction]) if at.has(_BIAS) else np.zeros(2 * rows, x.dtype)
        first = tuple(
            widened(at.array(index).take(direction, int(self.batch_first)))
            if at.has(index)
            else np.zeros((batch, rows // self.gates), x.dtype)
            for index in range(_FIRST_STATE, _FIRST_STATE + self.states)
        )
        cell = self.cell(at, direction, biases.reshape(2, rows), self._functions(direction))
        outputs, last = unroll(cell, inputs, first, reverse=self.directions[direction], lengths=lengths)
        # onnxruntime gives an empty sequence a last state of zero, whatever its first one was.
        ran = np.reshape(steps if lengths is None else lengths, (-1, 1)) > 0
        return outputs, tuple(np.where(ran, part, 0) for part in last)

    def _functions(self, direction: int) -> list[Function]:
        """One direction's activations. `clip` does not apply to the third, which acts on the cell state."""
        count, limit = len(self.default_activations), self.attr("clip", None)
        functions = activations_of(self, self.default_activations * len(self.directions))[direction * count :]
        return [after_clipping(function, limit) for function in functions[: min(count, 2)]] + functions[
            2:count
        ]


def _expect(at: Operands, shape: Shape, wanted: Shape, why: str) -> None:
    at.require(len(shape) == len(wanted), why)
    for pair in zip(shape, wanted):
        at.require(eq(*pair), why)


@onnx_op("RNN")
class OnnxRnn(_OnnxLayer):
    gates = 1
    default_activations = ("Tanh",)

    def cell(self, at: RunContext, direction: int, biases: Array, functions: Sequence[Function]) -> Cell:
        return RnnCell(self.product_with(at, _RECURRENT, direction), biases.sum(0), *functions)


@onnx_op("GRU")
class OnnxGru(_OnnxLayer):
    gates = 3
    default_activations = ("Sigmoid", "Tanh")

    def cell(self, at: RunContext, direction: int, biases: Array, functions: Sequence[Function]) -> Cell:
        recurrent, reset_after = widened(at.array(_RECURRENT)[direction]), self.attr("linear_before_reset", 0)
        return GruCell(recurrent, biases[0], biases[1], reset_after, *functions)


@onnx_op("LSTM")
class OnnxLstm(_OnnxLayer):
    gates = 4
    states = 2
    default_activations = ("Sigmoid", "Tanh", "Tanh")

    def cell(self, at: RunContext, direction: int, biases: Array, functions: Sequence[Function]) -> Cell:
        peepholes = np.split(widened(at.array(_PEEPHOLES)[direction]), 3) if at.has(_PEEPHOLES) else None
        return LstmCell(
            self.product_with(at, _RECURRENT, direction),
            np.split(biases.sum(0), 4),
            order="iofc",
            peepholes=[*peepholes, None] if peepholes else [None] * 4,
            norm_gains=[None] * 4,
            gate=functions[0],
            candidate=functions[1],
            squash=functions[2],
            forget_follows_input=self.attr("input_forget", 0),
        )


@microsoft_op("DynamicQuantizeLSTM")
class DynamicQuantizeLstm(OnnxLstm):
    """Its 8-bit matrices are transposed. Activations are quantized dynamically before each product."""

    _SCALE_OF: ClassVar = {_WEIGHTS: 8, _RECURRENT: 10}

    def matrix_shape(self, at: Operands, index: int) -> Shape:
        directions, features, rows = at.shape(index)
        return directions, rows, features

    def product_with(self, at: RunContext, index: int, direction: int) -> Function:
        scale_index = self._SCALE_OF[index]
        scale, zero = at.array(scale_index)[direction], at.array(scale_index + 1)[direction]
        weights = at.prepared(
            (index, direction),
            (index, scale_index + 1),
            lambda: IntegerMatrix.of(at.array(index)[direction], zero),
        )

        def product(x: Array) -> Array:
            steps, step, offset = quantize_by_range(x)
            return np.asarray(integer_matmul(centered(steps, offset), weights) * (step * scale), np.float32)

        return product
