"""Stand-ins for numbers that must not be shared. They tell only the sign and the order of magnitude."""

import math

import ml_dtypes
import numpy as np

from shapestep.ir import Quantization
from shapestep_kernels.arrays import Array

_COMMON = (0, 1, -1, 2, 3, 0.5, -0.5, math.inf, -math.inf)
_LONGEST_POSITION = 8


def is_common(array: Array) -> bool:
    """Whether every element is the same everyday number, such as 0, which nobody has learned."""
    if array.dtype.kind in "OUS":
        return not any(array.flat)
    return not array.size or (complex(first := array.flat[0]) in _COMMON and bool((array == first).all()))


def noise_like(array: Array, rng: np.random.Generator) -> Array:
    """Noise on which a model still runs: a variance stays positive, and an index in range."""
    if array.dtype.kind == "c":
        return np.asarray(noise_like(array.real, rng) + 1j * noise_like(array.imag, rng), array.dtype)
    if array.dtype.kind == "b":
        return np.asarray(rng.random(array.shape) < 0.5)
    draw = _integers if "int" in array.dtype.name else _reals
    return np.asarray(draw(array, rng)).astype(array.dtype)


def rounded_quantization(old: Quantization) -> Quantization:
    """Equal parameters stay equal, and those that an op prescribes, such as 1/256 and -128, stay."""
    scale = _power_of_two(float(np.median(old.scale)))
    zero_point = int(np.median(old.zero_point)) // 16 * 16
    scales, zero_points = np.full(old.scale.shape, scale, np.float32), np.full(old.scale.shape, zero_point)
    return Quantization(scales, zero_points, old.axis, old.block_size)


def _reals(array: Array, rng: np.random.Generator) -> Array:
    reals = array.astype(np.float64)
    reals = reals[np.isfinite(reals)]
    size = _power_of_two(float(np.abs(reals).mean()) if reals.size else 1)
    if reals.size and (reals.min() >= 0 or reals.max() <= 0):
        noise = rng.uniform(0.5, 1.5, array.shape) * (-1 if reals.min() < 0 else 1)
    else:
        noise = rng.standard_normal(array.shape)
    limits = ml_dtypes.finfo(array.dtype)
    return np.clip(noise * size, float(limits.min), float(limits.max))


def _integers(array: Array, rng: np.random.Generator) -> Array:
    if array.dtype.itemsize == 1 and array.size > 1:  # Quantized weights, spread around a zero point.
        limits, reals = ml_dtypes.iinfo(array.dtype), array.astype(np.float32)
        step = max((int(limits.max) - int(limits.min) + 1) // 16, 1)
        centre, spread = round(reals.mean() / step) * step, _power_of_two(float(reals.std()))
        return np.clip(np.rint(rng.normal(centre, spread, array.shape)), int(limits.min), int(limits.max))
    if array.size <= _LONGEST_POSITION:  # Perhaps an index for each axis, each with a range of its own.
        return np.array([_within(int(x), int(x), rng) for x in array.flat]).reshape(array.shape)
    if array.min() >= 0 and np.unique(array).size == array.size:  # Keys, or a permutation.
        return rng.permutation(array.size).reshape(array.shape)
    return _within(int(array.min()), int(array.max()), rng, array.shape)


def _within(least: int, most: int, rng: np.random.Generator, shape: tuple[int, ...] = ()) -> Array:
    low = -_largest_power_within(-least) if least < 0 else min(least, 1)
    high = _largest_power_within(most) if most > 0 else max(most, -1)
    return rng.integers(low, high, shape, endpoint=True)


def _largest_power_within(number: int) -> int:
    return 1 << min(number.bit_length() - 1, 62)


def _power_of_two(number: float) -> float:
    """The nearest one, or 1 for a number that has no logarithm."""
    return 2.0 ** min(round(math.log2(number)), 1023) if 0 < number < math.inf else 1.0
