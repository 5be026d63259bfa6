"""Recurrent cells, and the loop over time that drives them.

A cell takes one time step's input, already multiplied by the input weights, and the state so far.
That product needs no state, so callers make it for all steps at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from shapestep_kernels.activations import sigmoid
from shapestep_kernels.arrays import Array

Function: TypeAlias = Callable[[Array], Array]
"""An activation, or a product with weights that may be quantized."""

State: TypeAlias = tuple[Array, ...]
"""Arrays of [batch, units]. The first is the cell's output."""

Cell: TypeAlias = Callable[[Array, State], State]

_NORM_EPSILON = 1e-8


def unroll(
    cell: Cell, inputs: Array, state: State, *, reverse: bool = False, lengths: Array | None = None
) -> tuple[Array, State]:
    """Run a cell over [time, batch, features]. Returns each step's output, and the last state.

    Past its length, a sequence keeps its state and its outputs are zero.
    """
    outputs = np.zeros((len(inputs), *state[0].shape), state[0].dtype)
    for time in range(len(inputs))[:: -1 if reverse else 1]:
        after = cell(inputs[time], state)
        if lengths is None:
            state, outputs[time] = after, after[0]
        else:
            running = (time < lengths)[:, None]
            state = tuple(np.where(running, new, old) for new, old in zip(after, state))
            outputs[time] = np.where(running, after[0], 0)
    return outputs, state


def clipped(x: Array, limit: float | None) -> Array:
    """`x` within `-limit` and `limit`. A limit of None or 0 means none."""
    return np.clip(x, -limit, limit) if limit else x


def gates_of(x: Array, count: int) -> Array:
    """[batch, count * units] as [count, batch, units]."""
    return x.reshape(len(x), count, x.shape[1] // count).swapaxes(0, 1)


@dataclass(frozen=True)
class RnnCell:
    recurrent: Function
    bias: Array
    activation: Function = np.tanh

    def __call__(self, x: Array, state: State) -> State:
        return (self.activation(x + self.recurrent(state[0]) + self.bias),)


@dataclass(frozen=True)
class GruCell:
    """The gates are in the order update, reset, candidate."""

    recurrent: Array
    """[3 * units, units]"""
    input_bias: Array
    recurrent_bias: Array
    reset_after: bool
    """Whether the reset gate applies after the candidate's recurrent weights, or before them."""
    gate: Function = sigmoid
    candidate: Function = np.tanh

    def __call__(self, x: Array, state: State) -> State:
        (hidden,), split = state, 2 * state[0].shape[1]
        x = x + self.input_bias
        recalled = hidden @ self.recurrent[:split].T + self.recurrent_bias[:split]
        update, reset = gates_of(self.gate(x[:, :split] + recalled), 2)
        weights, bias = self.recurrent[split:].T, self.recurrent_bias[split:]
        recalled = (
            reset * (hidden @ weights + bias) if self.reset_after else (reset * hidden) @ weights + bias
        )
        return ((1 - update) * self.candidate(x[:, split:] + recalled) + update * hidden,)


@dataclass(frozen=True)
class LstmCell:
    """The state is the output and the memory. Each sequence below has an entry for each gate."""

    recurrent: Function
    biases: Sequence[Array]
    order: str
    """The gates' letters as the weights stack them: input, forget, candidate, output.

    Without "i", the input gate is one less the forget gate.
    """
    peepholes: Sequence[Array | None]
    """Weights through which a gate sees the memory."""
    norm_gains: Sequence[Array | None]
    """Where there is one, the gate is normalized before its bias is added."""
    gate: Function = sigmoid
    candidate: Function = np.tanh
    squash: Function = np.tanh
    forget_follows_input: bool = False
    memory_limit: float | None = None
    projection: Function | None = None

    def __call__(self, x: Array, state: State) -> State:
        hidden, memory = state
        sums = gates_of(x + self.recurrent(hidden), len(self.order))
        forget = self.gate(self._total("f", sums, memory))
        admit = self.gate(self._total("i", sums, memory)) if "i" in self.order else 1 - forget
        if self.forget_follows_input:
            forget = 1 - admit
        memory = forget * memory + admit * self.candidate(self._total("c", sums, memory))
        memory = clipped(memory, self.memory_limit)
        hidden = self.gate(self._total("o", sums, memory)) * self.squash(memory)
        return hidden if self.projection is None else self.projection(hidden), memory

    def _total(self, gate: Literal["i", "f", "c", "o"], sums: Array, memory: Array) -> Array:
        index = self.order.index(gate)
        total, peephole, gain = sums[index], self.peepholes[index], self.norm_gains[index]
        if peephole is not None:
            total = total + peephole * memory
        if gain is not None:
            spread = np.sqrt(total.var(1, keepdims=True) + _NORM_EPSILON)
            total = gain * (total - total.mean(1, keepdims=True)) / spread
        return np.asarray(total + self.biases[index])


def svdf(features: Array, memory: Array, time_weights: Array, rank: int) -> Array:
    """One step of filters over time: push the newest features into the memory, and weigh all of it.

    `features` is [batch, filters], `time_weights` is [filters, steps], and `rank` filters add up to a unit.
    """
    batch, filters = features.shape
    past = memory.reshape(batch, *time_weights.shape)[..., 1:]
    filtered = (past * time_weights[:, :-1]).sum(2) + features * time_weights[:, -1]
    return np.asarray(filtered.reshape(batch, filters // rank, rank).sum(2))
