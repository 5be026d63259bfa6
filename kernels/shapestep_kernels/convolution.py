"""Convolution as matrix products, over any number of axes.

Filters are `[out channels, in channels of a group, *taps]` for both data layouts, and may be views.
The windows are copied out (im2col) one tile at a time, so that BLAS finds each tile still in the cache.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shapestep_kernels.alignment import aligned_empty
from shapestep_kernels.arrays import Array
from shapestep_kernels.windows import Slide, overlap_add, tiles, windows

_TILE_ELEMENTS = 1 << 17
_FEWEST_TILE_PLACES = 512
"""BLAS repacks the filters for every product, so a narrower tile would cost more than it saves."""


def conv_channels_first(x: Array, filters: Array, slides: Sequence[Slide], groups: int = 1) -> Array:
    """`[batch, channels, *lengths]` to `[batch, out channels, *places]`."""
    places = [slide.places for slide in slides]
    depth = math.prod(filters.shape[1:])
    matrices = filters.reshape(groups, len(filters) // groups, depth)
    if _is_pointwise(slides, x.shape[2:]):
        products: Array = matrices @ x.reshape(len(x), groups, depth, math.prod(places))
        return products.reshape(len(x), len(filters), *places)
    out = aligned_empty((len(x), len(filters), *places), x.dtype)
    for part, part_slides in _split_at_padding(x, slides):
        _multiply_windows(matrices, windows(x, part_slides, 2), out[..., part])
    return out


def _split_at_padding(x: Array, slides: Sequence[Slide]) -> list[tuple[slice, Sequence[Slide]]]:
    """The two ends of a long signal apart from its middle, whose windows then need no padded copy."""
    if len(slides) > 1 or x.size <= _TILE_ELEMENTS:
        return [(slice(None), slides)]
    [slide] = slides
    first = min(max(-(slide.start // slide.stride), 0), slide.places)
    last = max(slide.places - max(-((x.shape[-1] - slide.stop) // slide.stride), 0), first)
    return [
        (slice(start, stop), [slide._replace(start=slide.start + start * slide.stride, places=stop - start)])
        for start, stop in pairwise((0, first, last, slide.places))
        if start < stop
    ]


def _multiply_windows(matrices: Array, patches: Array, out: Array) -> None:
    """`patches` is `[batch, channels, *places, *taps]`, and `matrices` has one matrix for each group."""
    rank, (groups, features, depth) = out.ndim - 2, matrices.shape
    patches = patches.transpose(0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
    for items, *tile in tiles((len(out), *out.shape[2:]), _tile_places(groups * depth)):
        target = out[items, :, *tile]
        batch, width = len(target), math.prod(target.shape[2:])
        chosen = (items, *[slice(None)] * (1 + rank), *tile)
        columns = _for_blas(patches[chosen].reshape(batch, groups, depth, width))
        np.matmul(matrices, columns, out=target.reshape(batch, groups, features, width))
        del columns  # So that the next tile gets the same memory, which is in the cache.


def conv_channels_last(x: Array, filters: Array, slides: Sequence[Slide], groups: int = 1) -> Array:
    """`[batch, *lengths, channels]` to `[batch, *places, out channels]`."""
    if groups > 1 and filters.shape[1] == 1:
        return _depthwise_channels_last(x, filters, slides)
    rank, depth, width = len(slides), math.prod(filters.shape[1:]), len(filters) // groups
    matrices = np.moveaxis(filters, 1, -1).reshape(groups, width, depth).mT
    if groups == 1 and _is_pointwise(slides, x.shape[1:-1]):
        products: Array = x.reshape(math.prod(x.shape[:-1]), depth) @ matrices[0]
        return products.reshape(*x.shape[:-1], width)
    grouped = x.reshape(*x.shape[:-1], groups, filters.shape[1])
    patches = np.moveaxis(windows(grouped, slides, 1), rank + 2, -1)
    out = np.empty((*patches.shape[: rank + 1], len(filters)), x.dtype)
    for tile in tiles(out.shape[:-1], _tile_places(groups * depth)):
        height = math.prod(out[tile].shape[:-1])
        rows = _for_blas(patches[tile].reshape(height, groups, depth).swapaxes(0, 1))
        np.matmul(rows, matrices, out=out[tile].reshape(height, groups, width).swapaxes(0, 1))
    return out


def _depthwise_channels_last(x: Array, filters: Array, slides: Sequence[Slide]) -> Array:
    """Each channel has filters of its own, which leaves no matrix product to call.

    With the weights repeated for every place of a row, the inner loop runs over whole rows of the image
    instead of over a few channels.
    """
    if len(filters) != x.shape[-1]:
        x = np.repeat(x, len(filters) // x.shape[-1], -1)
    patches, rank = windows(x, slides, 1), len(slides)
    shape, taps = patches.shape[: rank + 2], list(range(rank))
    taps_first = np.moveaxis(patches, (rank, rank + 1), (-2, -1))
    rows = taps_first.reshape(*taps_first.shape[:-2], shape[-2] * shape[-1])
    weights = np.tile(np.moveaxis(filters[:, 0], 0, -1), shape[-2])
    sums: Array = np.einsum(rows, [..., *taps, rank], weights, [*taps, rank], [..., rank])
    return sums.reshape(shape)


def conv_transpose(
    x: Array, filters: Array, slides: Sequence[Slide], lengths: Sequence[int], groups: int = 1
) -> Array:
    """Every element of `[batch, channels, *places]` adds a scaled copy of its filter to the output.

    Here filters are `[in channels, out channels of a group, *taps]`: those of the convolution undone.
    """
    batch, channels, *places = x.shape
    matrices = filters.reshape(groups, channels // groups, math.prod(filters.shape[1:])).mT
    patches = matrices @ x.reshape(batch, groups, channels // groups, math.prod(places))
    shape = (batch, groups * filters.shape[1], *filters.shape[2:], *places)
    return overlap_add(patches.reshape(shape), slides, lengths)


def centered_filters(filters: Array, zero_point: Array | int, axis: int, largest_input: int) -> Array:
    """Integer filters less their zero point, in the narrowest float type that makes every sum exact.

    NumPy has no fast integer product, but float32 is exact for as long as all sums stay below 2**24.
    `axis` is that of the output channels, and `largest_input` bounds what the filters multiply.
    """
    whole = filters.astype(np.int32) - zero_point
    others = tuple(other for other in range(whole.ndim) if other != axis)
    largest_sum = int(np.abs(whole).sum(others, np.int64).max(initial=0)) * largest_input
    return whole.astype(np.float32 if largest_sum < 1 << 24 else np.float64)


def _is_pointwise(slides: Sequence[Slide], lengths: Sequence[int]) -> bool:
    """Whether each output reads only the input at its own position."""
    return all(slide == (1, 1, slide.dilation, 0, length) for slide, length in zip(slides, lengths))


def _tile_places(depth: int) -> int:
    return max(_TILE_ELEMENTS // max(depth, 1), _FEWEST_TILE_PLACES)


def _for_blas(matrices: Array) -> Array:
    """`reshape` may return a view whose rows overlap or have gaps, and BLAS takes neither."""
    *_, row_step, step = matrices.strides
    is_plain = step == matrices.itemsize and row_step >= step * matrices.shape[-1]
    return matrices if is_plain else np.ascontiguousarray(matrices)
