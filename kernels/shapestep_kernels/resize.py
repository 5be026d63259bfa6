"""Resizing, one axis at a time: find where each output lies in the input, then pick or blend.

Coordinates are float32, as in the runtimes, because their rounding decides which element is nearest.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapestep_kernels.affine import round_half_away
from shapestep_kernels.arrays import Array


class Taps(NamedTuple):
    """For each output, the inputs that it blends and their weights. Both are `[taps, outputs]`."""

    indices: Array
    weights: Array


class Stretch(NamedTuple):
    """One axis of a resize. `scale` may differ from `size / length`; `region` is in shares of the input."""

    length: int
    size: int
    scale: float
    region: tuple[float, float] = (0.0, 1.0)


def source_coordinates(stretch: Stretch, mode: str) -> Array:
    """Where each output lies in the input, under one of ONNX's coordinate transformation modes."""
    length, size, scale, region = stretch
    at = np.arange(size, dtype=np.float32)
    match mode:
        case "asymmetric":
            return at / scale
        case "align_corners" | "pytorch_half_pixel" if size == 1:
            return at
        case "align_corners":
            return at * (length - 1) / (size - 1)
        case "half_pixel" | "pytorch_half_pixel":
            return (at + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            offset = length / 2 * (1 - size / (np.float32(scale) * length))
            return (offset + (at.astype(np.float64) + 0.5) / scale - 0.5).astype(np.float32)
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "tf_crop_and_resize":
            first, last = np.array(region, np.float32)
            if size == 1:
                return at + float(0.5 * (first + last) * (length - 1))
            return float(first * (length - 1)) + at * float(last - first) * (length - 1) / (size - 1)
    raise ValueError(f"there is no coordinate mode {mode!r}")


def lite_coordinates(stretch: Stretch, *, align_corners: bool, offset: float) -> Array:
    """TFLite multiplies by the step where ONNX divides by the scale, and so rounds differently."""
    ends = align_corners and stretch.size > 1
    step = float(np.float32(stretch.length - ends) / np.float32(stretch.size - ends))
    return (np.arange(stretch.size, dtype=np.float32) + offset) * step


def nearest_indices(coordinates: Array, length: int, mode: str, tie_width: float = 0.0) -> Array:
    """A coordinate within `tie_width` of the middle between two elements counts as lying on it."""
    match mode:
        case "floor":
            rounded = np.floor(coordinates)
        case "ceil":
            rounded = np.ceil(coordinates)
        case "round_prefer_ceil":
            rounded = np.floor(coordinates.astype(np.float64) + (0.5 + tie_width))
        case "round_prefer_floor":
            rounded = np.ceil(coordinates.astype(np.float64) - (0.5 + tie_width))
        case _:
            raise ValueError(f"there is no nearest mode {mode!r}")
    indices: Array = np.clip(rounded, 0, length - 1).astype(np.intp)
    return indices


def triangle(distance: Array) -> Array:
    """The weight that linear interpolation gives an element; it has a radius of 1."""
    weight: Array = np.maximum(1 - np.abs(distance), 0)
    return weight


def cubic(distance: Array, a: float = -0.75) -> Array:
    """Keys' cubic, with a radius of 2; `a` is its slope at a distance of 1."""
    d = np.abs(distance)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def filter_taps(
    coordinates: Array,
    length: int,
    weigh: Callable[[Array], Array],
    radius: int,
    *,
    widen: float = 1.0,
    exclude_outside: bool = False,
) -> Taps:
    """The taps of a filter at each coordinate. Widening it by the shrink factor prevents aliasing.

    A tap outside the input reads the edge, or is left out.
    """
    reach = math.ceil(radius * widen)
    indices = np.floor(coordinates).astype(np.intp) + np.arange(1 - reach, 1 + reach)[:, None]
    weights = weigh((indices - coordinates) / widen)
    if exclude_outside:
        weights = weights * ((indices >= 0) & (indices < length))
    totals = weights.sum(0)
    return Taps(np.clip(indices, 0, length - 1), weights / np.where(totals == 0, 1, totals))


def blend(x: Array, axis: int, taps: Taps) -> Array:
    """Resize one axis: each output is the weighted sum of its taps."""
    weights = taps.weights.astype(x.dtype).reshape(*taps.weights.shape, *[1] * (x.ndim - axis - 1))
    # The indices are in range; any mode but the default spares `take` its checks and its buffer.
    out: Array = np.take(x, taps.indices[0], axis, mode="wrap")
    out *= weights[0]
    term = np.empty_like(out)
    for indices, weight in zip(taps.indices[1:], weights[1:]):
        np.take(x, indices, axis, term, mode="wrap")
        term *= weight
        out += term
    return out


def lite_bilinear_signed(x: Array, sizes: tuple[int, ...], *, align_corners: bool, half_pixel: bool) -> Array:
    """TFLite's bilinear resize of int8 and int16 NHWC images, on coordinates with 10 fraction bits."""
    one, wide = 1 << 10, x.astype(np.int64)
    for axis, size in enumerate(sizes, 1):
        length, ends = x.shape[axis], align_corners and size > 1
        step = (one * (length - ends) + (size - ends) // 2) // (size - ends)
        at = np.arange(size) * step + (step // 2 - one // 2 if half_pixel else 0)
        indices = np.clip([at // one, at // one + 1], 0, length - 1)
        wide = blend(wide, axis, Taps(indices, np.stack([one - at % one, at % one])))
    return round_half_away(wide / (one * one)).astype(x.dtype)


def lite_bilinear_unsigned(x: Array, rows: Array, columns: Array) -> Array:
    """TFLite's bilinear resize of uint8 NHWC images: four float32 terms, summed in its order."""
    total = np.zeros((len(x), len(rows), len(columns), x.shape[3]), np.float32)
    for column, across in _both_sides(columns, x.shape[2]):
        for row, down in _both_sides(rows, x.shape[1]):
            total += x[:, row[:, None], column] * down[:, None, None] * across[:, None]
    total += 0.5
    return total.astype(x.dtype)


def _both_sides(coordinates: Array, length: int) -> list[tuple[Array, Array]]:
    below, above = np.clip([np.floor(coordinates), np.ceil(coordinates)], 0, length - 1)
    share = coordinates - below
    return [(below.astype(np.intp), 1 - share), (above.astype(np.intp), share)]
