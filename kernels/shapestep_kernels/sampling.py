"""Reading an array between its elements, at positions that are data: grids and deformable convolution."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.resize import Taps, cubic, triangle
from shapestep_kernels.windows import Slide

_FAR = 2.0**40
"""Stands in for infinite positions, which no integer holds."""


def grid_sample(x: Array, grid: Array, *, mode: str, padding: str, align_corners: bool) -> Array:
    """Read `x` at the points `[batch, *sizes, axes]`, which run from -1 to 1 and list the last axis first."""
    points = grid.reshape(len(grid), math.prod(grid.shape[1:-1]), grid.shape[-1])
    taps = []
    for share, length in zip(np.moveaxis(points, -1, 0)[::-1], x.shape[2:]):
        where = (share + 1) / 2 * (length - 1) if align_corners else ((share + 1) * length - 1) / 2
        taps.append(_inside(_taps_at(where, mode), length, padding, align_corners))
    return _sample(x, taps).reshape(*x.shape[:2], *grid.shape[1:-1])


def affine_grid(theta: Array, sizes: Sequence[int], *, align_corners: bool) -> Array:
    """The points that each matrix of `[batch, axes, axes + 1]` makes of a regular grid in -1 to 1."""
    lines = [np.linspace(-1, 1, size) * (1 if align_corners else 1 - 1 / max(size, 1)) for size in sizes]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1)
    moved: Array = points.reshape(-1, len(sizes) + 1) @ theta.astype(np.float64).mT
    return moved.reshape(len(theta), *sizes, len(sizes)).astype(theta.dtype)


def deform_conv(
    x: Array,
    filters: Array,
    offsets: Array,
    mask: Array | None,
    slides: Sequence[Slide],
    *,
    groups: int,
    offset_groups: int,
) -> Array:
    """A convolution in which each tap of each window is moved by an offset, and weighted by the mask."""
    (batch, channels, *lengths), rank = x.shape, len(slides)
    sizes, places = [slide.size for slide in slides], [slide.places for slide in slides]
    items, points = batch * offset_groups, math.prod(sizes) * math.prod(places)
    shifts = np.moveaxis(offsets.reshape(items, *sizes, rank, *places), 1 + rank, 0)
    taps = []
    for axis, (slide, shift) in enumerate(zip(slides, shifts)):
        others = [other for other in range(2 * rank) if other % rank != axis]
        where = shift + np.expand_dims(slide.positions().T, others).astype(x.dtype)
        taps.append(_inside(_taps_at(where.reshape(items, points), "linear"), lengths[axis], "zeros"))
    patches = _sample(x.reshape(items, channels // offset_groups, *lengths), taps)
    if mask is not None:
        patches *= mask.reshape(items, 1, points)
    depth = math.prod(filters.shape[1:])
    columns = patches.reshape(batch, groups, depth, math.prod(places))
    sums: Array = filters.reshape(groups, len(filters) // groups, depth) @ columns
    return sums.reshape(batch, len(filters), *places)


def _taps_at(where: Array, mode: str) -> Taps:
    where = np.clip(np.nan_to_num(where, nan=-_FAR), -_FAR, _FAR)
    if mode == "nearest":
        return Taps(np.rint(where).astype(np.int64)[None], np.ones_like(where)[None])
    if mode not in ("linear", "cubic"):
        raise ValueError(f"there is no interpolation mode {mode!r}")
    weigh, radius = (triangle, 1) if mode == "linear" else (cubic, 2)
    steps, below = np.arange(1 - radius, 1 + radius).reshape(-1, 1, 1), np.floor(where)
    return Taps(below.astype(np.int64) + steps, weigh(steps.astype(where.dtype) - (where - below)))


def _inside(taps: Taps, length: int, padding: str, align_corners: bool = False) -> Taps:
    """Bring the taps that lie outside an axis back in."""
    indices, weights = taps
    if padding == "zeros":
        weights = weights * ((indices >= 0) & (indices < length))
    elif padding == "reflection":  # The mirrors stand on the outermost elements, or half a step beyond.
        period = max(2 * (length - align_corners), 1)
        indices = np.minimum(indices % period, period - (not align_corners) - indices % period)
    elif padding != "border":
        raise ValueError(f"there is no padding mode {padding!r}")
    return Taps(np.clip(indices, 0, length - 1), weights)


def _sample(x: Array, taps: Sequence[Taps]) -> Array:
    """Blend `x` into `[batch, channels, points]`. Each spatial axis has taps of `[taps, batch, points]`."""
    batch, points = taps[0].indices.shape[1:]
    total = np.zeros((batch, points, x.shape[1]), x.dtype)
    if x.size:
        pixels, items = np.ascontiguousarray(np.moveaxis(x, 1, -1)), np.arange(batch)[:, None]
        for corner in itertools.product(*[zip(*axis) for axis in taps]):
            indices, weights = zip(*corner)
            total += pixels[items, *indices] * functools.reduce(np.multiply, weights)[..., None]
    return np.ascontiguousarray(total.mT)
