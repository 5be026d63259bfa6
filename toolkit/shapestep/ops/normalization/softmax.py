"""Softmax, LogSoftmax and Hardmax."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op, microsoft_op, onnx_op
from shapestep_kernels import affine
from shapestep_kernels import softmax as kernels
from shapestep_kernels.arrays import Array


class SoftmaxLike(Op, ABC):
    """An op that normalizes over one axis, or over several adjacent ones, as softmax does."""

    category = "activation"

    @property
    def axis(self) -> int:
        return int(self.attr("axis", 1 if self.spans_later_axes else -1))

    @property
    def spans_later_axes(self) -> bool:
        """Whether all axes from `axis` on count as one, as they do in ONNX before opset 13."""
        return self.node.dialect == "onnx" and self.node.version < 13

    def axes(self, at: Operands) -> range:
        rank = at.rank(0)
        first = at.axis(self.axis, rank)
        return range(first, rank if self.spans_later_axes else first + 1)

    def shape(self, at: ShapeContext) -> Shape:
        self.axes(at)
        return at.shape(0)

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 5 * product(outputs[0])

    @abstractmethod
    def kernel(self, x: Array, axis: int, out: Array | None) -> Array: ...

    def applied(self, x: Array, axes: range, out: Array | None = None) -> Array:
        if len(axes) == 1:
            return self.kernel(x, axes.start, out)
        runs = x.reshape(*x.shape[: axes.start], math.prod(x.shape[axes.start :]))
        return self.kernel(runs, -1, None).reshape(x.shape)

    def run(self, at: RunContext) -> Array:
        return self.applied(at.array(0), self.axes(at), at.spare(0))


@lite_op("SOFTMAX")
@onnx_op("Softmax")
class Softmax(SoftmaxLike):
    real_inputs = (0,)

    @property
    def beta(self) -> float:
        """A factor on the input."""
        return float(self.attr("beta", 1.0))

    def kernel(self, x: Array, axis: int, out: Array | None) -> Array:
        return kernels.softmax(x if self.beta == 1 else x * self.beta, axis, out=out)


@lite_op("LOG_SOFTMAX")
@onnx_op("LogSoftmax")
class LogSoftmax(SoftmaxLike):
    real_inputs = (0,)

    def kernel(self, x: Array, axis: int, out: Array | None) -> Array:
        return kernels.log_softmax(x, axis, out=out)


@onnx_op("Hardmax")
class Hardmax(SoftmaxLike):
    def kernel(self, x: Array, axis: int, out: Array | None) -> Array:
        return kernels.hardmax(x, axis)


@microsoft_op("QLinearSoftmax")
class QLinearSoftmax(SoftmaxLike):
    @property
    def axis(self) -> int:
        return int(self.attr("axis", -1))

    @property
    def spans_later_axes(self) -> bool:
        return int(self.attr("opset")) < 13

    def kernel(self, x: Array, axis: int, out: Array | None) -> Array:
        return kernels.softmax(x, axis, out=out)

    def run(self, at: RunContext) -> Array:
        # The input's zero point shifts every element alike, which softmax ignores.
        weights = self.applied(affine.dequantize(at.array(0), at.array(1), np.zeros((), int)), self.axes(at))
        return affine.quantize(weights, at.array(3), at.array(4), at.dtype(0))
