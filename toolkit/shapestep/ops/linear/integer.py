"""ONNX's products of integers, whose scales and zero points are inputs."""

import numpy as np

from shapestep.ops import Broken, RunContext, ShapeContext, microsoft_op, onnx_op
from shapestep.ops.linear.dense import GemmProduct
from shapestep.ops.linear.matmul import MatrixProduct
from shapestep_kernels import matmul as kernels
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.linear_quantization import quantize_by_range
from shapestep_kernels.reduction import widened


def _per_row(parameter: Array) -> Array:
    """A left side's scale or zero point, shaped to broadcast: a vector has one entry for each row."""
    return (
        _per_column(parameter)[..., None]
        if parameter.ndim == 1 and parameter.size > 1
        else _per_column(parameter)
    )


def _per_column(parameter: Array) -> Array:
    return widened(parameter.reshape(()) if parameter.size == 1 else parameter)


def _fitted(parameter: Array, side: Array) -> Array:
    """A scale or a zero point that must broadcast to the tensor that it belongs to."""
    pairs = zip(parameter.shape[::-1], side.shape[::-1])
    if parameter.ndim > side.ndim or any(size not in (1, wanted) for size, wanted in pairs):
        raise Broken("each scale and zero point must be one number, or one for each row or column")
    return parameter


class IntegerProduct(MatrixProduct):
    """Sums exact products of two quantized sides."""

    zero_points = (2, 3)
    """The optional inputs that hold each side's zero point."""

    def left_steps(self, at: RunContext) -> Array:
        index = self.zero_points[0]
        left = self.operand(at, 0)
        return kernels.centered(left, _fitted(_per_row(at.array(index)), left) if at.has(index) else 0)

    def sums(self, at: RunContext, left_steps: Array) -> Array:
        index = self.zero_points[1]

        def right() -> kernels.IntegerMatrix:
            zero = _fitted(_per_column(at.array(index)), self.operand(at, 1)) if at.has(index) else 0
            return kernels.IntegerMatrix.of(self.operand(at, 1), zero)

        matrix = at.prepared("right", [self.sides[1], index], right)
        return kernels.integer_matmul(left_steps, matrix, largest=256 ** at.dtype(self.sides[0]).itemsize - 1)


def _scaled(sums: Array, scale: Array, bias: Array | None = None) -> Array:
    result = sums.astype(np.float32, copy=False)
    result *= _fitted(np.asarray(scale), result)
    if bias is not None:
        result += widened(bias)
    return result


def _requantized(sums: Array, scale: Array, zero_point: Array) -> Array:
    limits = np.iinfo(zero_point.dtype)
    steps = np.rint(_scaled(sums, scale)) + _fitted(_per_row(zero_point), sums)
    return np.asarray(np.clip(steps, limits.min, limits.max)).astype(zero_point.dtype)


@onnx_op("MatMulInteger")
class MatMulInteger(IntegerProduct):
    def dtype(self, at: ShapeContext, output: int) -> DType:
        return np.dtype(np.int32)

    def run(self, at: RunContext) -> Array:
        sums = self.sums(at, self.left_steps(at))
        # Only sums that needed float64 can overflow, and those wrap around.
        return (sums.astype(np.int64) if sums.dtype == np.float64 else sums).astype(np.int32)


@onnx_op("QLinearMatMul")
class QLinearMatMul(IntegerProduct):
    sides = (0, 3)
    zero_points = (2, 5)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return at.dtype(7)

    def run(self, at: RunContext) -> Array:
        scale = _per_row(at.array(1)) * _per_column(at.array(4)) / _per_row(at.array(6))
        return _requantized(self.sums(at, self.left_steps(at)), scale, at.array(7))


@microsoft_op("MatMulIntegerToFloat")
class MatMulIntegerToFloat(IntegerProduct):
    zero_points = (4, 5)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return at.dtype(2)

    def run(self, at: RunContext) -> Array:
        scale = _per_column(at.array(2)) * _per_column(at.array(3))
        result = _scaled(self.sums(at, self.left_steps(at)), scale, at.optional(6))
        return result.astype(at.dtype(2), copy=False)


@microsoft_op("DynamicQuantizeMatMul")
class DynamicQuantizeMatMul(IntegerProduct):
    def run(self, at: RunContext) -> Array:
        steps, scale, zero_point = quantize_by_range(at.array(0))
        sums = self.sums(at, kernels.centered(steps, zero_point))
        return _scaled(sums, scale * _per_column(at.array(2)), at.optional(4))


@microsoft_op("QGemm")
class QGemm(IntegerProduct, GemmProduct):
    sides = (0, 3)
    zero_points = (2, 5)
    addend = 6

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return at.dtype(8) if at.has(8) else np.dtype(np.float32)

    def run(self, at: RunContext) -> Array:
        sums = self.sums(at, self.left_steps(at))
        if at.has(self.addend):
            sums = sums.astype(np.float64) + at.array(self.addend)
        scale = self.attr("alpha", 1.0) * _per_row(at.array(1)) * _per_column(at.array(4))
        if not at.has(8):
            return _scaled(sums, scale)
        return _requantized(sums, scale / _per_row(at.array(7)), at.array(8))
