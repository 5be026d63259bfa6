"""The error function, which NumPy lacks and which every transformer's GELU needs."""

import math

import numpy as np

from shapestep_kernels.arrays import Array

# A minimax fit of erf(x) by x * P(x**2) / Q(x**2), up to the point where erf rounds to 1 in float32.
# Highest power first. Evaluated in float32, its relative error is below 5e-7.
_FLAT = np.float32(3.875)
_P = np.array([0.05421567, 7.411898, 96.25534, 1365.5894, 4903.4556, 29310.363], np.float32)
_Q = np.array([1.0, 29.905363, 385.69745, 2947.429, 13004.105, 25975.633], np.float32)

_CHUNK = 1 << 16
"""Elements at a time: few enough that the two dozen passes over them stay in the cache."""
_FEW = 128
"""Up to here, asking the C library about each element takes less time than starting those passes."""


def erf(x: Array, out: Array | None = None) -> Array:
    """`out` may be `x` itself."""
    if x.dtype != np.float32 or x.size <= _FEW:
        return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(x)).astype(x.dtype)
    result = out if out is not None and out.flags.c_contiguous else np.empty(x.shape, np.float32)
    source, target = x.reshape(-1), result.reshape(-1)
    scratch = np.empty((2, min(x.size, _CHUNK)), np.float32)
    for start in range(0, x.size, _CHUNK):
        part = target[start : start + _CHUNK]
        square, polynomial = scratch[:, : part.size]
        source[start : start + _CHUNK].clip(-_FLAT, _FLAT, out=part)
        np.square(part, out=square)
        part *= _horner(_P, square, polynomial)
        part /= _horner(_Q, square, polynomial)
    return result


def _horner(coefficients: Array, x: Array, out: Array) -> Array:
    np.multiply(x, coefficients[0], out=out)
    for coefficient in coefficients[1:-1]:
        out += coefficient
        out *= x
    out += coefficients[-1]
    return out
