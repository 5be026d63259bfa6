"""Elementwise ops on quantized tensors, with the very roundings of TFLite's reference kernels.

Each takes its inputs as `Steps` and the output's scale, and returns steps of that scale, not yet clamped.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_point import (
    doubling_high_multiply,
    quantize_multiplier,
    rescale,
    rounding_shift,
)


class Steps(NamedTuple):
    """The reals `counts * scale`: a quantized tensor with its zero point taken off."""

    counts: Array
    scale: float
    bits: int
    """The width of the type that it was stored in."""

    def negated(self) -> "Steps":
        return self._replace(counts=-self.counts)


def requantize(x: Steps, scale: float) -> Array:
    """Also any of the ReLUs, which differ only in the clamp that follows."""
    return rescale(x.counts, x.scale / scale)


def absolute(x: Steps, scale: float) -> Array:
    return rescale(np.abs(x.counts), x.scale / scale)


def sqrt(x: Steps, scale: float) -> Array:
    """TFLite truncates here, where its other ops round."""
    return np.asarray(np.trunc(np.sqrt(x.counts.astype(np.float32) * x.scale) / scale))


def rsqrt(x: Steps, scale: float) -> Array:
    """For 8-bit tensors. The count's own inverse root is taken first, with 20 bits after the point."""
    root = _nearest((1 << 20) / np.sqrt(np.maximum(x.counts, 1)))
    return np.where(x.counts > 0, rescale(root, 1 / (np.sqrt(x.scale) * scale * (1 << 20))), 1 << 8)


def interpolated(function: Callable[..., Array], x: Steps, scale: float, **parameters: object) -> Array:
    """A function of a 16-bit tensor, read off a table of 513 points with straight lines between them.

    Each point is moved by half of what its line misses in the middle.
    """
    halves = np.linspace(-32768 * x.scale, 32767 * x.scale, 1025, dtype=np.float32)
    values = function(halves, **parameters).astype(np.float64)
    values[np.isnan(values)] = function(np.zeros(1, np.float32), **parameters)  # The edge of its domain.
    values = np.nan_to_num(values, neginf=-32768 * scale, posinf=32767 * scale)
    exact = np.clip(values * (65536 / 65535 / scale), -1e9, 1e9)
    points = _nearest(exact[::2])
    missed = _nearest((exact[2::2] + points[:-1]) / 2) - _nearest(exact[1::2])
    points[:-1] -= _nearest(missed / 2)
    table = np.clip(points, -32768, 32767)
    index, offset = 256 + (x.counts >> 7), x.counts & 127
    return np.asarray(table[index] + (((table[index + 1] - table[index]) * offset + 64) >> 7))


def _nearest(x: Array) -> Array:
    return np.asarray(np.trunc(x + np.copysign(0.5, x)), np.int64)


def add(a: Steps, b: Steps, scale: float) -> Array:
    first, second, unit = _on_common_scale(a, b, headroom=15 if a.bits == 16 else 20)
    return rescale(first + second, unit / scale)


def subtract(a: Steps, b: Steps, scale: float) -> Array:
    first, second, unit = _on_common_scale(a, b, headroom=15 if a.bits == 16 else 20)
    return rescale(first - second, unit / scale)


def add_by_shifting(a: Steps, b: Steps, scale: float) -> Array:
    """The sum where every scale is a power of two, and the output's is the largest."""
    first, second = (rounding_shift(x.counts, round(np.log2(scale / x.scale))) for x in (a, b))
    return np.asarray(first + second)


def multiply(a: Steps, b: Steps, scale: float) -> Array:
    return rescale(a.counts * b.counts, a.scale * b.scale / scale)


def squared_difference(a: Steps, b: Steps, scale: float) -> Array:
    first, second, unit = _on_common_scale(a, b, headroom=0 if a.bits == 16 else 7)
    return rescale(np.square(first - second), unit * unit / scale)


def comparable(x: Steps) -> Array:
    """The reals in 256ths, which is as finely as a comparison tells them apart."""
    return rescale(x.counts << 8, x.scale)


def leaky_relu(x: Steps, scale: float, alpha: float) -> Array:
    below = rescale(x.counts, x.scale * alpha / scale)
    return np.where(x.counts < 0, below, requantize(x, scale))


def prelu(x: Steps, slope: Steps, scale: float) -> Array:
    return np.where(x.counts < 0, multiply(x, slope, scale), requantize(x, scale))


def hard_swish(x: Steps, scale: float) -> Array:
    """For 8-bit tensors. It is worked out in 16-bit fixed point."""
    fine, fine_scale = x.counts << 7, x.scale / 128
    fraction, exponent = _short_multiplier(fine_scale / (3 / 32768))
    ramp = _saturating_shift(fine, max(exponent - 1, 0))
    ramp = doubling_high_multiply(ramp, fraction, 15)
    ramp = _saturating_shift(ramp, 1) if exponent > 0 else rounding_shift(ramp, -exponent)
    gate = (ramp + (1 << 15)) >> 1  # From x / 3 in [-1, 1] to [0, 1].
    fraction, exponent = _short_multiplier(fine_scale / scale)
    product = gate * doubling_high_multiply(fine, fraction, 15)
    return rounding_shift(np.sign(product) * (np.abs(product) >> 15), -exponent)


def _on_common_scale(a: Steps, b: Steps, headroom: int) -> tuple[Array, Array, float]:
    """Both operands in one unit, `headroom` bits finer than twice the coarser scale, and that unit."""
    common = 2 * max(a.scale, b.scale)
    first, second = (rescale(x.counts << headroom, x.scale / common) for x in (a, b))
    return first, second, common / (1 << headroom)


def _short_multiplier(scale: float) -> tuple[int, int]:
    multiplier = quantize_multiplier(np.float32(scale))
    return int(multiplier.short_fraction), int(multiplier.exponent)


def _saturating_shift(x: Array, bits: int) -> Array:
    return np.asarray(np.clip(x << bits, -(1 << 15), (1 << 15) - 1))
