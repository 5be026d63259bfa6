"""Arrays that start on a cache line. NumPy's do not, so each wide vector load from them touches two."""

import math

import numpy as np

from shapestep_kernels.arrays import Array, DType

_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)


def aligned(x: Array) -> Array:
    """A copy, for weights that BLAS will read in every run."""
    copy = aligned_empty(x.shape, x.dtype)
    copy[...] = x
    return copy
