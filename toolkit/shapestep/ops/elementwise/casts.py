"""Ops that change a tensor's type, and those that change nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Dim, Scalar, Shape, ne, select, trunc
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ops.core.fact import Extent, Fact
from shapestep.ops.core.fused import output_dtype
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken, Operands, Unknown
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise import scalars
from shapestep.ops.elementwise.base import Unary
from shapestep_kernels import casts
from shapestep_kernels.arrays import Array, DType


class Cast(Unary):
    is_exact = True
    category = "quantize"
    rule = "Converts each element, so the shape stays."
    rounds = True

    def target(self, at: Operands) -> DType:
        """The type to convert to."""
        return output_dtype(self.node)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        try:
            return self.target(at)
        except Unknown:
            return None

    def evaluate_numbers(self, at: ShapeContext, arrays: list[Array]) -> Array | None:
        return casts.cast(arrays[0], self.target(at))

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        value: Any = values[0]
        source, target = at.dtype(0).kind, self.target(at).kind
        if source == target == "b":
            condition: Scalar = value
            return condition
        if source == "b":
            value = select(value, 1, 0)
        if target == "b":
            return scalars.real_ne(value, 0.0) if source == "f" else ne(value, 0)
        converted: Scalar = trunc(value) if source == "f" and target != "f" else value
        return converted

    def extent(self, at: ShapeContext) -> Extent | None:
        extent = at.extent(0)
        return extent if extent is not None and scalars.fits(at, *extent, self.target(at)) else None

    def run(self, at: RunContext) -> Outputs:
        saturate, round_mode = bool(self.attr("saturate", 1)), self.attr("round_mode", "up")
        try:
            return casts.cast(at.array(0), self.target(at), saturate=saturate, round_mode=round_mode)
        except casts.NotANumber as error:
            raise Broken(str(error)) from error

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


lite_op("CAST", "STABLEHLO_CONVERT")(Cast)


@onnx_op("Cast", since=6)
class OnnxCast(Cast):
    def target(self, at: Operands) -> DType:
        return dtype_from_code(self.attr("to"))


@onnx_op("CastLike")
class CastLike(Cast):
    def target(self, at: Operands) -> DType:
        return at.dtype(1)


@lite_op("BITCAST")
class BitCast(Op):
    rule = "Reads the same bytes as another type: a narrower one adds a last axis, a wider one uses it up."

    def target(self, at: Operands) -> DType:
        return output_dtype(self.node)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.target(at)

    def shape(self, at: ShapeContext) -> Shape:
        shape, before, after = at.shape(0), at.dtype(0).itemsize, self.target(at).itemsize
        if before >= after:
            return shape if before == after else (*shape, before // after)
        at.require(len(shape) >= 1, "a scalar has too few bytes for the wider type")
        at.same(shape[-1], after // before, "the last axis must hold the bytes of one wider element")
        return shape[:-1]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run(self, at: RunContext) -> Outputs:
        return casts.reinterpret(at.array(0), self.target(at))

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


@onnx_op("BitCast")
class OnnxBitCast(BitCast):
    rule = "Reads the same bits as another type, so the shape stays."

    def target(self, at: Operands) -> DType:
        target = dtype_from_code(self.attr("to"))
        at.require(target.itemsize == at.dtype(0).itemsize, "the two types must have the same width")
        return target


class _Unchanged(Op):
    rule = "Passes its input on unchanged."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [at.fact(0)]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run(self, at: RunContext) -> Outputs:
        datum: Outputs = at.inputs[0]
        return datum

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


@onnx_op("Identity")
class Identity(_Unchanged):
    """Its input may also be a sequence or an optional."""


@lite_op("DENSIFY")
class Densify(_Unchanged):
    """Not an `Identity` that may be removed: its input is dense to us, but sparse in the file."""


@onnx_op("Dropout")
class Dropout(Op):
    """Passes its input on, unless it is in training mode. Its second output says which elements it kept."""

    rule = "The output and the mask have the shape of the input."
    scalar_inputs = (1, 2)

    @property
    def may_train(self) -> bool:
        """Whether it might drop anything."""
        mode = self.node.inputs[2] if len(self.node.inputs) > 2 else None
        return mode is not None and (mode.constant is None or bool(mode.constant.array.any()))

    @property
    def is_pure(self) -> bool:
        return not self.may_train

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(bool) if output and self.node.version >= 10 else at.fact(0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        result = Fact(self.dtype(at, 0), at.shape(0)) if self.may_train else at.fact(0)
        return [result, Fact(self.dtype(at, 1), result.shape)][: len(self.node.outputs)]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return super().flops(inputs, outputs) if self.may_train else 0

    def run(self, at: RunContext) -> Outputs:
        x = at.array(0)
        if not (at.has(2) and at.array(2).any()):
            return x, np.broadcast_to(np.ones((), bool if self.node.version >= 10 else x.dtype), x.shape)
        ratio = float(at.array(1).item()) if at.has(1) else 0.5
        at.require(0 <= ratio < 1, "the ratio must be at least 0 and less than 1")
        seed = self.attr("seed", None)
        # With a seed, the legacy generator draws what onnx's reference implementation draws.
        generator = at.machine.rng if seed is None else np.random.RandomState(seed % 2**32)
        kept = np.asarray(generator.uniform(size=x.shape) >= ratio)
        return np.asarray(x * kept / (1 - ratio), x.dtype), kept
