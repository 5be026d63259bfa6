"""TFLite's hybrid products: integer weights, and a float input that is quantized anew in each run."""

import numpy as np

from shapestep.ir import Node
from shapestep.ops import RunContext
from shapestep.ops.core.fused import quantization_of
from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_point import quantize_rows
from shapestep_kernels.matmul import IntegerMatrix, integer_matmul


def is_hybrid(at: RunContext) -> bool:
    return at.dtype(0).kind == "f"


def hybrid_product(node: Node, x: Array, weights: IntegerMatrix) -> Array:
    """`x @ weights` in float32, where the weights are input 1 and have one scale, or one for each column."""
    steps, scales = quantize_rows(x, asymmetric=node.attrs.get("asymmetric_quantize_inputs", False))
    sums = integer_matmul(steps, weights).astype(np.float32, copy=False)
    result: Array = sums * (scales * quantization_of(node.input(1)).scale)
    return result
