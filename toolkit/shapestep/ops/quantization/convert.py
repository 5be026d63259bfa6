"""Quantize and Dequantize. ONNX passes scales as inputs; TFLite keeps them on the tensors."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape, all_of, any_of, ceil_div, eq
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ir import Quantization
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.fused import output_dtype, quantization_of, saturated, scale_and_zero
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import lite_op, microsoft_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise.base import steps_of
from shapestep_kernels import affine, integer_elementwise, linear_quantization
from shapestep_kernels.arrays import Array, DType


class Conversion(Op):
    """What quantizing and dequantizing share."""

    category = "quantize"
    rule = "Converts each element, so the shape stays."

    def quantization(self, at: Operands) -> Quantization | None:
        """The quantization of the integer side; None for TFLite's DEQUANTIZE of float16."""
        raise NotImplementedError

    def target(self, at: Operands) -> DType:
        """The output's type."""
        return output_dtype(self.node)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.target(at)

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


class Quantize(Conversion):
    """From reals to integers. In TFLite its input may also be quantized, with another scale."""


class Dequantize(Conversion):
    """From integers to reals."""

    def convert(self, at: RunContext) -> Array:
        raise NotImplementedError

    def run(self, at: RunContext) -> Outputs:
        if self.node.input(0).constant is None:
            return self.convert(at)
        return at.prepared("reals", range(len(at.inputs)), lambda: _frozen(self.convert(at)))


class _ScaledByInputs(Conversion):
    """ONNX's convention: the scale is input 1, and the zero point, if any, is input 2."""

    operand_names = ("input", "scale", "zero")

    def quantization(self, at: Operands) -> Quantization:
        scale = at.array(1)
        zero_point = at.array(2) if at.has(2) else np.zeros(scale.shape, np.uint8)
        axis = at.axis(self.attr("axis", 1), at.rank(0)) if scale.size != 1 else 0
        return Quantization(scale, zero_point, axis, self.attr("block_size", 0))

    def spread(self, at: RunContext) -> tuple[Array, Array]:
        """The scale and the zero point, shaped to broadcast against input 0."""
        q, shape = self.quantization(at), at.shape(0)
        at.require(q.zero_point.size in (1, q.scale.size), "there must be one zero point for each scale")
        scale, zero_point = (affine.spread(x, shape, q.axis, q.block_size) for x in (q.scale, q.zero_point))
        return scale, zero_point

    def shape(self, at: ShapeContext) -> Shape:
        shape, scales = at.shape(0), at.fact(1).shape
        if scales is None or scales in ((), (1,)):
            return shape
        axis, block_size = self.attr("axis", 1), self.attr("block_size", 0)
        if len(scales) == 1 and not block_size:
            matches = eq(scales[0], shape[axis]) if -len(shape) <= axis < len(shape) else False
            why = f"there must be one scale, or one for each index of axis {axis}"
            at.require(any_of(eq(scales[0], 1), matches), why)
            return shape
        at.require(block_size > 0, "a scale with several axes needs a block size")
        at.require(len(scales) == len(shape), "the scales of blocks must have the rank of the input")
        axis = at.axis(axis, len(shape))
        blocks = (*shape[:axis], ceil_div(shape[axis], block_size), *shape[axis + 1 :])
        why = f"there must be one scale for each block of {block_size} along axis {axis}"
        at.require(all_of(*map(eq, scales, blocks)), why)
        return shape


@onnx_op("QuantizeLinear")
@microsoft_op("QuantizeLinear")
class QuantizeLinear(_ScaledByInputs, Quantize):
    def target(self, at: Operands) -> DType:
        code = self.attr("output_dtype", 0)
        return at.dtype(2) if at.has(2) else dtype_from_code(code) if code else np.dtype(np.uint8)

    def run(self, at: RunContext) -> Outputs:
        x, (scale, zero_point) = at.array(0), self.spread(at)
        if code := self.attr("precision", 0):
            x, scale = x.astype(dtype_from_code(code)), scale.astype(dtype_from_code(code))
        elif scale.itemsize == 1:  # float8_e8m0fnu has no arithmetic of its own.
            scale = scale.astype(np.float32)
        saturate = bool(self.attr("saturate", 1))
        return linear_quantization.quantize(x, scale, zero_point, self.target(at), saturate=saturate)


@onnx_op("DequantizeLinear")
@microsoft_op("DequantizeLinear")
class DequantizeLinear(_ScaledByInputs, Dequantize):
    def target(self, at: Operands) -> DType:
        code = self.attr("output_dtype", 0)
        return dtype_from_code(code) if code else at.dtype(1)

    def convert(self, at: RunContext) -> Array:
        return linear_quantization.dequantize(at.array(0), *self.spread(at), self.target(at))


@lite_op("QUANTIZE")
class LiteQuantize(Quantize):
    def quantization(self, at: Operands) -> Quantization:
        return quantization_of(self.node.output())

    def run(self, at: RunContext) -> Outputs:
        x, q = at.array(0), self.quantization(at)
        if x.dtype.kind == "f":
            return affine.quantize(x, q.scale, q.zero_point, self.target(at), q.axis, q.block_size)
        scale = scale_and_zero(self.node.output())[0]
        return saturated(integer_elementwise.requantize(steps_of(self.node.input(0), x), scale), self.node)


@lite_op("DEQUANTIZE")
class LiteDequantize(Dequantize):
    def quantization(self, at: Operands) -> Quantization | None:
        return None if at.dtype(0).kind == "f" else self.node.input(0).quantization

    def convert(self, at: RunContext) -> Array:
        x, q = at.array(0), self.quantization(at)
        reals = x if q is None else affine.dequantize(x, q.scale, q.zero_point, q.axis, q.block_size)
        return reals.astype(self.target(at), copy=False)


@onnx_op("DynamicQuantizeLinear")
class DynamicQuantize(Op):
    category = "quantize"
    rule = "Converts each element, so the shape stays; the scale and the zero point are scalars."

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(np.float32 if output == 1 else np.uint8)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate((at.fact(0).shape, (), ()))]

    def run(self, at: RunContext) -> Outputs:
        return linear_quantization.quantize_by_range(at.array(0))


@lite_op("FAKE_QUANT")
class FakeQuantize(Op):
    category = "quantize"
    rule = "Rounds each element to a grid, so the shape stays."

    def run(self, at: RunContext) -> Outputs:
        at.require(self.attr("num_bits") >= 1, "num_bits must be at least 1")
        levels = int(self.attr("narrow_range", False)), (1 << self.attr("num_bits")) - 1
        return linear_quantization.fake_quantize(at.array(0), self.attr("min"), self.attr("max"), *levels)


def _frozen(array: Array) -> Array:
    """A view that no later node will overwrite, for a result that is kept between runs."""
    view = array.view()
    view.flags.writeable = False
    return view
