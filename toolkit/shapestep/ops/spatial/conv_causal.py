"""A depthwise convolution of a stream, which carries the samples that it still needs from call to call."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.errors import UnsupportedError
from shapestep.ops import (
    Fact,
    Op,
    Operands,
    Outputs,
    RunContext,
    ShapeContext,
    Unknown,
    microsoft_op,
    onnx_op,
)
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.spatial.window import Window
from shapestep_kernels.activations import swish
from shapestep_kernels.arrays import Array
from shapestep_kernels.convolution import conv_channels_first
from shapestep_kernels.reduction import widened

_GPU_DEFAULTS = {
    "ndim": 1,
    "state_length": 0,
    "state_channels_last": -1,
    "input_channels": 0,
    "state_update_capacity": 0,
}
"""onnxruntime's attributes that take other values only on a GPU."""


@onnx_op("CausalConvWithState")
@microsoft_op("CausalConvWithState")
class CausalConvWithState(Op):
    """With onnxruntime's `channels_last`, the samples are on axis 1, and all later axes are channels."""

    category = "layer"
    operand_names = ("input", "weight", "bias", "state")
    rule = "The output has the input's shape; the state holds one sample less than the window spans."

    @property
    def channels_last(self) -> bool:
        return bool(self.attr("channels_last", 0))

    @property
    def _gpu_option(self) -> str | None:
        return next((name for name, usual in _GPU_DEFAULTS.items() if self.attr(name, usual) != usual), None)

    def _window(self, at: Operands) -> Window:
        at.require(
            at.rank(0) == 3 or (self.channels_last and at.rank(0) > 3), "the input must have three axes"
        )
        (filters, depth, size), dilation = ranked(at, 1, "the weights", 3), self.attr("dilation", 1)
        channels = product(at.shape(0)[2:]) if self.channels_last else at.shape(0)[1]
        at.require(eq(filters, channels), "each channel must have one filter")
        at.require(eq(depth, 1), "each filter must take one channel")
        at.require(dilation >= 1 and size >= 1, "the window's size and dilation must be at least 1")
        return Window(size, dilation=dilation)

    def _state_shape(self, at: Operands) -> Shape:
        held, (batch, second, *rest) = self._window(at).span - 1, at.shape(0)
        shape = (batch, held, *rest) if self.channels_last else (batch, second, held)
        if slots := self.attr("state_window", 0):
            shape = (slots, *shape)
        if at.has(3):
            require_shape(at, at.shape(3), shape, "the past state must have the shape of the present one")
        return shape

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        if self._gpu_option:
            raise Unknown(f"what {self._gpu_option} does to the shapes")
        dtype = self.dtype(at, 0)
        return [Fact(dtype, at.shape(0)), Fact(dtype, self._state_shape(at))]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product([*outputs[0], *(inputs[1] or ())[2:]])

    def run(self, at: RunContext) -> Outputs:
        if option := self._gpu_option or (self.attr("state_window", 0) and "state_window"):
            raise UnsupportedError(f"There is no kernel for {self.node.label} with the option {option}.")
        x, state_shape = at.array(0), numbers(self._state_shape(at))
        state = at.array(3) if at.has(3) else np.zeros(state_shape, x.dtype)
        if not self.channels_last:
            return self._convolved(at, x, state)
        flat = (part.reshape(*part.shape[:2], math.prod(x.shape[2:])).swapaxes(1, 2) for part in (x, state))
        y, state = self._convolved(at, *flat)
        return y.swapaxes(1, 2).reshape(x.shape), state.swapaxes(1, 2).reshape(state_shape)

    def _convolved(self, at: RunContext, x: Array, state: Array) -> tuple[Array, Array]:
        _, channels, length = x.shape
        stream, slides = np.concatenate([state, x], 2), [self._window(at).slide(length)]
        y = conv_channels_first(widened(stream), widened(at.array(1)), slides, max(channels, 1))
        if at.has(2):
            at.require(at.shape(2) == (y.shape[1],), "each channel must have one bias")
            y += at.array(2)[:, None]
        activation = self.attr("activation", "none")
        at.require(activation in ("none", "silu", "swish"), f"there is no activation {activation!r}")
        y = y if activation == "none" else swish(y, alpha=1)
        return y.astype(x.dtype, copy=False), stream[..., length:]
