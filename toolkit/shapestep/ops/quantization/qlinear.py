"""onnxruntime's elementwise ops on quantized tensors. Each tensor is followed by its scale and zero point."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Shape
from shapestep.ops.core.op import Op
from shapestep.ops.core.registry import microsoft_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels import activations
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.linear_quantization import dequantize, quantize


class _QLinear(Op):
    rule = "Broadcasts its quantized inputs against each other, aligned at the last axis."
    tensors: ClassVar[Sequence[int]] = (0, 3)
    """Where the quantized inputs are. The output's scale and zero point follow those of the last."""

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(self.tensors[0]).dtype

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(*map(at.shape, sorted({0, *self.tensors})))

    def on_reals(self, at: RunContext, reals: Sequence[Array]) -> Array:
        raise NotImplementedError

    def run(self, at: RunContext) -> Outputs:
        reals = [dequantize(at.array(i), *_scaling(at, i + 1), np.dtype(np.float32)) for i in self.tensors]
        return quantize(
            self.on_reals(at, reals), *_scaling(at, self.tensors[-1] + 3), at.dtype(self.tensors[0])
        )


@microsoft_op("QLinearAdd")
class QLinearAdd(_QLinear):
    def on_reals(self, at: RunContext, reals: Sequence[Array]) -> Array:
        return np.asarray(reals[0] + reals[1])


@microsoft_op("QLinearMul")
class QLinearMul(_QLinear):
    def on_reals(self, at: RunContext, reals: Sequence[Array]) -> Array:
        return np.asarray(reals[0] * reals[1])


@microsoft_op("QLinearWhere")
class QLinearWhere(_QLinear):
    tensors = (1, 4)

    def on_reals(self, at: RunContext, reals: Sequence[Array]) -> Array:
        return np.where(at.array(0), reals[0], reals[1])


class _QLinearUnary(_QLinear):
    category = "activation"
    rule = "Works on each element, so the shape stays."
    tensors = (0,)


@microsoft_op("QLinearSigmoid")
class QLinearSigmoid(_QLinearUnary):
    def on_reals(self, at: RunContext, reals: Sequence[Array]) -> Array:
        return activations.sigmoid(reals[0])


@microsoft_op("QLinearLeakyRelu")
class QLinearLeakyRelu(_QLinearUnary):
    def on_reals(self, at: RunContext, reals: Sequence[Array]) -> Array:
        return activations.leaky_relu(reals[0], alpha=self.attr("alpha", 0.01))


def _scaling(at: RunContext, index: int) -> tuple[Array, Array | None]:
    """The scale at `index` and the zero point after it, as scalars."""
    zero_point = at.optional(index + 1)
    return at.array(index).reshape(()), None if zero_point is None else zero_point.reshape(())
