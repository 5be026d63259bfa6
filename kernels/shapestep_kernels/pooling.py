"""Pooling over any number of axes. A maximum or a sum over a box can be taken one axis at a time."""

import functools
import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.windows import Slide, windows


def max_pool(x: Array, slides: Sequence[Slide], axis: int) -> Array:
    """The greatest element of each window. The slides apply to the axes from `axis` on."""
    return _pooled(np.maximum, x, slides, axis, _lowest(x))


def sum_pool(x: Array, slides: Sequence[Slide], axis: int) -> Array:
    return _pooled(np.add, x, slides, axis, 0)


def lp_pool(x: Array, slides: Sequence[Slide], axis: int, p: float) -> Array:
    norms: Array = sum_pool(np.abs(x) ** p, slides, axis) ** (1 / p)
    return norms


def taps_within(slides: Sequence[Slide], bounds: Sequence[Sequence[int]]) -> Array:
    """How many taps of each window lie in the half-open `bounds`, as `[*places]`: an average's divisor."""
    positions = [slide.positions() for slide in slides]
    counts = [((low <= at) & (at < high)).sum(-1) for at, (low, high) in zip(positions, bounds)]
    total: Array = functools.reduce(np.multiply.outer, counts)
    return total


def max_pool_indices(
    x: Array, maxima: Array, slides: Sequence[Slide], *, column_major: bool = False
) -> Array:
    """Where in all of `[batch, channels, *lengths]` each window's maximum first occurs."""
    lengths, flat = x.shape[2:], (*maxima.shape, math.prod(slide.size for slide in slides))
    numbers = np.arange(math.prod(lengths)).reshape(lengths, order="F" if column_major else "C")
    indices = windows(numbers, slides, 0, -1).reshape(flat[2:])
    values = windows(x, slides, 2).reshape(flat)
    is_maximum = ((values == maxima[..., None]) | (values != values)) & (indices >= 0)
    found = np.take_along_axis(indices[None, None], is_maximum.argmax(-1, keepdims=True), -1)[..., 0]
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(lengths))
    result: Array = (planes * numbers.size + found).astype(np.int64)
    return result


def max_unpool(x: Array, indices: Array, shape: Sequence[int]) -> Array:
    """Zeros, with each element of `x` at its flat index."""
    out = np.zeros(math.prod(shape), x.dtype)
    out[indices.ravel()] = x.ravel()
    return out.reshape(shape)


def _pooled(combine: np.ufunc, x: Array, slides: Sequence[Slide], axis: int, fill: float) -> Array:
    for index, slide in enumerate(slides, axis):
        taps = windows(x, [slide], index, fill)
        if not 1 < slide.size <= slide.places:
            x = combine.reduce(taps, -1)
            continue
        # With many short windows, whole-array steps beat a reduction that starts anew at each window.
        x = combine(taps[..., 0], taps[..., 1])
        for tap in range(2, slide.size):
            combine(x, taps[..., tap], out=x)
    return x


def _lowest(x: Array) -> float:
    return ml_dtypes.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf
