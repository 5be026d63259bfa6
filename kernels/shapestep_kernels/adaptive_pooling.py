"""Pooling to a given size: bin i of n runs from floor(i * length / n) to ceil((i + 1) * length / n)."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep_kernels.arrays import Array


def _bins(length: int, count: int) -> tuple[Array, Array]:
    """Where each bin starts, and where it ends."""
    edges = np.arange(count + 1) * length
    return edges[:-1] // count, -(-edges[1:] // count)


def _members(length: int, count: int) -> tuple[Array, Array]:
    """`[bins, longest]` indices, in which a short bin repeats its last, and which of them are no repeats."""
    starts, ends = _bins(length, count)
    indices = starts[:, None] + np.arange((ends - starts).max(initial=1))
    return np.minimum(indices, ends[:, None] - 1), indices < ends[:, None]


def adaptive_mean(x: Array, sizes: Sequence[int]) -> Array:
    """The mean of each bin of the last axes."""
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        indices, counted = _members(x.shape[axis], count)
        bins = np.moveaxis(x, axis, -1)[..., indices]
        x = np.moveaxis(bins.sum(-1, where=counted) / counted.sum(-1).astype(x.dtype), -1, axis)
    return x


def adaptive_max(x: Array, sizes: Sequence[int]) -> tuple[Array, Array]:
    """The maximum of each bin of the last axes, and where it first occurs among all their elements."""
    plane = x.shape[-len(sizes) :]
    places = np.broadcast_to(np.arange(math.prod(plane), dtype=np.int64).reshape(plane), x.shape)
    for axis, count in reversed(list(enumerate(sizes, x.ndim - len(sizes)))):
        indices = _members(x.shape[axis], count)[0]
        bins = [each.take(indices, axis) for each in (x, places)]
        best = bins[0].argmax(axis + 1, keepdims=True)
        x, places = (np.take_along_axis(each, best, axis + 1).squeeze(axis + 1) for each in bins)
    return x, places
