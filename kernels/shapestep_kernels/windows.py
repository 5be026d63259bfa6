"""Windows that slide over an array: the views under convolution and pooling, and their adjoint."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from shapestep_kernels.arrays import Array


class Slide(NamedTuple):
    """A window on one axis. At place `p`, its tap `t` is at `start + p*stride + t*dilation`.

    Taps before index 0 or past the end of the axis lie in the padding.
    """

    size: int
    stride: int
    dilation: int
    start: int
    places: int

    @property
    def stop(self) -> int:
        """One past the last tap of the last place."""
        return self.start + max(self.places - 1, 0) * self.stride + (self.size - 1) * self.dilation + 1

    def positions(self) -> Array:
        """Where every tap is, as `[places, size]`."""
        firsts = self.start + self.stride * np.arange(self.places)
        return firsts[:, None] + self.dilation * np.arange(self.size)


def _covered(x: Array, slides: Sequence[Slide], axis: int, fill: float = 0) -> Array:
    """The stretch of `x` that the slides cover, from `axis` on: a view, unless it needs padding."""
    lead = (slice(None),) * axis
    inside = x[(*lead, *[slice(max(slide.start, 0), max(slide.stop, 0)) for slide in slides])]
    end = axis + len(slides)
    shape = (*x.shape[:axis], *[slide.stop - slide.start for slide in slides], *x.shape[end:])
    if inside.shape == shape:
        return inside
    padded = np.empty(shape, x.dtype)
    for slide, length in zip(slides, inside.shape[axis:]):
        first = max(-slide.start, 0)
        padded[(*lead, slice(first))] = padded[(*lead, slice(first + length, None))] = fill
        lead += (slice(first, first + length),)
    padded[lead] = inside
    return padded


def windows(x: Array, slides: Sequence[Slide], axis: int, fill: float = 0) -> Array:
    """A read-only view of every window: places stand for the axes from `axis` on, and taps come last."""
    x = _covered(x, slides, axis, fill)
    shape, strides = list(x.shape), list(x.strides)
    for index, slide in enumerate(slides, axis):
        shape[index], strides[index] = slide.places, x.strides[index] * slide.stride
        shape.append(slide.size)
        strides.append(x.strides[index] * slide.dilation)
    return as_strided(x, shape, strides, writeable=False)


def overlap_add(patches: Array, slides: Sequence[Slide], lengths: Sequence[int]) -> Array:
    """Sum `[batch, channels, *taps, *places]` into `[batch, channels, *lengths]`; the padding is dropped."""
    out = np.zeros((*patches.shape[:2], *lengths), patches.dtype)
    for taps in itertools.product(*[range(slide.size) for slide in slides]):
        places, targets = zip(*map(_landing, slides, taps, lengths))
        source: tuple[slice | int, ...] = (slice(None), slice(None), *taps, *places)
        out[..., *targets] += patches[source]
    return out


def _landing(slide: Slide, tap: int, length: int) -> tuple[slice, slice]:
    """The places at which a tap is inside the axis, and where it then is."""
    offset = slide.start + tap * slide.dilation
    first = max(-(offset // slide.stride), 0)
    stop = max(min(-((offset - length) // slide.stride), slide.places), first)
    return slice(first, stop), slice(
        offset + first * slide.stride, offset + stop * slide.stride, slide.stride
    )


def tiles(shape: Sequence[int], limit: int) -> Iterator[tuple[slice, ...]]:
    """Cut a row-major grid into even, contiguous blocks of at most `limit` cells (but at least one)."""
    if 0 in shape:
        return
    limit = max(limit, 1)
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    blocks = math.ceil(shape[axis] / (limit // math.prod(shape[axis + 1 :])))
    step = math.ceil(shape[axis] / blocks)
    whole = (slice(None),) * (len(shape) - axis - 1)
    for outer in itertools.product(*[[slice(i, i + 1) for i in range(size)] for size in shape[:axis]]):
        for first in range(0, shape[axis], step):
            yield (*outer, slice(first, first + step), *whole)
