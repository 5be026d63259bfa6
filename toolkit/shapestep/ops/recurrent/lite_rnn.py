"""TFLite's plain recurrent layers and SVDF, and Circle's GRU."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq
from shapestep.ops import Operands, RunContext, ShapeContext, lite_op
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.core.fused import saturated, scale_and_zero
from shapestep.ops.recurrent.layer import Recurrent
from shapestep.ops.recurrent.lite_layer import Direction, LiteLayer, LiteRecurrent, require_state
from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_point import rescale
from shapestep_kernels.matmul import matmul
from shapestep_kernels.recurrent import Cell, GruCell, RnnCell, svdf, unroll


@lite_op("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
class LiteRnn(LiteLayer):
    """Each direction has input weights, recurrent weights and a bias, in that order."""

    directions: tuple[Direction, ...] = (Direction(weights=1, state=4),)

    def matrices(self) -> Sequence[int]:
        return [direction.weights + offset for direction in self.directions for offset in (0, 1)]

    def input_matrices(self, at: Operands, first: int) -> Sequence[int]:
        return (first,)

    def state_widths(self, at: Operands, direction: Direction) -> Sequence[Dim]:
        return at.shape(direction.weights)[:1]

    def cell(self, at: RunContext, direction: Direction) -> Cell:
        recurrent, bias = direction.weights + 1, direction.weights + 2
        return RnnCell(self.product_with(at, [recurrent]), at.array(bias), self.activation)


@lite_op("BIDIRECTIONAL_SEQUENCE_RNN")
class LiteBidirectionalRnn(LiteRnn):
    directions = (
        Direction(weights=1, state=4, aux_weights=10),
        Direction(weights=5, state=8, aux_weights=11, reverse=True),
    )
    aux_input = 9


@lite_op("SVDF")
class Svdf(LiteRecurrent):
    """The inputs are one step's features, the feature weights, the time weights, a bias and the memory."""

    rule = "Gives [batch, filters // rank]."

    def matrices(self) -> Sequence[int]:
        return 1, 2

    def checked_shape(self, at: Operands) -> Shape:
        at.require(at.rank(0) == 2, "its input must be [batch, features]")
        at.require(at.rank(1) == at.rank(2) == 2, "its weights must be matrices")
        (batch, features), (filters, steps), rank = at.shape(0), at.shape(2), self.attr("rank")
        at.require(eq(features, at.shape(1)[1]), "the input's features must fit the weights")
        at.require(rank >= 1 and eq(filters % rank, 0), "the rank must divide the number of filters")
        at.require(eq(at.shape(1)[0], filters), "both weights must have a row for each filter")
        if at.has(3):
            require_shape(at, at.shape(3), (filters // rank,), "the bias must have an entry for each unit")
        require_state(at, 4, batch, filters * steps)
        return batch, filters // rank

    def shape(self, at: ShapeContext) -> Shape:
        return self.checked_shape(at)

    def run(self, at: RunContext) -> Array:
        self.checked_shape(at)
        features = self.product_with(at, [1])(at.array(0))
        return self.activation(self._filtered(at, features, self.reals(at, 2)))

    def run_on_integers(self, at: RunContext) -> Array:
        """As in LiteRT, only the range of the output's type stands in for the activation."""
        self.checked_shape(at)
        x, feature, time, memory = (np.float32(scale_and_zero(self.node.input(i))[0]) for i in (0, 1, 2, 4))
        steps = at.array(0).astype(np.int64) - scale_and_zero(self.node.input(0))[1]
        limits = np.iinfo(at.dtype(4))
        features = np.clip(rescale(steps @ at.array(1).T, x * feature / memory), limits.min, limits.max)
        total = self._filtered(at, features, at.array(2).astype(np.int64))
        factor = memory * time / np.float32(scale_and_zero(self.node.output())[0])
        return saturated(rescale(total, factor), self.node, (-np.inf, np.inf))

    def _filtered(self, at: RunContext, features: Array, time_weights: Array) -> Array:
        total = svdf(features, at.array(4), time_weights, self.attr("rank"))
        return total + at.array(3) if at.has(3) else total


@lite_op("GRU")
class CircleGru(Recurrent):
    """Keras's GRU over [steps, batch, features]. The inputs are x, two matrices with a bias each, the state.

    ONE's kernels take time from the first axis and use tanh, whatever the options say.
    """

    rule = "The last axis becomes the number of units; without return_sequences, one step is left."

    def matrices(self) -> Sequence[int]:
        return 1, 3

    def _roles(self, at: Operands) -> tuple[int, int]:
        """Which matrix multiplies the input, and which the state.

        ONE's kernels apply the second to the state, though their names for the two suggest the opposite.
        A file that follows the names is recognized if the widths give it away.
        """
        units = at.shape(5)[-1]
        return (3, 1) if at.shape(3)[-1] != units and at.shape(1)[-1] == units else (1, 3)

    def checked_shape(self, at: Operands) -> Shape:
        at.require(at.rank(0) == 3, "its input must be [steps, batch, features]")
        (steps, batch, features), units = at.shape(0), at.shape(5)[-1]
        at.require(
            eq(features, at.shape(self._roles(at)[0])[-1]), "the input's features must fit the weights"
        )
        require_state(at, 5, batch, units)
        return steps if self.attr("return_sequences", False) else 1, batch, units

    def shape(self, at: ShapeContext) -> Shape:
        return self.checked_shape(at)

    def run(self, at: RunContext) -> Array:
        self.checked_shape(at)
        (for_input, for_state), x, state = self._roles(at), at.array(0), at.array(5)
        none = np.zeros(3 * state.shape[-1], x.dtype)
        input_bias, bias = (at.array(i + 1) if at.has(i + 1) else none for i in (for_input, for_state))
        cell = GruCell(at.array(for_state), input_bias, bias, reset_after=True)
        first = state.reshape(x.shape[1], state.shape[-1])
        outputs, (last,) = unroll(cell, matmul(x, at.array(for_input).T), (first,))
        return outputs if self.attr("return_sequences", False) else last[None]
