"""Reductions and running totals. Each reduction keeps its axes, with size 1, and its input's dtype."""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.narrow_floats import narrowed
from shapestep_kernels.narrow_floats import widened as widened

Axes: TypeAlias = tuple[int, ...]
Reduction: TypeAlias = Callable[[Array, Axes], Array]

_LONGEST_BLAS_ROW = 4096  # Beyond this, NumPy's pairwise summation is noticeably more accurate.


def _in_full_precision(reduction: Reduction) -> Reduction:
    @functools.wraps(reduction)
    def reduce(x: Array, axes: Axes) -> Array:
        return narrowed(np.asarray(reduction(widened(x), axes)), x.dtype)

    return reduce


def _sum(x: Array, axes: Axes) -> Array:
    total: Array
    if x.dtype == np.float32 and axes == (x.ndim - 1,) and 0 < x.shape[-1] <= _LONGEST_BLAS_ROW:
        # A product with ones is several times faster than NumPy's own sum over short rows.
        total = x.reshape(-1, x.shape[-1]) @ np.ones(x.shape[-1], np.float32)
        return total.reshape(*x.shape[:-1], 1)
    total = np.add.reduce(x, axes, keepdims=True)
    return total


reduce_sum = _in_full_precision(_sum)


@_in_full_precision
def reduce_mean(x: Array, axes: Axes) -> Array:
    """An integer mean is rounded toward zero. The mean of nothing is 0."""
    total, count = _sum(x, axes), max(math.prod([x.shape[axis] for axis in axes]), 1)
    mean: Array = np.sign(total) * (np.abs(total) // count) if x.dtype.kind in "iu" else total / count
    return mean


@_in_full_precision
def reduce_prod(x: Array, axes: Axes) -> Array:
    return np.asarray(np.multiply.reduce(x, axes, keepdims=True))


def limits(dtype: DType) -> tuple[float, float]:
    """The least and the greatest value of a type."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


def reduce_max(x: Array, axes: Axes) -> Array:
    """For booleans, whether any is true."""
    return np.asarray(np.maximum.reduce(x, axes, keepdims=True, initial=limits(x.dtype)[0]))


def reduce_min(x: Array, axes: Axes) -> Array:
    """For booleans, whether all are true."""
    return np.asarray(np.minimum.reduce(x, axes, keepdims=True, initial=limits(x.dtype)[1]))


@_in_full_precision
def reduce_l1(x: Array, axes: Axes) -> Array:
    return _sum(np.abs(x), axes)


@_in_full_precision
def reduce_sum_square(x: Array, axes: Axes) -> Array:
    return _sum(np.square(x), axes)


@_in_full_precision
def reduce_l2(x: Array, axes: Axes) -> Array:
    return np.asarray(np.sqrt(_sum(np.square(x), axes)))


@_in_full_precision
def reduce_log_sum(x: Array, axes: Axes) -> Array:
    return np.asarray(np.log(_sum(x, axes)))


@_in_full_precision
def reduce_log_sum_exp(x: Array, axes: Axes) -> Array:
    """The peak is taken out first, so that no exponential overflows."""
    peak = reduce_max(x, axes)
    peak = np.where(np.isfinite(peak), peak, 0)
    return np.asarray(np.log(_sum(np.exp(x - peak), axes)) + peak)


def arg_extreme(x: Array, axis: int, *, largest: bool, last: bool = False) -> Array:
    """Where the largest or smallest element along an axis is: the first such place, or the `last`."""
    if x.size == 0:
        return np.zeros([1 if index == axis else size for index, size in enumerate(x.shape)], np.int64)
    find = np.argmax if largest else np.argmin
    found: Array = find(np.flip(x, axis) if last else x, axis, keepdims=True)
    return x.shape[axis] - 1 - found if last else found


def running(
    combine: np.ufunc, x: Array, axis: int, *, exclusive: bool = False, reverse: bool = False
) -> Array:
    """Combine each element with all before it. If `exclusive`, the element itself is left out."""
    line = np.moveaxis(widened(x), axis, 0)
    totals = np.empty_like(line)
    source, target = (line[::-1], totals[::-1]) if reverse else (line, totals)
    if exclusive:
        target[:1] = combine.identity
        source, target = source[:-1], target[1:]
    combine.accumulate(source, 0, line.dtype, target)
    return np.moveaxis(totals, 0, axis).astype(x.dtype, copy=False)


def segments(combine: np.ufunc, x: Array, ids: Array, count: int) -> Array:
    """Combine the slices of `x` that have the same id. Those with a negative id are dropped."""
    if combine.identity is not None:
        empty = combine.identity
    else:
        finite = np.iinfo(x.dtype) if x.dtype.kind in "iu" else np.finfo(x.dtype)
        empty = finite.min if combine is np.maximum else finite.max
    result = np.full((count, *x.shape[ids.ndim :]), empty, x.dtype)
    kept = ids >= 0
    combine.at(result, ids[kept], x[kept])
    return result


def reduce_windows(
    combine: np.ufunc, x: Array, initial: Array, sizes: Axes, strides: Axes, dilations: Axes
) -> Array:
    """Combine `initial` with the elements under each place of a window that spans every axis."""
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    counts = [max((length - span) // stride + 1, 0) for length, span, stride in zip(x.shape, spans, strides)]
    if 0 in counts:
        return np.zeros(counts, x.dtype)
    windows = np.lib.stride_tricks.sliding_window_view(x, spans)
    taps = windows[tuple(slice(None, None, step) for step in (*strides, *dilations))]
    return np.asarray(combine.reduce(taps, tuple(range(x.ndim, taps.ndim)), x.dtype, initial=initial.item()))


def negative_log_likelihood(
    log_probabilities: Array, labels: Array, weights: Array | None, ignored: int | None, reduction: str
) -> Array:
    """The loss for classes along axis 1. `reduction` is "none", "sum", or "mean" by weight."""
    counted = np.full(labels.shape, True) if ignored is None else labels != ignored
    classes = np.where(counted, labels, 0)
    picked = widened(np.take_along_axis(log_probabilities, classes[:, None], 1)[:, 0])
    weight = np.where(counted, 1 if weights is None else widened(weights)[classes], 0).astype(picked.dtype)
    loss = np.where(counted, -picked * weight, 0)
    if reduction != "none":
        loss = loss.sum() / (weight.sum() if reduction == "mean" else 1)
    return np.asarray(loss).astype(log_probabilities.dtype, copy=False)
