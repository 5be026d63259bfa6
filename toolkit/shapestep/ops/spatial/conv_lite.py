"""TFLite's convolutions: float, fully quantized, and hybrid (float data, integer weights)."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, maximum
from shapestep.ir import Node
from shapestep.ops.core.fused import activated, quantization_of, requantized, scale_and_zero
from shapestep.ops.core.operands import Broken, Operands
from shapestep.ops.core.registry import lite_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.spatial.conv import Conv, ConvTranspose
from shapestep.ops.spatial.convolution import Convolution
from shapestep.ops.spatial.window import MUST_FIT, Window, lite_windows
from shapestep_kernels import affine
from shapestep_kernels.arrays import Array
from shapestep_kernels.convolution import centered_filters
from shapestep_kernels.fixed_point import quantize_rows

_NOT_EMPTY = "the input cannot be empty along a spatial axis"


class LiteConvolution(Convolution):
    """Channels come last, and integers are treated as in LiteRT's reference kernels, bit for bit."""

    channel_axis = -1
    input_channel_axis = 3

    def run_quantized(self, at: RunContext) -> Array:
        if at.dtype(self.weights_input).kind == "f":
            return self.run(at)
        return self._run_hybrid(at) if at.dtype(self.data_input).kind == "f" else self._run_integer(at)

    def _run_integer(self, at: RunContext) -> Array:
        x = at.array(self.data_input)
        x_scale, x_zero = scale_and_zero(self.node.input(self.data_input))
        filters = self._filters(at, (1 << 8 * x.itemsize) - 1)
        sums = self.convolve(at, np.subtract(x, x_zero, dtype=filters.dtype), filters)
        scales = self._weight_scales.astype(np.float64) * x_scale / scale_and_zero(self.node.output())[0]
        accumulator = self.biased(at, sums.astype(np.int64))
        return requantized(accumulator, scales, self.node, wide=x.itemsize == 2 and self._sums_in_int64(at))

    def _sums_in_int64(self, at: RunContext) -> bool:
        """For int16 data, the bias has the type of the accumulator."""
        index = self.bias_input
        return index is None or not at.has(index) or at.dtype(index) == np.int64

    def _run_hybrid(self, at: RunContext) -> Array:
        """Each item of the batch is first quantized to int8 by its own range."""
        x, filters = at.array(self.data_input), self._filters(at, 255)
        rows = x.reshape(len(x), math.prod(x.shape[1:]))
        steps, x_scales = quantize_rows(rows, asymmetric=self.quantizes_asymmetrically)
        sums = self.convolve(at, steps.reshape(x.shape).astype(filters.dtype, copy=False), filters)
        scales = x_scales.reshape(-1, *[1] * (x.ndim - 1)) * self._weight_scales
        return activated(self.biased(at, (sums * scales).astype(np.float32, copy=False)), self.node)

    @property
    def quantizes_asymmetrically(self) -> bool:
        return True

    @property
    def _weight_scales(self) -> Array:
        return quantization_of(self.node.input(self.weights_input)).scale.ravel()

    def _filters(self, at: RunContext, largest_input: int) -> Array:
        def prepare() -> Array:
            weights, axis = at.array(self.weights_input), self.output_channel_axis
            zero_point = quantization_of(self.node.input(self.weights_input)).zero_point
            if weights.dtype != np.uint8:  # Signed weights are symmetric, whatever the file says.
                return centered_filters(weights, 0, axis, largest_input)
            if at.dtype(self.data_input).kind == "f":  # Old converters labelled hybrid int8 weights uint8.
                return centered_filters(weights.view(np.int8), 0, axis, largest_input)
            return centered_filters(
                weights, affine.spread(zero_point, weights.shape, axis), axis, largest_input
            )

        return at.prepared("filters", [self.weights_input], prepare)


