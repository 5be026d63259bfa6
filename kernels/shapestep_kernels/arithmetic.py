"""The elementwise arithmetic that NumPy lacks, spells differently, or does slowly."""

import functools

import numpy as np

from shapestep_kernels.arrays import Array


def divide(a: Array, b: Array, out: Array | None = None) -> Array:
    """`a / b`; integers round toward zero, as in C."""
    if a.dtype.kind in "iu":
        return np.asarray(np.floor_divide(a - np.fmod(a, b), b, out=out))
    return np.asarray(np.divide(a, b, out=out))


def floor_divide(a: Array, b: Array) -> Array:
    """The floor of the rounded quotient. NumPy floors the exact one, so that `1 // 0.1` is 9."""
    return np.asarray(a // b if a.dtype.kind in "iu" else np.floor(a / b))


def power(base: Array, exponent: Array, out: Array | None = None) -> Array:
    """`base ** exponent` in the type of the base, with the common exponents done without logarithms."""
    if exponent.size == 1 and exponent.ndim <= base.ndim:
        if exponent.item() == 2:
            return np.asarray(np.square(base, out=out))
        if exponent.item() == 3:
            return np.asarray(np.multiply(np.square(base), base, out=out))
    if base.dtype == exponent.dtype and base.dtype.kind == "f":
        return np.asarray(np.power(base, exponent, out=out))
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu" and not (exponent < 0).any():
        return np.asarray(np.power(base, exponent.astype(base.dtype)))
    return np.asarray(np.power(base.astype(np.float64), exponent.astype(np.float64))).astype(base.dtype)


def fold(operation: np.ufunc, *arrays: Array) -> Array:
    """Combine any number of arrays, from left to right."""
    return np.asarray(functools.reduce(operation, arrays))


def mean(*arrays: Array) -> Array:
    return fold(np.add, *arrays) / len(arrays)


def squared_difference(a: Array, b: Array) -> Array:
    return np.asarray(np.square(a - b))


def rsqrt(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(x))


def clip(x: Array, low: Array | float | None, high: Array | float | None, out: Array | None = None) -> Array:
    """`min(max(x, low), high)`, so `high` wins if the limits cross. None is no limit."""
    # NumPy clips to two numbers three times as fast as it takes the maximum with one.
    if x.dtype.kind == "f":
        low, high = -np.inf if low is None else low, np.inf if high is None else high
    return np.asarray(np.clip(x, low, high, out=out), x.dtype)


def is_inf(x: Array, *, detect_negative: int, detect_positive: int) -> Array:
    return np.asarray(np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive)))
