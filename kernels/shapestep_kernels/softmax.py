"""Softmax and its relatives."""

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.narrow_floats import narrowed
from shapestep_kernels.reduction import reduce_sum, widened

_HARMLESS = 60
"""Below this magnitude, no sum of exponentials leaves float32's range, so the shift can be skipped."""


def softmax(x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """`exp(x) / sum(exp(x))`. `out` may be `x` itself."""
    if x.dtype == np.float32 and x.max(initial=0) < _HARMLESS and x.min(initial=0) > -_HARMLESS:
        weights: Array = np.exp(x, out=out)
    else:
        weights = _below_peak(x, axis, out)
        np.exp(weights, out=weights)
    weights *= 1 / reduce_sum(weights, (axis % x.ndim,))
    return narrowed(weights, x.dtype)


def log_softmax(x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """The logarithm of the softmax, which stays finite where the softmax rounds to 0."""
    logits = _below_peak(x, axis, out)
    # The peak's term is exactly 1. Leaving it to `log1p` keeps it from swallowing the small ones.
    is_peak = logits == 0
    others = np.where(is_peak, 0, np.exp(logits)).sum(axis, keepdims=True)
    logits -= np.log1p(others + (is_peak.sum(axis, keepdims=True) - 1).astype(others.dtype))
    return logits.astype(x.dtype, copy=False)


def hardmax(x: Array, axis: int = -1) -> Array:
    """1 at the first greatest element along an axis, and 0 elsewhere."""
    result = np.zeros_like(x)
    if x.size:
        np.put_along_axis(result, widened(x).argmax(axis, keepdims=True), 1, axis)
    return result


def _below_peak(x: Array, axis: int, out: Array | None) -> Array:
    """Shift each run to a maximum of 0: its softmax stays the same, and `exp` cannot overflow."""
    wide = widened(x)
    peak = wide.max(axis, keepdims=True, initial=-np.inf)
    shifted: Array = np.subtract(wide, peak, out=out if wide is x else wide)
    return shifted
