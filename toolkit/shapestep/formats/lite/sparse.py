"""Sparse constants: a tree with one level for each axis and block axis, each level dense or CSR."""

import math

import numpy as np

from shapestep.formats.limits import MAX_DENSE_BYTES
from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.layout import Record
from shapestep_kernels.arrays import Array

_DENSE = 0


def densify(stored: Array, shape: tuple[int, ...], sparsity: Record) -> Array:
    """Scatter the stored elements into an array of zeros."""
    size = math.prod(shape)
    if size * stored.itemsize > MAX_DENSE_BYTES:
        raise Malformed(f"it would take more than {MAX_DENSE_BYTES >> 20} MiB once dense")
    levels = sparsity["levels"] or []
    most = max([stored.size, *(_vector(level["segments"]).size for level in levels)])
    positions = np.zeros(1, np.int64)
    for level, (extent, stride) in zip(levels, _axes(shape, sparsity)):
        if level["format"] != _DENSE:
            counts, indices = _compressed_level(level, positions.size, extent)
            positions = np.repeat(positions, counts) + indices * stride
        elif max(positions.size, 1) * extent <= max(most, extent if extent < 2**20 else 0):
            positions = (positions[:, None] + np.arange(extent) * stride).reshape(-1)
        else:
            raise Malformed("its sparse layout needs more elements than it stores")
    if positions.size > stored.size:
        raise Malformed("its sparse layout needs more elements than it stores")
    dense = np.zeros(size, stored.dtype)
    dense[positions] = stored[: positions.size]
    return dense.reshape(shape)


def dense_layout(shape: tuple[int, ...]) -> Record:
    """The sparsity record of data in which nothing is left out."""
    levels = [{"format": _DENSE, "dense_size": size} for size in shape]
    return {"traversal_order": tuple(range(len(shape))), "levels": levels}


def _axes(shape: tuple[int, ...], sparsity: Record) -> list[tuple[int, int]]:
    """For each level: how many indices it has, and how far one step moves in the flat dense array."""
    order, blocked = sparsity["traversal_order"] or (), sparsity["block_map"] or ()
    levels, rank = sparsity["levels"] or [], len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise Malformed("its sparse layout does not have one level for each axis")
    axes = [(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]
    for axis in blocked:
        block = levels[order.index(len(axes))]["dense_size"]
        if not 0 <= axis < rank or block <= 0 or axes[axis][0] % block:
            raise Malformed("its sparse blocks do not tile its shape")
        size, stride = axes[axis]
        axes[axis] = (size // block, stride * block)
        axes.append((block, stride))
    return [axes[axis] for axis in order]


def _compressed_level(level: Record, parents: int, extent: int) -> tuple[Array, Array]:
    """How many children each parent has, and their indices."""
    segments, indices = _vector(level["segments"])[: parents + 1], _vector(level["indices"])
    counts = np.diff(segments)
    if segments.size <= parents or segments[0] != 0 or (counts < 0).any() or segments[-1] > indices.size:
        raise Malformed("its sparse segments are out of range")
    indices = indices[: segments[-1]]
    if ((indices < 0) | (indices >= extent)).any():
        raise Malformed("its sparse indices are out of range")
    return counts, indices


def _vector(union: tuple[str, Record] | None) -> Array:
    values = union[1]["values"] if union else None
    return np.asarray(() if values is None else values, np.int64)
