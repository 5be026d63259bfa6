"""Kernels that rescale a tensor by statistics of its own elements. Half precision works in float32."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened

Axes: TypeAlias = tuple[int, ...]


class Normalized(NamedTuple):
    """A result, and the statistics behind it with 1 on each axis that they cover."""

    output: Array
    mean: Array
    variance: Array
    inverse_deviation: Array


def standardize(
    x: Array,
    axes: Axes,
    gain: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float,
    center: bool = True,
) -> Normalized:
    """`(x - mean) / sqrt(variance + epsilon) * gain + bias`. Unless `center`, the mean is taken as 0."""
    wide = widened(x)
    if center:
        mean = wide.sum(axes, keepdims=True) / _count(x, axes)
        wide = wide - mean
    variance = _mean_square(wide, axes)
    inverse_deviation = 1 / np.sqrt(variance + epsilon)
    result = np.asarray(wide * inverse_deviation)
    if gain is not None:
        result *= widened(gain)
    if bias is not None:
        result += widened(bias)
    output = result.astype(x.dtype, copy=False)
    return Normalized(output, mean if center else np.zeros_like(variance), variance, inverse_deviation)


def batch_norm(x: Array, gain: Array, bias: Array, mean: Array, variance: Array, *, epsilon: float) -> Array:
    """Standardize by given statistics. All four parameters broadcast against `x`."""
    result: Array = widened(x) - widened(mean)
    result *= widened(gain) / np.sqrt(widened(variance) + epsilon)
    result += widened(bias)
    return result.astype(x.dtype, copy=False)


def group_norm(x: Array, gain: Array, bias: Array, *, groups: int, epsilon: float) -> Array:
    """Standardize each group of channels of each sample of `[batch, channels, ...]`.

    `gain` and `bias` have one element for each channel, or one for each group.
    """
    if x.size == 0:
        return x.copy()
    grouped = x.reshape(len(x), groups, x.shape[1] // groups, -1)
    gain, bias = gain.reshape(groups, -1, 1), bias.reshape(groups, -1, 1)
    return standardize(grouped, (2, 3), gain, bias, epsilon=epsilon).output.reshape(x.shape)


def mean_variance_norm(x: Array, axes: Axes, *, epsilon: float) -> Array:
    """As `standardize`, but `epsilon` is added to the deviation and not to the variance."""
    wide = widened(x)
    deviations = wide - wide.sum(axes, keepdims=True) / _count(x, axes)
    result: Array = deviations / (np.sqrt(_mean_square(deviations, axes)) + epsilon)
    return result.astype(x.dtype, copy=False)


def lp_norm(x: Array, axis: int, *, p: int, least_norm: float = 0) -> Array:
    """Scale each run along an axis to a norm of 1. A run of zeros stays so."""
    wide = widened(x)
    norm = np.maximum((np.abs(wide) ** p).sum(axis, keepdims=True) ** (1 / p), least_norm)
    result: Array = wide / np.where(norm == 0, 1, norm)
    return result.astype(x.dtype, copy=False)


def local_response_norm(x: Array, axis: int, *, size: int, bias: float, alpha: float, beta: float) -> Array:
    """`x / (bias + alpha * s) ** beta`, where s sums the squares of `size` neighbouring channels."""
    if x.size == 0:
        return x.copy()
    wide = widened(x)
    margins = [((size - 1) // 2, size // 2) if index == axis % x.ndim else (0, 0) for index in range(x.ndim)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(np.square(wide), margins), size, axis)
    result: Array = wide / (bias + alpha * np.einsum("...i->...", windows)) ** beta
    return result.astype(x.dtype, copy=False)


def _count(x: Array, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _mean_square(x: Array, axes: Axes) -> Array:
    if axes == (x.ndim - 1,):  # A dot product needs no array of squares.
        squares: Array = np.vecdot(x, x)[..., None]
    else:
        squares = np.square(x).sum(axes, keepdims=True)
    return squares / _count(x, axes)
