"""The activation that a TFLite op applies to its own result: a function on floats, a clamp on integers."""

import math

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from shapestep.errors import UnsupportedError
from shapestep.ir import Node, Quantization, Value
from shapestep.ops.core.operands import Broken
from shapestep_kernels import fixed_point
from shapestep_kernels.affine import round_half_away
from shapestep_kernels.arrays import Array, DType

_CLAMPS = {"NONE": (-math.inf, math.inf), "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def activation_of(node: Node) -> str:
    """The name of a node's fused activation; "NONE" for a node of a format that has none."""
    return str(node.attrs.get("fused_activation_function", "NONE"))


def activation_range(node: Node) -> tuple[float, float]:
    """The least and the greatest real that a node's fused activation lets through."""
    name = activation_of(node)
    if name not in _CLAMPS:
        raise UnsupportedError(f"{node.label} has the fused activation {name}, which is not a clamp.")
    return _CLAMPS[name]


def activated(x: Array, node: Node) -> Array:
    """Apply a node's fused activation in place. `x` must be the node's own fresh result."""
    name = activation_of(node)
    if name == "NONE":
        return x
    x = np.asarray(x)
    if name == "TANH":
        np.tanh(x, out=x)
    elif name == "RELU":
        np.maximum(x, 0, out=x)
    else:
        np.clip(x, *activation_range(node), out=x)
    return x


def quantization_of(value: Value) -> Quantization:
    """The quantization of a value that an integer kernel cannot do without."""
    if value.quantization is None:
        raise Broken(f"{value.name!r} must be quantized, as the node's other tensors are")
    return value.quantization


def scale_and_zero(value: Value) -> tuple[float, int]:
    """The scale and the zero point of a value that is quantized as a whole."""
    quantization = quantization_of(value)
    return float(quantization.scale.flat[0]), int(quantization.zero_point.flat[0])


def quantized_range(node: Node, reals: tuple[float, float] | None = None) -> tuple[int, int]:
    """The clamp on a node's quantized output that stands for `reals`, by default its fused activation."""
    scale, zero = scale_and_zero(node.output())
    limits = ml_dtypes.iinfo(output_dtype(node))
    steps = np.array(reals or activation_range(node), np.float32) / np.float32(scale)
    low, high = round_half_away(np.clip(steps.astype(np.float64), limits.min - zero, limits.max - zero))
    return int(low) + zero, int(high) + zero


def saturated(steps: Array, node: Node, reals: tuple[float, float] | None = None) -> Array:
    """A node's quantized output from whole steps of its scale: add the zero point, clamp and cast."""
    zero = scale_and_zero(node.output())[1]
    return np.asarray(np.clip(steps + zero, *quantized_range(node, reals))).astype(output_dtype(node))


def requantized(accumulator: Array, scale: ArrayLike, node: Node, *, wide: bool = False) -> Array:
    """A node's quantized output from whole numbers, one of which is worth `scale` steps of the output.

    `scale` broadcasts against the accumulator. `wide` is for the 64-bit accumulators of int16 ops.
    """
    rescale = fixed_point.rescale_wide if wide else fixed_point.rescale
    return saturated(rescale(accumulator, scale), node)


def output_dtype(node: Node) -> DType:
    dtype = node.output().declared.dtype
    if dtype is None:
        raise Broken("its output has no element type")
    return dtype
