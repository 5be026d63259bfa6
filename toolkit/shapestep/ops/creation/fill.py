"""Tensors whose contents are plain from the node: one repeated value, a diagonal, a literal."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Expr, Shape, format_shape
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ir import Weights
from shapestep.ops import Broken, Extent, Fact, Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.scalars import scalar
from shapestep.ops.elementwise.scalars import has_formulas
from shapestep_kernels.arrays import Array, DType


class Fill(Op):
    """One value, repeated."""

    grows_from_sizes = True
    rule = "Has the shape that its first input lists."

    def value(self, at: Operands) -> Array:
        """The value as a 0-d array. During inference, raises `Unknown` unless it is a constant."""
        raise NotImplementedError

    def formula(self, at: ShapeContext) -> Dim | None:
        """The value as a number or a formula; None if it depends on data."""
        value: Dim = self.value(at).item()
        return value

    def sizes(self, at: RunContext) -> tuple[int, ...]:
        return at.ints(0)

    def shape(self, at: ShapeContext) -> Shape:
        return at.sizes(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        fact, value = Fact(self.dtype(at, 0), self.shape(at)), self.formula(at)
        if value is None or fact.dtype is None or self.is_quantized:
            return [fact]
        if fact.is_small and fact.static_shape is not None and fact.dtype.kind in "biuf":
            return [Fact.holding(fact.dtype, np.full(fact.static_shape, value, object))]
        if isinstance(value, int | float) and float(value).is_integer():
            value = int(value)
        is_whole = isinstance(value, int | Expr) and has_formulas(fact.dtype)
        return [Fact(fact.dtype, fact.shape, extent=Extent(value, value) if is_whole else None)]

    def explain(self, at: ShapeContext) -> str:
        if not at.fact(0).has_elements or None in at.dims(0):
            return self.rule
        return f"Fills the shape {format_shape(self.shape(at))} with one value."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run(self, at: RunContext) -> Array:
        value = self.value(at)
        return np.full(self.sizes(at), value, value.dtype)

    def run_quantized(self, at: RunContext) -> Array:
        return self.run(at)


@onnx_op("ConstantOfShape")
class OnnxConstantOfShape(Fill):
    def value(self, at: Operands) -> Array:
        weights: Weights | None = self.attr("value", None)
        at.require(weights is None or weights.size == 1, "its value must be one number")
        return np.zeros((), np.float32) if weights is None else weights.array.reshape(())

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.value(at).dtype


@lite_op("FILL")
class LiteFill(Fill):
    scalar_inputs = (1,)

    def value(self, at: Operands) -> Array:
        return at.array(1).reshape(())

    def formula(self, at: ShapeContext) -> Dim | None:
        return scalar(at, 1)


@lite_op("ZEROS_LIKE")
class LiteZerosLike(Fill):
    rule = Op.rule

    def value(self, at: Operands) -> Array:
        return np.zeros((), at.dtype(0))

    def sizes(self, at: RunContext) -> tuple[int, ...]:
        return at.shape(0)

    def shape(self, at: ShapeContext) -> Shape:
        return at.shape(0)

    def explain(self, at: ShapeContext) -> str:
        return self.rule


@onnx_op("EyeLike")
class OnnxEyeLike(Op):
    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._dtype(at)

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) == 2, "its input must be a matrix")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        rows, columns = at.shape(0)
        return np.eye(rows, columns, self.attr("k", 0), bool).astype(self._dtype(at))

    def _dtype(self, at: Operands) -> DType:
        code = self.attr("dtype", None)
        return at.dtype(0) if code is None else dtype_from_code(code)


@onnx_op("Constant")
class OnnxConstant(Op):
    """The reader makes constants of these, except where a function's caller supplies the attribute."""

    rule = "Has the shape of the value that it holds."

    def weights(self) -> Weights:
        if len(self.node.attrs) != 1:
            raise Broken("it must have exactly one value")
        [(key, value)] = self.node.attrs.items()
        if isinstance(value, Weights):
            return value
        dtypes = {"value_int": np.int64, "value_float": np.float32, "value_string": object}
        return Weights.of(value, dtypes[key.removesuffix("s")])

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.weights().dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact.of(self.weights())]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run(self, at: RunContext) -> Array:
        return self.weights().array
