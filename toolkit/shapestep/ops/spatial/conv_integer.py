"""ONNX's convolutions of 8-bit integers, summed exactly."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.spatial.conv import OnnxConvolution
from shapestep_kernels import affine
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.convolution import centered_filters
from shapestep_kernels.linear_quantization import quantize

_LARGEST_CENTERED_BYTE = 255
_NO_OFFSET = np.zeros((), np.int32)


@onnx_op("ConvInteger")
class ConvInteger(OnnxConvolution):
    bias_input: ClassVar[int | None] = None
    scalar_inputs: ClassVar[Sequence[int]] = (2,)
    zero_point_inputs = (2, 3)
    """The zero points of the data and of the weights."""

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(np.int32)

    def run(self, at: RunContext) -> Array:
        x, weights = at.array(0), at.array(self.weights_input)
        x_zero, w_zero = (at.array(i) if at.has(i) else _NO_OFFSET for i in self.zero_point_inputs)
        at.require(w_zero.size in (1, len(weights)), "there must be one zero point, or one for each filter")
        filters = at.prepared(
            "filters",
            [self.weights_input, self.zero_point_inputs[1]],
            lambda: centered_filters(
                weights, affine.spread(w_zero, weights.shape, 0), 0, _LARGEST_CENTERED_BYTE
            ),
        )
        centered = np.subtract(x, x_zero.reshape(()), dtype=filters.dtype)
        return self.biased(at, self.convolve(at, centered, filters).astype(np.int32))


@onnx_op("QLinearConv")
class QLinearConv(ConvInteger):
    weights_input = 3
    bias_input = 8
    scalar_inputs = (1, 2, 6, 7)
    zero_point_inputs = (2, 5)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(7).dtype

    def run(self, at: RunContext) -> Array:
        sums, zero = super().run(at), at.array(7)
        at.require(
            at.shape(4) in ((), (1,), at.shape(3)[:1]), "there must be one scale, or one for each filter"
        )
        steps = sums.astype(np.float32)
        steps *= self.by_channel(at.array(1) * at.array(4) / at.array(6), sums.ndim)
        return quantize(steps, np.ones((), np.float32), zero.reshape(()), zero.dtype)
