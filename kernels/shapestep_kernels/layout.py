"""Kernels that put elements in another arrangement. They do no arithmetic, so any dtype will do."""

import math
from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Literal, TypeAlias

import numpy as np

from shapestep_kernels.arrays import Array

PadMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
Margins: TypeAlias = Sequence[tuple[int, int]]
"""For each axis, a number of elements before and a number after."""


def view(x: Array, window: Iterable[slice]) -> Array:
    """A part of an array, which is an array even at rank 0, where NumPy would give a bare element."""
    index: tuple[slice | EllipsisType, ...] = (*window, ...)
    return x[index]


def blank(x: Array) -> Array:
    """What stands for nothing among the elements of `x`: zero, false or the empty string."""
    is_text = x.dtype.kind == "O" and (not x.size or isinstance(x.flat[0], str | bytes))
    return np.array("", object) if is_text else np.zeros((), x.dtype)


def cut(x: Array, starts: Sequence[int], counts: Sequence[int], steps: Sequence[int]) -> Array:
    """A view of `count` elements on each axis, `step` apart from `start` on."""
    window = []
    for start, count, step in zip(starts, counts, steps):
        stop = start + count * step
        window.append(slice(start, stop if stop >= 0 else None, step) if count else slice(0))
    return view(x, window)


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    """Join along an axis. A part that adds nothing to that axis need not match on the others."""
    return np.concatenate([part for part in parts if part.shape[axis]] or parts[:1], axis)


def split(x: Array, lengths: Sequence[int], axis: int) -> list[Array]:
    return np.split(x, np.cumsum(lengths[:-1], dtype=np.intp), axis)


def pad(x: Array, margins: Margins, mode: PadMode = "constant", fill: Array | None = None) -> Array:
    """Grow each axis at both ends. A negative margin crops, and does so first."""
    shape = [before + size + after for size, (before, after) in zip(x.shape, margins)]
    kept = crop(x, [(max(-before, 0), max(-after, 0)) for before, after in margins])
    added = [(max(before, 0), max(after, 0)) for before, after in margins]
    if mode == "constant" or not math.prod(shape):
        padded = np.full(shape, blank(x) if fill is None else fill.reshape(()), x.dtype)
        if kept.size:
            crop(padded, added)[...] = kept
        return padded
    for axis, margin in enumerate(added):
        if any(margin):
            kept = kept.take(np.pad(np.arange(kept.shape[axis]), margin, mode), axis)
    return kept


def crop(x: Array, margins: Margins) -> Array:
    """A view without the margins."""
    window = [slice(before, max(size - after, 0)) for size, (before, after) in zip(x.shape, margins)]
    return view(x, window)


def dilate(x: Array, dilations: Sequence[int], fill: Array) -> Array:
    """Move neighbours `dilation` apart on each axis, and fill the gaps."""
    shape = [max((size - 1) * step + 1, 0) for size, step in zip(x.shape, dilations)]
    spread = np.full(shape, fill.reshape(()), x.dtype)
    view(spread, [slice(None, None, step) for step in dilations])[...] = x
    return spread


def depth_to_space(x: Array, block: int, *, channels_first_in_depth: bool = False) -> Array:
    """Spread the channels of NCHW over squares. Depth is (row, column, channel), or the channel leads."""
    batch, depth, height, width = x.shape
    channels = depth // block**2
    if channels_first_in_depth:
        squares = x.reshape(batch, channels, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        squares = x.reshape(batch, block, block, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    return squares.reshape(batch, channels, height * block, width * block)


def space_to_depth(x: Array, block: int, *, channels_first_in_depth: bool = False) -> Array:
    """The inverse of `depth_to_space`."""
    batch, channels, height, width = x.shape
    rows, columns = height // block, width // block
    squares = x.reshape(batch, channels, rows, block, columns, block)
    order = (0, 1, 3, 5, 2, 4) if channels_first_in_depth else (0, 3, 5, 1, 2, 4)
    return squares.transpose(order).reshape(batch, channels * block**2, rows, columns)


def space_to_batch(x: Array, block: Sequence[int]) -> Array:
    """Make a batch of its own from each position within a block. The blocked axes follow axis 0."""
    end = len(block) + 1
    counts = [size // side for size, side in zip(x.shape[1:], block)]
    paired = x.reshape(len(x), *(size for pair in zip(counts, block) for size in pair), *x.shape[end:])
    offsets_first = np.moveaxis(paired, range(2, 2 * end, 2), range(len(block)))
    return offsets_first.reshape(len(x) * math.prod(block), *counts, *x.shape[end:])


def batch_to_space(x: Array, block: Sequence[int]) -> Array:
    """The inverse of `space_to_batch`."""
    end, batch = len(block) + 1, len(x) // math.prod(block)
    offsets_first = x.reshape(*block, batch, *x.shape[1:])
    paired = np.moveaxis(offsets_first, range(len(block)), range(2, 2 * end, 2))
    return paired.reshape(batch, *(size * side for size, side in zip(x.shape[1:], block)), *x.shape[end:])


def reverse_sequences(x: Array, lengths: Array, *, batch_axis: int, time_axis: int) -> Array:
    """Reverse the first `length` steps of each sequence in a batch."""
    sequences = np.moveaxis(x, (batch_axis, time_axis), (0, 1))
    steps, ends = np.arange(sequences.shape[1]), lengths.reshape(-1, 1)
    source = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(sequences[np.arange(len(sequences))[:, None], source], (0, 1), (batch_axis, time_axis))


def triangle(x: Array, diagonal: int, *, upper: bool) -> Array:
    """Blank what lies below, or else above, one diagonal of each matrix."""
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return np.where(offsets >= diagonal if upper else offsets <= diagonal, x, blank(x))


def with_diagonal(matrices: Array, diagonal: Array) -> Array:
    """A copy of the matrices with another main diagonal."""
    result, positions = matrices.copy(), np.arange(diagonal.shape[-1])
    result[..., positions, positions] = diagonal
    return result
