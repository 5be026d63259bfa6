"""TFLite's integer arithmetic, bit for bit: scaling without floats, and the hybrid ops' input quantization.

Integers are held in int64 throughout, so that the product of two 32-bit numbers is exact.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shapestep_kernels.affine import round_half_away
from shapestep_kernels.arrays import Array


class Multiplier(NamedTuple):
    """A real factor as `fraction * 2**(exponent - 31)`. Both parts have the shape of the factor."""

    fraction: Array
    exponent: Array

    @property
    def short_fraction(self) -> Array:
        """The fraction rounded to 15 bits."""
        return np.asarray(np.minimum((self.fraction + (1 << 15)) >> 16, 0x7FFF))


def quantize_multiplier(scale: ArrayLike) -> Multiplier:
    """Round a factor, or one for each channel, to 31 bits."""
    mantissa, exponent = np.frexp(np.asarray(scale, np.float64))
    fraction = round_half_away(mantissa * 2.0**31).astype(np.int64)
    carry = (fraction == 1 << 31).astype(np.int64)
    fraction, exponent = fraction >> carry, exponent + carry
    vanishes = exponent < -31
    return Multiplier(np.where(vanishes, 0, fraction), np.where(vanishes, 0, exponent))


def doubling_high_multiply(a: Array, b: Array | int, bits: int = 31) -> Array:
    """The product of two fixed-point numbers with `bits` fraction bits; ties round up."""
    product: Array = a * b
    return np.asarray((product + (1 << (bits - 1))) >> bits)


def rounding_shift(x: Array, bits: Array | int) -> Array:
    """`x / 2**bits`; ties round away from zero."""
    half: Array = np.left_shift(1, bits) // 2
    shifted: Array = (x + half - ((x < 0) & (half > 0))) >> bits
    return shifted


def rescale(x: Array, scale: ArrayLike) -> Array:
    """`x * scale` for 32-bit accumulators, rounded twice. `scale` broadcasts against `x`."""
    fraction, exponent = quantize_multiplier(scale)
    high = doubling_high_multiply(x.astype(np.int64, copy=False), fraction << np.maximum(exponent, 0))
    return rounding_shift(high, np.maximum(-exponent, 0))


def rescale_wide(x: Array, scale: ArrayLike) -> Array:
    """`x * scale` for the 48-bit accumulators of int16 ops, which leave room for 15 bits of the factor."""
    multiplier = quantize_multiplier(scale)
    reduced, bits = multiplier.short_fraction, 15 - multiplier.exponent
    scaled: Array = (x.astype(np.int64, copy=False) * reduced + (1 << (bits - 1))) >> bits
    return scaled


def quantize_rows(x: Array, *, asymmetric: bool = False) -> tuple[Array, Array]:
    """Quantize each run along the last axis to int8 by its own range, as a hybrid op does to its input.

    Returns the steps with the zero point already taken off, as float32 so that they can go straight into
    a matrix product, and the scales, with a last axis of 1. `steps * scales` is close to `x`.
    """
    low = x.min(-1, keepdims=True, initial=0)
    high = x.max(-1, keepdims=True, initial=0)
    if asymmetric:
        return _quantize_between(x, low.astype(np.float64), high.astype(np.float64))
    reach = np.where(low == high, np.float32(127), np.maximum(-low, high))
    return np.clip(round_half_away(x * (127 / reach)), -127, 127), reach / 127


def _quantize_between(x: Array, low: Array, high: Array) -> tuple[Array, Array]:
    exact = np.where(low == high, 1, (high - low) / 255)
    below, above = -low / exact, high / exact
    # The zero point is measured from the end of the range that gives the smaller rounding error.
    zero = np.where(128 + below < 127 + above, below - 128, 127 - above)
    zero, scales = np.clip(round_half_away(zero), -128, 127).astype(np.float32), exact.astype(np.float32)
    return np.clip(round_half_away(zero + x * (1 / scales)), -128, 127) - zero, scales
