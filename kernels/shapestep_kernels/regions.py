"""Pooling boxes of `[batch, channels, height, width]` images to one size. A box is `x1, y1, x2, y2`."""

import math

import numpy as np

from shapestep_kernels.affine import round_half_away
from shapestep_kernels.arrays import Array
from shapestep_kernels.resize import Taps, filter_taps, triangle


def roi_align(
    x: Array, boxes: Array, items: Array, bins: tuple[int, int], *, samples: int, half_pixel: bool, mode: str
) -> Array:
    """Pool a grid of bilinear samples in each bin. With `samples` at 0, there is about one for each pixel."""
    out = np.zeros((len(boxes), x.shape[1], *bins), x.dtype)
    for pooled, item, box in zip(out, items, boxes - half_pixel / 2):
        starts, extents = box[1::-1], box[:1:-1] - box[1::-1]
        extents = extents if half_pixel else np.maximum(extents, 1)
        rows, columns = (_bin_taps(*axis, samples) for axis in zip(starts, extents, bins, x.shape[2:]))
        if not (x.size and rows.indices.size and columns.indices.size):
            continue
        # The terms are [channels, row taps, row bins, column taps, column bins].
        terms = x[item][:, rows.indices[..., None, None], columns.indices]
        terms *= np.multiply.outer(rows.weights, columns.weights)
        count = len(rows.indices) * len(columns.indices) // 4
        pooled[...] = terms.max((1, 3)) if mode == "max" else terms.sum((1, 3)) / count
    return out


def _bin_taps(start: float, extent: float, bins: int, length: int, samples: int) -> Taps:
    """Two taps for each sample of each bin. A sample more than a pixel outside the image counts as 0."""
    step = extent / bins
    samples = samples if samples > 0 else max(math.ceil(step), 0)
    where = (start + step * (np.arange(bins) + (np.arange(samples)[:, None] + 0.5) / max(samples, 1))).ravel()
    indices, weights = filter_taps(np.clip(where, 0, length - 1), length, triangle, 1)
    weights *= (where >= -1) & (where <= length)
    return Taps(indices.reshape(-1, bins), weights.reshape(-1, bins))


def max_roi_pool(x: Array, boxes: Array, items: Array, bins: tuple[int, int]) -> Array:
    """The maximum of each bin, with boxes rounded to whole pixels. A bin outside the image gives 0."""
    out = np.zeros((len(boxes), x.shape[1], *bins), x.dtype)
    for pooled, item, (left, top, right, bottom) in zip(out, items, round_half_away(boxes).astype(int)):
        columns = _bins_inside(left, right, bins[1], x.shape[3])
        for row, rows in _bins_inside(top, bottom, bins[0], x.shape[2]).items():
            strip = x[item, :, rows].max(1)
            for column, span in columns.items():
                pooled[:, row, column] = strip[:, span].max(1)
    return out


def _bins_inside(first: int, last: int, bins: int, length: int) -> dict[int, slice]:
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / bins)
    starts, stops = np.clip([np.floor(edges[:-1]) + first, np.ceil(edges[1:]) + first], 0, length).astype(int)
    return {
        index: slice(start, stop) for index, (start, stop) in enumerate(zip(starts, stops)) if start < stop
    }
