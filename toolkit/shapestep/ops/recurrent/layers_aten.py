"""torch's RNN, GRU and LSTM: whole stacks of layers, and single cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Shape
from shapestep.errors import UnsupportedError
from shapestep.formats.pt2.arguments import Operand
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.layout.sizes import same, same_shape
from shapestep.ops.recurrent.layer import Recurrent
from shapestep_kernels.activations import relu
from shapestep_kernels.arrays import Array
from shapestep_kernels.recurrent import Cell, GruCell, LstmCell, RnnCell, State, unroll
from shapestep_kernels.reduction import widened


class CellInputs(NamedTuple):
    """The inputs that hold the parameters of one direction of one layer."""

    weights: int
    recurrent: int
    biases: Sequence[int]
    projection: int | None = None


class AtenRecurrent(Aten, Recurrent):
    @property
    def kind(self) -> str:
        """One of "lstm", "gru", "rnn_tanh" and "rnn_relu"."""
        return self.name.removesuffix("_cell")

    def slots(self, name: str) -> list[int]:
        found = self.attr(name, ())
        return [
            each.index
            for each in (found if isinstance(found, tuple) else (found,))
            if isinstance(each, Operand)
        ]

    def cells(self) -> Sequence[CellInputs]:
        raise NotImplementedError

    def matrices(self) -> Sequence[int]:
        inputs = (index for cell in self.cells() for index in (*cell[:2], cell.projection))
        return [index for index in inputs if index is not None]

    def state_widths(self, at: Operands, cell: CellInputs, features: Dim) -> list[Dim]:
        """Require one cell's parameters to fit, and return the widths of its output and any memory."""
        rows, taken = ranked(at, cell.weights, "the weights", 2)
        same(at, features, taken, "the input must have the features that the weights take")
        units = rows // {"lstm": 4, "gru": 3}.get(self.kind, 1)
        width = units if cell.projection is None else ranked(at, cell.projection, "the projection", 2)[0]
        require_shape(
            at, at.shape(cell.recurrent), (rows, width), "the recurrent weights must fit the hidden size"
        )
        for bias in cell.biases:
            require_shape(at, at.shape(bias), (rows,), "each bias must have an entry for each row of weights")
        widths = [width, units][: 2 if self.kind == "lstm" else 1]
        at.require(len(self.slots("hx")) == len(widths), f"it needs {len(widths)} initial states")
        return widths

    def advance(
        self, at: RunContext, cell: CellInputs, x: Array, state: State, reverse: bool = False
    ) -> tuple[Array, State]:
        """Run one cell over `[steps, batch, features]`."""
        weights, recurrent = (widened(at.array(index)) for index in cell[:2])
        biases = [widened(at.array(index)) for index in cell.biases] or [np.zeros(len(weights), x.dtype)] * 2
        step: Cell
        if self.kind == "gru":
            # torch stacks the reset gate first, and our cell the update gate.
            order = np.arange(len(weights)).reshape(3, -1)[[1, 0, 2]].ravel()
            weights, step = (
                weights[order],
                GruCell(recurrent[order], biases[0][order], biases[1][order], True),
            )
        elif self.kind == "lstm":
            projection = None if cell.projection is None else widened(at.array(cell.projection)).T
            step = LstmCell(
                lambda hidden: hidden @ recurrent.T,
                np.split(np.sum(biases, 0), 4),
                order="ifco",
                peepholes=[None] * 4,
                norm_gains=[None] * 4,
                projection=None if projection is None else lambda hidden: hidden @ projection,
            )
        else:
            activation = relu if self.kind == "rnn_relu" else np.tanh
            step = RnnCell(lambda hidden: hidden @ recurrent.T, np.sum(biases, 0), activation)
        return unroll(step, x @ weights.T, state, reverse=reverse)

    def shapes(self, at: Operands) -> list[Shape]:
        raise NotImplementedError

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, 0), shape) for shape in self.shapes(at)]


@aten_op("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
class AtenCell(AtenRecurrent):
    rule = "Takes one step, and gives each state anew as [batch, units]."

    def cells(self) -> Sequence[CellInputs]:
        return [
            CellInputs(
                self.attr("w_ih").index, self.attr("w_hh").index, self.slots("b_ih") + self.slots("b_hh")
            )
        ]

    def shapes(self, at: Operands) -> list[Shape]:
        batch, features = ranked(at, 0, "the input", 2)
        widths = self.state_widths(at, self.cells()[0], features)
        pairs = zip(self.slots("hx"), widths)
        return [
            same_shape(at, (batch, width), at.shape(index), "the new state and the old")
            for index, width in pairs
        ]

    def run(self, at: RunContext) -> Outputs:
        self.shapes(at)
        state = tuple(widened(at.array(index)) for index in self.slots("hx"))
        _, state = self.advance(at, self.cells()[0], widened(at.array(0))[None], state)
        return tuple(part.astype(at.dtype(0), copy=False) for part in state)


@aten_op("lstm.input gru.input rnn_tanh.input rnn_relu.input")
class AtenRecurrentStack(AtenRecurrent):
    rule = "The last axis becomes directions * units; a last state is [layers * directions, batch, units]."

    @property
    def directions(self) -> int:
        return 2 if self.attr("bidirectional", False) else 1

    @property
    def is_pure(self) -> bool:
        return not (self.attr("train", False) and self.attr("dropout", 0) and self.attr("num_layers") > 1)

    def cells(self) -> Sequence[CellInputs]:
        """`params` lists each cell's two matrices, then any biases, then any projection."""
        inputs, plain = self.slots("params"), 4 if self.attr("has_biases") else 2
        each = max(len(inputs) // max(self.attr("num_layers") * self.directions, 1), plain)
        groups = [inputs[start : start + each] for start in range(0, len(inputs) - each + 1, each)]
        return [CellInputs(g[0], g[1], g[2:plain], g[plain] if each > plain else None) for g in groups]

    def shapes(self, at: Operands) -> list[Shape]:
        *outer, features = ranked(at, 0, "the input", 3)
        steps, batch = outer[::-1] if self.attr("batch_first", False) else outer
        at.require(steps >= 1, "there must be at least one step")
        cells = self.cells()
        at.require(
            len(cells) == self.attr("num_layers") * self.directions > 0, "each layer needs its weights"
        )
        for index, cell in enumerate(cells):
            widths = self.state_widths(at, cell, features)
            if (index + 1) % self.directions == 0:
                features = widths[0] * self.directions
        states = [
            same_shape(at, (len(cells), batch, width), at.shape(index), "the last state and the initial one")
            for index, width in zip(self.slots("hx"), widths)
        ]
        return [(*outer, features), *states]

    def run(self, at: RunContext) -> Outputs:
        if not self.is_pure:
            raise UnsupportedError(f"{self.node.label} has dropout. Export the model after calling eval().")
        self.shapes(at)
        axis, cells, last_states = int(self.attr("batch_first", False)), self.cells(), list[State]()
        x = widened(at.array(0)).swapaxes(0, axis)
        for first in range(0, len(cells), self.directions):
            passes = []
            for index in range(first, first + self.directions):
                state = tuple(widened(at.array(slot)[index]) for slot in self.slots("hx"))
                passes.append(self.advance(at, cells[index], x, state, reverse=index > first))
            x = np.concatenate([outputs for outputs, _ in passes], 2)
            last_states += [state for _, state in passes]
        results = x.swapaxes(0, axis), *map(np.stack, zip(*last_states))
        return tuple(result.astype(at.dtype(0), copy=False) for result in results)
