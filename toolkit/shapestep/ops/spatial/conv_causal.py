"""A depthwise convolution of a stream, which carries the samples that it still needs from call to call."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.spatial.window import Window
from shapestep_kernels.activations import swish
from shapestep_kernels.convolution import conv_channels_first
from shapestep_kernels.reduction import widened


@onnx_op("CausalConvWithState")
class CausalConvWithState(Op):
    category = "layer"
    rule = "The output has the input's shape; the state holds one sample less than the window spans."

    def _window(self, at: Operands) -> Window:
        at.require(at.rank(0) == at.rank(1) == 3, "the input and the weights must have three axes")
        (filters, depth, size), dilation = at.shape(1), self.attr("dilation", 1)
        at.require(eq(filters, at.shape(0)[1]), "each channel must have one filter")
        at.require(eq(depth, 1), "each filter must take one channel")
        at.require(dilation >= 1 and size >= 1, "the window's size and dilation must be at least 1")
        return Window(size, dilation=dilation)

    def _state_shape(self, at: Operands) -> Shape:
        shape = (*at.shape(0)[:2], self._window(at).span - 1)
        if at.has(3):
            require_shape(at, at.shape(3), shape, "the past state must have the shape of the present one")
        if at.has(2):
            require_shape(at, at.shape(2), shape[1:2], "each channel must have one bias")
        return shape

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        dtype = self.dtype(at, 0)
        return [Fact(dtype, at.shape(0)), Fact(dtype, self._state_shape(at))]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product([*outputs[0], *(inputs[1] or ())[2:]])

    def run(self, at: RunContext) -> Outputs:
        x, state_shape = at.array(0), numbers(self._state_shape(at))
        _, channels, length = x.shape
        stream = np.concatenate([at.array(3) if at.has(3) else np.zeros(state_shape, x.dtype), x], 2)
        slides = [self._window(at).slide(length)]
        y = conv_channels_first(widened(stream), widened(at.array(1)), slides, max(channels, 1))
        if at.has(2):
            y += at.array(2)[:, None]
        activation = self.choice("activation", "none", "silu", "swish")
        y = y if activation == "none" else swish(y, alpha=1)
        return y.astype(x.dtype, copy=False), stream[..., length:]
