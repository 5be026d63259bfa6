"""TFLite's fully integer LSTM: 8-bit inputs, outputs and weights, with 16-bit gates and memory.

Arrays are int64, with their zero points already taken off.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_activations import ONE, logistic_16, saturate_16, tanh_16
from shapestep_kernels.fixed_point import rescale, rounding_shift
from shapestep_kernels.recurrent import State, clipped

GATE_SCALE = 2.0**-12
"""What one step of a gate's sum is worth when it enters the activation."""


class Scaled(NamedTuple):
    """Integer weights, and the factor that takes their products to the scale of the result."""

    weights: Array
    factor: float

    def apply(self, x: Array, bias: Array | int = 0) -> Array:
        return rescale(x @ self.weights.T + bias, self.factor)


class IntegerGate(NamedTuple):
    from_input: Scaled
    recurrent: Scaled
    bias: Array
    peephole: Scaled | None
    norm: Scaled | None

    def total(self, x: Array, hidden: Array, memory: Array) -> Array:
        """The sum before the activation. Each term is added with saturation."""
        total = saturate_16(self.from_input.apply(x, 0 if self.norm else self.bias))
        total = saturate_16(total + self.recurrent.apply(hidden))
        if self.peephole:
            total = saturate_16(total + rescale(self.peephole.weights * memory, self.peephole.factor))
        return _normalized(total, self.norm, self.bias) if self.norm else total


def _normalized(x: Array, gain: Scaled, bias: Array) -> Array:
    """Layer normalization with 10 extra bits of resolution."""
    units = x.shape[1]
    mean = _truncated(x.sum(1, keepdims=True) << 10, units)
    variance = _truncated(
        np.square(x).sum(1, keepdims=True) * ((1 << 20) // units) - np.square(mean), 1 << 20
    )
    scaled = rescale((x << 10) - mean, 1 / np.sqrt(np.maximum(variance, 1))) * gain.weights + bias
    return saturate_16(rescale(rounding_shift(scaled, 10), gain.factor / GATE_SCALE))


def _truncated(x: Array, divisor: int) -> Array:
    return np.asarray(np.sign(x) * (np.abs(x) // divisor))


class Projection(NamedTuple):
    scaled: Scaled
    bias: Array | int
    limit: int


@dataclass(frozen=True)
class IntegerLstmCell:
    """Unlike the float cells, it takes the step's input as it is, since each gate rounds on its own."""

    gates: Mapping[str, IntegerGate]
    """By letter: input, forget, candidate, output. Without "i", that gate is one less the forget gate."""
    memory_exponent: int
    """One step of the memory is worth two to this power."""
    memory_limit: int
    hidden_factor: float
    hidden_zero: int
    output_zero: int
    projection: Projection | None

    def __call__(self, x: Array, state: State) -> State:
        (hidden, memory), gates = state, self.gates
        forget = logistic_16(gates["f"].total(x, hidden, memory))
        admit = logistic_16(gates["i"].total(x, hidden, memory)) if "i" in gates else ONE - forget
        candidate = tanh_16(gates["c"].total(x, hidden, memory), 3)
        added = rounding_shift(admit * candidate, 30 + self.memory_exponent)
        memory = clipped(saturate_16(rounding_shift(forget * memory, 15) + added), self.memory_limit)
        shown = logistic_16(gates["o"].total(x, hidden, memory)) * tanh_16(memory, 15 + self.memory_exponent)
        output = np.clip(rescale(shown, self.hidden_factor) + self.hidden_zero, -128, 127)
        if self.projection:
            scaled, bias, limit = self.projection
            output = np.clip(scaled.apply(output - self.hidden_zero, bias) + self.output_zero, -128, 127)
            output = clipped(output, limit)
        return output - self.output_zero, memory
