"""What an op's definition leaves open, so that two correct implementations may differ in it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from shapestep.ir import Value
from shapestep.ops import Datum, Op, RunContext
from shapestep.ops.linear.packed import MatMulNBits
from shapestep.ops.normalization.channels import BatchNorm
from shapestep.ops.normalization.layer import Standardizing
from shapestep.ops.search.ranking import TopK

COARSE_TOLERANCE = 0.05
"""For a product whose activations may be rounded to 8 bits."""
_CANCELLED_ROUNDINGS = 4


def may_round_coarsely(op: Op) -> bool:
    """Whether a runtime may round the activations of a product with integer weights, in a way of its own.

    MatMulNBits allows that from `accuracy_level` 2 on, and TFLite's hybrid ops always do.
    """
    if isinstance(op, MatMulNBits):
        return bool(op.attr("accuracy_level", 0) > 1)
    dtype = op.node.results[0].declared.dtype if op.category == "layer" and op.is_quantized else None
    return dtype is not None and dtype.kind == "f"


def has_unspecified_order(op: Op) -> bool:
    return isinstance(op, TopK) and not op.attr("sorted", 1)


def in_their_order(op: Op, datum: Datum, theirs: Mapping[Value, Datum]) -> Datum:
    """One of our results of such an op, which are sorted, in the order that the other side chose."""
    assert isinstance(op, TopK)
    values, indices = (theirs.get(value) if value else None for value in op.node.outputs)
    if not (isinstance(datum, np.ndarray) and isinstance(values, np.ndarray) and values.shape == datum.shape):
        return datum
    axis, keys = op.axis(RunContext(op.node, [datum])), values.astype(float) * (-1 if op.largest else 1)
    order = np.lexsort([indices, keys] if isinstance(indices, np.ndarray) else [keys], axis)
    return np.take_along_axis(datum, np.argsort(order, axis), axis)


def standardizes(op: Op) -> bool:
    return isinstance(op, Standardizing) and not isinstance(op, BatchNorm)


def cancellation_error(op: Op, tensors: Mapping[Value, Datum]) -> float:
    """What `x * s - mean * s`, which is how runtimes standardize, loses where x hardly varies."""
    assert isinstance(op, Standardizing)
    operands = [v and (v.constant.array if v.constant else tensors.get(v)) for v in (*op.node.inputs, None)]
    x, gain = operands[0], operands[op.GAIN] if len(operands) > op.GAIN else None
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f" or not (x.size and x.ndim):
        return 0.0
    wide = x.astype(float)
    worst = np.max(np.abs(wide).max(axis=-1) / np.sqrt(wide.var(axis=-1) + max(op.epsilon, 1e-12)))
    largest_gain = np.abs(gain).max(initial=0) if isinstance(gain, np.ndarray) else 1
    return float(np.nan_to_num(_CANCELLED_ROUNDINGS * np.finfo(np.float32).eps * worst * largest_gain))
