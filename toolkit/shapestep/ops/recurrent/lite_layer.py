"""What TFLite's recurrent ops share: their weights, their activations, and their two directions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.core.fused import activated
from shapestep.ops.recurrent.layer import Recurrent
from shapestep_kernels import affine
from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_point import quantize_rows
from shapestep_kernels.matmul import matmul
from shapestep_kernels.recurrent import Cell, Function, State, unroll


class LiteRecurrent(Recurrent):
    """With float inputs and quantized weights it is a hybrid op, which quantizes its inputs on the fly."""

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at) if at.dtype(0).kind == "f" else self.run_on_integers(at)

    def run_on_integers(self, at: RunContext) -> Outputs:
        return super().run_quantized(at)

    def activation(self, x: Array) -> Array:
        return activated(x.copy(), self.node)

    def reals(self, at: RunContext, index: int) -> Array:
        """An input as floats, whether or not it is stored that way."""
        x, q = at.array(index), self.node.input(index).quantization
        if q is None or x.dtype.kind == "f":
            return x.astype(np.float32, copy=False)
        # Early converters stored these signed weights under the type uint8.
        return affine.dequantize(x.view(np.int8) if x.dtype == np.uint8 else x, q.scale, np.zeros(1, int))

    def product_with(self, at: RunContext, indices: Sequence[int]) -> Function:
        """Multiplication by the matrices at `indices`, with their results side by side."""
        weights = at.prepared(tuple(indices), indices, lambda: self._stacked(at, indices))
        if at.dtype(indices[0]).kind == "f" or at.rank(indices[0]) == 1:
            return lambda x: matmul(x, weights)

        def hybrid(x: Array) -> Array:
            steps, scales = quantize_rows(x, asymmetric=self.attr("asymmetric_quantize_inputs", False))
            return np.asarray(matmul(steps, weights) * scales)

        return hybrid

    def _stacked(self, at: RunContext, indices: Sequence[int]) -> Array:
        matrices = [self.reals(at, index) for index in indices]
        return np.concatenate([np.diag(rows) if rows.ndim == 1 else rows for rows in matrices]).T


def require_state(at: Operands, index: int, batch: Dim, units: Dim) -> None:
    """A variable has a fixed size, which is what ties most of these models to one batch size."""
    if not isinstance(at, ShapeContext) or at.fact(index).shape is not None:
        why = f"its state {at.node.input(index).name!r} must have {units} entries for each item of the batch"
        at.require(eq(product(at.shape(index)), batch * units), why)


class Direction(NamedTuple):
    """Where one direction of a layer finds its tensors among the inputs."""

    weights: int
    """The first of its weights; the others follow."""
    state: int
    aux_weights: int | None = None
    """The first of its weights for the auxiliary input."""
    reverse: bool = False


class LiteLayer(LiteRecurrent):
    """A cell that takes one step on [batch, features], or runs over a sequence in one or two directions."""

    rule = "The last axis becomes the number of units."
    directions: tuple[Direction, ...]
    aux_input: int | None = None
    """A bidirectional layer's second input: both directions read it too, or else the backward one only."""

    def input_matrices(self, at: Operands, first: int) -> Sequence[int]:
        """The indices of the weight matrices for one input, given the first."""
        raise NotImplementedError

    def state_widths(self, at: Operands, direction: Direction) -> Sequence[Dim]:
        raise NotImplementedError

    def cell(self, at: RunContext, direction: Direction) -> Cell:
        raise NotImplementedError

    @property
    def time_major(self) -> bool:
        return bool(self.attr("time_major", False))

    def sources(self, at: Operands, direction: Direction) -> list[tuple[int, int]]:
        """Each input that a direction reads, and the first of the weights for it."""
        aux, aux_weights = self.aux_input, direction.aux_weights
        if aux is None or aux_weights is None or not at.has(aux):
            return [(0, direction.weights)]
        if all(at.has(index) for index in self.input_matrices(at, aux_weights)):
            return [(0, direction.weights), (aux, aux_weights)]
        return [(aux if direction.reverse else 0, direction.weights)]

    def output_widths(self, at: Operands) -> list[Dim]:
        """Require the inputs to fit each other, and return the last dim of each output."""
        at.require(at.rank(0) in (2, 3), "its input must have two or three axes")
        batch = at.shape(0)[1 if at.rank(0) == 3 and self.time_major else 0]
        widths = []
        for direction in self.directions:
            for source, first in self.sources(at, direction):
                features = at.shape(self.input_matrices(at, first)[0])[-1]
                at.require(eq(at.shape(source)[-1], features), "the input's features must fit the weights")
            states = self.state_widths(at, direction)
            for offset, width in enumerate(states):
                require_state(at, direction.state + offset, batch, width)
            widths.append(states[0])
        return [sum(widths)] if self.attr("merge_outputs", False) else widths

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        widths = self.output_widths(at)
        shapes: list[Shape] = [(*at.shape(0)[:-1], width) for width in widths]
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate(shapes)]

    def explain(self, at: ShapeContext) -> str:
        units = " and ".join(map(str, self.output_widths(at)))
        return f"Turns the {at.shape(0)[-1]} features of each step into {units} units."

    def run(self, at: RunContext) -> Outputs:
        self.output_widths(at)
        outputs = []
        for direction in self.directions:
            parts = [
                self.product_with(at, self.input_matrices(at, first))(at.array(source))
                for source, first in self.sources(at, direction)
            ]
            first_state = [
                at.array(direction.state + i) for i in range(len(self.state_widths(at, direction)))
            ]
            outputs.append(
                self.unrolled(self.cell(at, direction), sum(parts[1:], parts[0]), first_state, direction)
            )
        return np.concatenate(outputs, -1) if self.attr("merge_outputs", False) else tuple(outputs)

    def unrolled(
        self, cell: Cell, inputs: Array, first_state: Sequence[Array], direction: Direction
    ) -> Array:
        """Every step's output, laid out as the inputs are."""
        steps = inputs[None] if inputs.ndim == 2 else inputs if self.time_major else inputs.swapaxes(0, 1)
        state: State = tuple(part.reshape(steps.shape[1], -1) for part in first_state)
        outputs, _ = unroll(cell, steps, state, reverse=direction.reverse)
        return outputs[0] if inputs.ndim == 2 else outputs if self.time_major else outputs.swapaxes(0, 1)
