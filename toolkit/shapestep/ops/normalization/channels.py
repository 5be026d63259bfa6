"""Normalization with parameters for each channel: over the batch, a sample, or a group of channels."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext, lite_op, microsoft_op, onnx_op
from shapestep.ops.core.fitting import ranked, require_broadcasts_to, require_shape
from shapestep.ops.core.fused import activated
from shapestep.ops.normalization.layer import Standardizing
from shapestep_kernels import normalization as kernels
from shapestep_kernels.activations import swish
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.reduction import widened

_ONE_EACH = "the parameters must have one element for each channel"


@onnx_op("BatchNormalization")
class BatchNorm(Standardizing):
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`, with the channels on axis 1."""

    MEAN = 3
    VARIANCE = 4

    @property
    def is_training(self) -> bool:
        """Whether it uses the batch's own statistics, and outputs updated running ones."""
        if "training_mode" in self.node.attrs:
            return bool(self.attr("training_mode"))
        return any(self.node.outputs[1:])

    @property
    def is_per_channel(self) -> bool:
        """False for the form, gone since opset 9, that has parameters for each element of a sample."""
        return bool(self.attr("spatial", 1))

    def _parameter_shape(self, at: Operands) -> Shape:
        shape = at.shape(0)
        at.require(len(shape) >= 1, "the input must have a batch axis")
        return (shape[1:2] if self.is_per_channel else shape[1:]) or (1,)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(self.MEAN if output else 0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        each = self._parameter_shape(at)
        for index in (self.GAIN, self.BIAS, self.MEAN, self.VARIANCE):
            require_shape(at, at.shape(index), each, _ONE_EACH)
        outputs = range(len(self.node.outputs))
        return [Fact(self.dtype(at, index), each if index else at.shape(0)) for index in outputs]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return super().flops(inputs, outputs) if self.is_training else 2 * product(outputs[0])

    def run(self, at: RunContext) -> Outputs:
        x = at.array(0)
        axes = (0, *range(2, x.ndim)) if self.is_per_channel else (0,)
        spread = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        gain, bias, mean, variance = (parameter.reshape(spread) for parameter in at.inputs[1:5])
        if not self.is_training:
            return kernels.batch_norm(x, gain, bias, mean, variance, epsilon=self.epsilon)
        batch = kernels.standardize(x, axes, gain, bias, epsilon=self.epsilon)
        momentum = self.attr("momentum", 0.9)
        statistics = (
            widened(mean) * momentum + batch.mean * (1 - momentum),
            widened(variance) * momentum + batch.variance * (1 - momentum),
            batch.mean,
            batch.inverse_deviation,  # The "saved variance" of the opsets before 14, as onnxruntime has it.
        )
        return batch.output, *(each.reshape(at.shape(self.MEAN)).astype(mean.dtype) for each in statistics)


@onnx_op("GroupNormalization", since=21)
class GroupNorm(Standardizing):
    """Standardizes each group of channels in each sample."""

    @property
    def channel_axis(self) -> int:
        return 1

    def groups(self, channels: Dim) -> Dim:
        return int(self.attr("num_groups"))

    def check(self, at: Operands, channels: Dim) -> None:
        self.check_parameters(at, channels)
        at.require(eq(channels % self.groups(channels), 0), "the channels must split into equal groups")

    def check_parameters(self, at: Operands, count: Dim) -> None:
        for index in (self.GAIN, self.BIAS):
            require_shape(at, at.shape(index), (count,), _ONE_EACH)

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.shape(0)
        at.require(len(shape) >= 2, "the input must have a batch axis and a channel axis")
        self.check(at, shape[self.channel_axis])
        return shape

    def run(self, at: RunContext) -> Array:
        x = np.moveaxis(at.array(0), self.channel_axis, 1)
        self.check(at, x.shape[1])
        groups, gain, bias = self.groups(x.shape[1]), at.array(self.GAIN), at.array(self.BIAS)
        assert isinstance(groups, int)
        result = kernels.group_norm(x, gain, bias, groups=groups, epsilon=self.epsilon)
        return np.moveaxis(result, 1, self.channel_axis)


@onnx_op("GroupNormalization")
class GroupNorm18(GroupNorm):
    """Until opset 21, the gain and the bias have one element for each group."""

    def check_parameters(self, at: Operands, count: Dim) -> None:
        for index in (self.GAIN, self.BIAS):
            why = "the parameters must have one element for each group"
            require_shape(at, at.shape(index), (self.groups(count),), why)


@microsoft_op("GroupNorm")
class FusedGroupNorm(GroupNorm):
    @property
    def channel_axis(self) -> int:
        return -1 if self.attr("channels_last", 1) else 1

    def groups(self, channels: Dim) -> Dim:
        return int(self.attr("groups"))

    def run(self, at: RunContext) -> Array:
        result = super().run(at)
        return swish(result, alpha=1) if self.attr("activation") else result


@onnx_op("InstanceNormalization")
class InstanceNorm(GroupNorm):
    """Standardizes each channel of each sample."""

    def groups(self, channels: Dim) -> Dim:
        return channels

    def check(self, at: Operands, channels: Dim) -> None:
        at.require(at.rank(0) >= 3, "the input must have a spatial axis")
        self.check_parameters(at, channels)


@lite_op("INSTANCE_NORM")
class CircleInstanceNorm(Standardizing):
    """Over the height and width of NHWC, or the last axis of `[batch, channels, length]`."""

    def _axes(self, at: Operands) -> tuple[int, ...]:
        shape = ranked(at, 0, "the input", 3, 4)
        axes, channels = ((1, 2), shape[3]) if len(shape) == 4 else ((2,), shape[1])
        for index in (self.GAIN, self.BIAS):
            require_broadcasts_to(at, (product(at.shape(index)),), (channels,), _ONE_EACH)
        return axes

    def shape(self, at: ShapeContext) -> Shape:
        self._axes(at)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        x, axes = at.array(0), self._axes(at)
        gain, bias = (
            at.array(index).reshape((-1,) if x.ndim == 4 else (-1, 1)) for index in (self.GAIN, self.BIAS)
        )
        return activated(kernels.standardize(x, axes, gain, bias, epsilon=self.epsilon).output, self.node)