class LiteConv(LiteConvolution, Conv):
    real_inputs = (0,)

    def windows(self, at: Operands) -> Sequence[Window]:
        return lite_windows(self, self.kernel_shape(at), self.lengths(at))

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        """LiteRT gives an empty output if the window is too long by less than two strides."""
        at.require(length >= 1, _NOT_EMPTY)
        at.require(window.room(length) > -2 * window.stride, MUST_FIT)
        return maximum(window.places(length), 0)

    def with_padding(
        self, at: ShapeContext, lengths: Shape, before: Sequence[int], after: Sequence[int]
    ) -> Node:
        """TFLite has no amounts, only SAME. The caller checks the result's shape, which settles `after`."""
        same = [window.padded_same(length).pad_before for window, length in zip(self.windows(at), lengths)]
        if self.attr("padding", "SAME") != "VALID" or not all(map(at.solver.equal, same, before)):
            raise Broken("the two together are not SAME padding at every size, and the format has no other")
        return self.node.with_attr("padding", "SAME")


@lite_op("CONV_2D")
class LiteConv2D(LiteConv):
    def groups(self, at: Operands) -> Dim:
        channels, taken = self.channels(at), at.shape(1)[3]
        at.require(taken >= 1, "the weights must take some channels")
        at.require(channels >= taken, "the input must have the channels that the weights take")
        return channels // taken

    @property
    def quantizes_asymmetrically(self) -> bool:
        return bool(np.ptp(self._weight_scales))


@lite_op("DEPTHWISE_CONV_2D")
class LiteDepthwiseConv(LiteConv):
    """LiteRT takes the depth multiplier from the shapes, and ignores the option."""

    output_channel_axis = 3
    input_channel_axis = 0

    def groups(self, at: Operands) -> Dim:
        at.require(self.channels(at) >= 1, "the input must have channels")
        return self.channels(at)


@lite_op("CONV_3D")
class LiteConv3D(LiteConv):
    output_channel_axis = 4


@lite_op("TRANSPOSE_CONV")
class LiteTransposeConv(LiteConvolution, ConvTranspose):
    operand_names = ("shape", "weight", "input", "bias")
    rule = "The output has the shape that the first input lists."
    data_input = 2
    bias_input = 3

    def windows(self, at: Operands) -> Sequence[Window]:
        return lite_windows(self, self.kernel_shape(at), self.output_lengths(at))

    def output_lengths(self, at: Operands) -> Shape:
        return tuple([dim for dim in at.dims(0)[1:-1] if dim is not None])

    def shape(self, at: ShapeContext) -> Shape:
        data = at.shape(self.data_input)
        listed = at.dims(0) if at.fact(0).is_small else (None,) * len(data)
        at.require(len(listed) == len(data), "the output shape must have the rank of the input")
        lengths = [at.fresh("size", "a listed output size") if dim is None else dim for dim in listed[1:-1]]
        shape = (data[0], *lengths, self.output_channels(at))
        self._check(at, tuple([size if dim is None else dim for dim, size in zip(listed, shape)]))
        return shape

    def _check(self, at: Operands, output: Shape) -> None:
        batch, *lengths, channels = output
        at.require(eq(batch, at.shape(self.data_input)[0]), "the output must have the input's batch")
        at.require(eq(channels, self.filter_count(at)), "the output must have a channel for each filter")
        windows = lite_windows(self, self.kernel_shape(at), tuple(lengths))
        for window, length, given in zip(windows, lengths, self.lengths(at)):
            at.require(given >= 1, _NOT_EMPTY)
            at.require(eq(window.places(length), given), "convolving the output must give the input's shape")

    def convolve(self, at: RunContext, x: Array, weights: Array) -> Array:
        self._check(at, at.ints(0))
        return super().convolve(at, x, weights)

    def explain(self, at: ShapeContext) -> str:
        return self.rule


@lite_op("CONV_3D_TRANSPOSE")
class LiteConv3DTranspose(LiteTransposeConv):
    output_channel_axis = 3
    input_channel_axis = 4
