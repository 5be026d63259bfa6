"""What all convolutions share: filters, groups and a bias, and the two directions in which they run."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops.core.fused import activated
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.spatial.window import Windowed
from shapestep_kernels import convolution
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened
from shapestep_kernels.windows import Slide


class Convolution(Windowed):
    """Any convolution, integer and transposed ones included. Passes want `Conv` or `ConvTranspose`."""

    category = "layer"
    rule = "Each spatial axis becomes (length + padding - window) // stride + 1."
    weights_input: ClassVar[int] = 1
    bias_input: ClassVar[int | None] = 2
    output_channel_axis: ClassVar[int] = 0
    """The weights' axis of output channels. In ONNX's ConvTranspose it holds those of one group."""
    input_channel_axis: ClassVar[int] = 1

    def groups(self, at: Operands) -> Dim:
        groups: int = self.attr("group", 1)
        at.require(groups >= 1, "there must be at least one group")
        return groups

    def kernel_shape(self, at: Operands) -> Shape:
        shape = at.shape(self.weights_input)
        at.require(len(shape) == at.rank(self.data_input), "the weights must have the rank of the input")
        channel_axes = (self.output_channel_axis, self.input_channel_axis)
        return tuple([size for axis, size in enumerate(shape) if axis not in channel_axes])

    def filter_count(self, at: Operands) -> Dim:
        """The number of output channels, once the weights are known to suit the input."""
        shape, groups = at.shape(self.weights_input), self.groups(at)
        taken, count = shape[self.input_channel_axis] * groups, shape[self.output_channel_axis]
        at.require(eq(self.channels(at), taken), "the input must have the channels that the weights take")
        at.require(eq(count % groups, 0), "the output channels must divide into the groups")
        return count

    def output_channels(self, at: ShapeContext) -> Dim:
        count = self.filter_count(at)
        if self.bias_input is not None and at.has(self.bias_input):
            bias = at.fact(self.bias_input).shape
            if bias is not None:
                return at.same(count, product(bias), "the bias must have one element for each output channel")
        return count

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return self._multiply_adds(outputs[0], inputs[self.weights_input]) * 2

    def _multiply_adds(self, grid: Shape | None, weights: Shape | None) -> Dim:
        """Every weight is used once at each position of `grid`."""
        if grid is None or weights is None:
            return 0
        channels = self.channel_axis % len(grid)
        return product([*grid[:channels], *grid[channels + 1 :], *weights])

    def convolve(self, at: RunContext, x: Array, weights: Array) -> Array:
        """The sums of products, for float `x` and `weights` that are laid out as the node's inputs are."""
        first = self.channel_axis == 1
        kernel = convolution.conv_channels_first if first else convolution.conv_channels_last
        if (self.output_channel_axis, self.input_channel_axis) != (0, 1):
            weights = np.moveaxis(weights, (self.output_channel_axis, self.input_channel_axis), (0, 1))
        return kernel(x, weights, *at.settled(lambda: (self.slides(at), self.checked_groups(at)), ()))

    def checked_groups(self, at: RunContext) -> int:
        self.filter_count(at)
        return numbers([self.groups(at)])[0]

    def by_channel(self, values: Array, rank: int) -> Array:
        """One value for each output channel, shaped to broadcast against an output of this rank."""
        return values.reshape(-1, *[1] * (rank - 2 if self.channel_axis == 1 else 0))

    def biased(self, at: RunContext, sums: Array) -> Array:
        """Add the bias in place."""
        if self.bias_input is not None and at.has(self.bias_input):
            sums += self.by_channel(at.array(self.bias_input), sums.ndim)
        return sums

    def run(self, at: RunContext) -> Array:
        x, index = at.array(self.data_input), self.weights_input
        weights = at.prepared("weights", [index], lambda: widened(at.array(index)))
        sums = self.biased(at, self.convolve(at, widened(x), weights))
        return activated(sums, self.node).astype(x.dtype, copy=False)


class TransposedConvolution(Convolution):
    """The window slides over the output, with one position for each input element."""

    rule = "Each spatial axis becomes (length - 1) * stride + window - padding."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return self._multiply_adds(inputs[self.data_input], inputs[self.weights_input]) * 2

    def explain(self, at: ShapeContext) -> str:
        axes = zip(self.windows(at), self.lengths(at), map(at.solver.simplify, self.output_lengths(at)))
        parts = [f"A {window} spreads {length} elements over {reach}." for window, length, reach in axes]
        return " ".join(dict.fromkeys(parts))

    def slides(self, at: RunContext) -> list[Slide]:
        return [window.slide(length) for window, length in zip(self.windows(at), self.lengths(at))]

    def convolve(self, at: RunContext, x: Array, weights: Array) -> Array:
        filters = np.moveaxis(weights, (self.input_channel_axis, self.output_channel_axis), (0, 1))
        lengths = numbers(self.output_lengths(at))
        x = np.moveaxis(x, self.channel_axis, 1)
        y = convolution.conv_transpose(x, filters, self.slides(at), lengths, self.checked_groups(at))
        return np.ascontiguousarray(np.moveaxis(y, 1, self.channel_axis))
