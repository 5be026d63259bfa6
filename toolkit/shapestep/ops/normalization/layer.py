"""Normalization over a tensor's last axes, as in transformers."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep_kernels.arrays import DType
from shapestep_kernels.normalization import Normalized, standardize


class Standardizing(Op):
    """An op that divides by a deviation, then applies a gain and perhaps a bias."""

    category = "normalize"
    operand_names: ClassVar[Sequence[str]] = ("input", "scale", "bias", "mean", "variance")
    GAIN = 1
    BIAS = 2

    @property
    def epsilon(self) -> float:
        """What is added to the variance."""
        return float(self.attr("epsilon", 1e-5))

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 7 * product(outputs[0])


class TrailingNorm(Standardizing):
    """Standardizes over all axes from `axis` on. Any outputs after the first are its statistics."""

    centers: ClassVar[bool]
    """Whether the mean is taken off."""

    @property
    def axis(self) -> int:
        return int(self.attr("axis", -1))

    def axes(self, at: Operands) -> tuple[int, ...]:
        rank = at.rank(0)
        return tuple(range(at.axis(self.axis, rank), rank))

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.statistics_dtype if output else super().dtype(at, output)

    @property
    def statistics_dtype(self) -> DType:
        if self.attr("stash_type", 1) in (0, 1):  # Some exporters write 0, which onnxruntime ignores.
            return np.dtype(np.float32)
        from shapestep.formats.onnx.dtypes import dtype_from_code

        return np.dtype(dtype_from_code(self.attr("stash_type")))

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape, axes = at.shape(0), self.axes(at)
        for axis in axes:
            at.require(shape[axis] >= 1, "there must be something to normalize")
        for index, name in ((self.GAIN, "gain"), (self.BIAS, "bias")):
            if at.has(index) and (given := at.fact(index).shape) is not None:
                require_broadcasts_to(at, given, shape, f"the {name} must broadcast to the input")
        statistics = shape[: axes[0]] + (1,) * len(axes)
        outputs = range(len(self.node.outputs))
        return [Fact(self.dtype(at, index), statistics if index else shape) for index in outputs]

    def normalized(self, at: RunContext) -> Normalized:
        x, gain, bias = at.array(0), at.optional(self.GAIN), at.optional(self.BIAS)
        return standardize(x, self.axes(at), gain, bias, epsilon=self.epsilon, center=self.centers)


@onnx_op("LayerNormalization")
class LayerNorm(TrailingNorm):
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`."""

    centers = True

    def run(self, at: RunContext) -> Outputs:
        result, dtype = self.normalized(at), self.statistics_dtype
        return result.output, result.mean.astype(dtype), result.inverse_deviation.astype(dtype)


@lite_op("RMS_NORM")
class RmsNorm(TrailingNorm):
    """`x / sqrt(mean(x * x) + epsilon) * gain`."""

    centers = False

    def run(self, at: RunContext) -> Outputs:
        result = self.normalized(at)
        return result.output, result.inverse_deviation.astype(self.statistics_dtype)


@onnx_op("RMSNormalization", "SimplifiedLayerNormalization")
class OnnxRmsNorm(RmsNorm):
    """Its output has the type of the gain, not of the input."""

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return super().dtype(at, output) if output else at.fact(self.GAIN).dtype

    def normalized(self, at: RunContext) -> Normalized:
        result = super().normalized(at)
        return result._replace(output=result.output.astype(at.dtype(self.GAIN), copy=False))
