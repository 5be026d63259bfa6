"""The logistic function and tanh on 16-bit fixed-point numbers, with gemmlowp's roundings.

A number "with k integer bits" is `raw / 2**(15 - k)`. Results have none, so they lie between -1 and 1.
Each function has only 65,536 arguments, so it is computed once for all of them and then looked up.
"""

import functools
import math

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_point import doubling_high_multiply, rounding_shift

ONE = (1 << 15) - 1
"""The nearest that a number without integer bits gets to 1."""


def saturate_16(x: Array) -> Array:
    return np.clip(x, -ONE - 1, ONE)


def logistic_16(x: Array) -> Array:
    """`x` has 3 integer bits."""
    return np.asarray(_logistic_table()[x + ONE + 1])


def tanh_16(x: Array, integer_bits: int) -> Array:
    return np.asarray(_tanh_table(integer_bits)[x + ONE + 1])


@functools.cache
def _logistic_table() -> Array:
    x = np.arange(-ONE - 1, ONE + 1)
    upper = saturate_16(_two_over_one_plus(_exp_of_negative(-np.abs(x), 3)) << 1)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 1 << 14)


@functools.cache
def _tanh_table(integer_bits: int) -> Array:
    x = np.arange(-ONE - 1, ONE + 1)
    # One more integer bit doubles the number: tanh(x) = 2 / (1 + exp(-2x)) - 1.
    ratio = _two_over_one_plus(_exp_of_negative(-np.abs(x), integer_bits + 1))
    return np.asarray(np.sign(x) * saturate_16((ratio - _raw(1, 2)) << 2))


def _raw(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 15 - integer_bits))


def _times(a: Array, b: Array | int) -> Array:
    """The product, whose integer bits are those of both factors together."""
    return doubling_high_multiply(a, b, 15)


def _exp_of_negative(x: Array, integer_bits: int) -> Array:
    """A Taylor series covers the last quarter; each higher bit of `-x` is a constant factor."""
    quarter = _raw(0.25, integer_bits)
    rest = (x & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(rest << integer_bits)
    for power in range(-2, min(integer_bits, 5)):
        has_bit = (rest - x) & _raw(2.0**power, integer_bits)
        result = np.where(has_bit, _times(result, _raw(math.exp(-(2.0**power)))), result)
    return np.select([x == 0, x < _raw(-32, integer_bits)], [ONE, 0], result)


def _exp_of_last_quarter(x: Array) -> Array:
    """For `-1/4 <= x < 0`: four terms around -1/8."""
    x = x + _raw(1 / 8)
    square = _times(x, x)
    higher = _times(rounding_shift(_times(square, square), 2) + _times(square, x), _raw(1 / 3))
    centre = _raw(math.exp(-1 / 8))
    return saturate_16(centre + _times(x + rounding_shift(higher + square, 1), centre))


def _two_over_one_plus(x: Array) -> Array:
    """For `0 <= x <= 1`, by three steps of Newton's method. The result has 2 integer bits."""
    half = (x + ONE + 1) >> 1
    guess = _raw(48 / 17, 2) + _times(half, _raw(-32 / 17, 2))
    for _ in range(3):
        guess = guess + saturate_16(_times(guess, _raw(1, 2) - _times(half, guess)) << 2)
    return guess
