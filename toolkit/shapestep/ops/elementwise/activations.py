"""Activation functions, and Clip."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Scalar, Shape, clamp, maximum, minimum, real_max, real_min
from shapestep.ops.core.fact import Extent
from shapestep.ops.core.operands import Operands, Unknown
from shapestep.ops.core.registry import lite_op, microsoft_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise.base import Binary, Elementwise, Tabulated, Unary
from shapestep_kernels import activations, arithmetic, integer_elementwise
from shapestep_kernels.arrays import Array


class Activation(Unary):
    category = "activation"


@onnx_op("Relu")
@lite_op("RELU")
class Relu(Activation):
    kernel = activations.relu
    overwrites = True
    on_integers = staticmethod(lambda x: maximum(x, 0))
    on_reals = staticmethod(lambda x: real_max(x, 0))
    on_steps = integer_elementwise.requantize
    clamp = (0, math.inf)


class Clip(Activation):
    """`min(max(x, low), high)`, where each limit is one number."""

    is_exact = True
    on_steps = integer_elementwise.requantize

    def limits(self, at: Operands) -> tuple[float | None, float | None]:
        """The lower and the upper limit; None where there is none."""
        return self.clamp

    def run(self, at: RunContext) -> Outputs:
        x = at.array(0)
        return arithmetic.clip(x, *self.limits(at), out=self.spare(at, [x]) if x.dtype.kind == "f" else None)

    def limit_formulas(self, at: ShapeContext) -> Sequence[Any]:
        """The limits as numbers or formulas. Raises `Unknown` if one depends on data."""
        return self.limits(at)

    def element(self, at: ShapeContext, *values: Any) -> Scalar | None:
        return None if values[0] is None else self.formula_as_stored(at, values)

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        try:
            low, high = self.limit_formulas(at)
        except Unknown:
            return None
        larger: Callable[..., Scalar] = real_max if at.dtype(0).kind == "f" else maximum
        smaller: Callable[..., Scalar] = real_min if at.dtype(0).kind == "f" else minimum
        raised = larger(*values) if low is None else larger(*values, low)
        return raised if high is None else smaller(raised, high)

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        return (1,)


@onnx_op("Clip")
class OnnxClipByAttributes(Clip):
    def limits(self, at: Operands) -> tuple[float | None, float | None]:
        largest = float(np.finfo(np.float32).max)
        return self.attr("min", -largest), self.attr("max", largest)


@onnx_op("Clip", since=11)
class OnnxClip(Clip):
    operand_names = ("input", "min", "max")
    scalar_inputs = (1, 2)

    def limits(self, at: Operands) -> tuple[float | None, float | None]:
        low, high = (at.array(index).item() if at.has(index) else None for index in (1, 2))
        return low, high

    def limit_formulas(self, at: ShapeContext) -> Sequence[Any]:
        if any(at.has(index) and at.dims(index)[0] is None for index in (1, 2)):
            raise Unknown("the limits")
        return [at.dims(index)[0] if at.has(index) else None for index in (1, 2)]


@lite_op("RELU6")
class Relu6(Clip):
    clamp = (0, 6)


@lite_op("RELU_N1_TO_1")
class ReluMinusOneToOne(Clip):
    clamp = (-1, 1)


@lite_op("RELU_0_TO_1")
class ReluZeroToOne(Clip):
    clamp = (0, 1)


@lite_op("STABLEHLO_CLAMP")
class StablehloClamp(Elementwise):
    """Its limits are tensors, and come before and after the operand."""

    kernel = staticmethod(lambda low, x, high: arithmetic.clip(x, low, high))
    on_integers = staticmethod(lambda low, x, high: clamp(x, low, high))


@onnx_op("LeakyRelu")
@lite_op("LEAKY_RELU")
class LeakyRelu(Activation):
    kernel = activations.leaky_relu
    defaults: ClassVar = {"alpha": 0.01}
    overwrites = True
    on_steps = integer_elementwise.leaky_relu


@onnx_op("PRelu", since=7)
@lite_op("PRELU")
class PRelu(Binary):
    category = "activation"
    kernel = activations.prelu
    on_steps = integer_elementwise.prelu


@onnx_op("ThresholdedRelu")
class ThresholdedRelu(Activation):
    kernel = activations.thresholded_relu
    defaults: ClassVar = {"alpha": 1.0}


@onnx_op("Elu")
@lite_op("ELU")
class Elu(Activation):
    kernel = activations.elu
    defaults: ClassVar = {"alpha": 1.0}


@onnx_op("Selu")
class Selu(Activation):
    kernel = activations.selu
    defaults: ClassVar = {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}


@onnx_op("Celu")
class Celu(Activation):
    kernel = activations.celu
    defaults: ClassVar = {"alpha": 1.0}


@onnx_op("Sigmoid")
@lite_op("LOGISTIC", "STABLEHLO_LOGISTIC")
class Sigmoid(Activation):
    kernel = activations.sigmoid
    overwrites = True


@onnx_op("HardSigmoid")
class HardSigmoid(Activation):
    kernel = activations.hard_sigmoid
    defaults: ClassVar = {"alpha": 0.2, "beta": 0.5}


@onnx_op("Swish")
class Swish(Activation):
    """`x * sigmoid(alpha * x)`."""

    kernel = activations.swish
    defaults: ClassVar = {"alpha": 1.0}


@microsoft_op("QuickGelu")
class QuickGelu(Swish):
    defaults: ClassVar = {"alpha": 1.702}


@onnx_op("HardSwish")
@lite_op("HARD_SWISH")
class HardSwish(Activation):
    kernel = activations.hard_swish

    def integer_kernel(self, at: RunContext) -> Callable[..., Array] | None:
        return integer_elementwise.hard_swish if at.dtype(0).itemsize == 1 else None


@onnx_op("Softplus")
class Softplus(Activation):
    kernel = activations.softplus


@onnx_op("Softsign")
class Softsign(Activation):
    kernel = activations.softsign


@onnx_op("Mish")
class Mish(Activation):
    kernel = activations.mish


@onnx_op("Shrink")
class Shrink(Activation):
    kernel = activations.shrink
    defaults: ClassVar = {"lambd": 0.5, "bias": 0.0}


@onnx_op("Gelu")
@microsoft_op("Gelu")
@lite_op("GELU")
class Gelu(Tabulated):
    category = "activation"
    kernel = activations.gelu

    @cached_property
    def parameters(self) -> Mapping[str, Any]:
        return {"approximate": self.attr("approximate", False) in ("tanh", True)}


@microsoft_op("BiasGelu")
class BiasGelu(Elementwise):
    """The Gelu of a tensor plus a bias along its last axis."""

    category = "activation"
    rule = "Adds a bias along the last axis and works on each element, so the shape stays."
    approximate: ClassVar[bool] = False

    @cached_property
    def operands(self) -> Sequence[int]:
        return [index for index, value in enumerate(self.node.inputs) if value is not None]

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.shape(0)
        if not at.has(1):
            return shape
        at.require(at.rank(1) == 1 and len(shape) >= 1, "the bias must be a vector along the last axis")
        return (*shape[:-1], at.same(shape[-1], at.shape(1)[0], "the bias must be as long as the last axis"))

    def compute(self, *arrays: Array, **out: Array) -> Array:
        biased = arithmetic.fold(np.add, *arrays).astype(np.float32, copy=False)
        return activations.gelu(biased, approximate=self.approximate).astype(arrays[0].dtype, copy=False)


@microsoft_op("FastGelu")
class FastGelu(BiasGelu):
    approximate = True
