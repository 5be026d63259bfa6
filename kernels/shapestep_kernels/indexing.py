"""Kernels that read or write at given indices. A negative index counts from the end."""

import math
from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.layout import view

Places: TypeAlias = tuple[Array, ...]
"""One index array for each leading axis of a table. They broadcast against each other."""

COMBINERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def gather(table: Array, indices: Array, axis: int, batch_dims: int = 0) -> Array:
    """Replace one axis of the table by the axes of the indices. Leading batch axes are shared."""
    shape = table.shape[:axis] + indices.shape[batch_dims:] + table.shape[axis + 1 :]
    if not batch_dims:
        return table.take(indices.ravel(), axis).reshape(shape)
    batch = math.prod(table.shape[:batch_dims])
    tables = table.reshape(batch, *table.shape[batch_dims:])
    rows = indices.reshape(batch, math.prod(indices.shape[batch_dims:]))
    axis += 1 - batch_dims
    picked = np.moveaxis(tables, axis, 1)[np.arange(batch)[:, None], rows]
    return np.moveaxis(picked, 1, axis).reshape(shape)


def places_along(indices: Array, axis: int) -> Places:
    """Each index replaces its own coordinate on one axis."""
    own = np.indices(indices.shape, sparse=True)
    return (*own[:axis], indices, *own[axis + 1 :])


def places_listed(indices: Array, batch_dims: int = 0) -> Places:
    """The last axis of the indices lists coordinates, which follow those of the shared batch axes."""
    own = np.indices(indices.shape[:-1], sparse=True)
    return (*own[:batch_dims], *(indices[..., column] for column in range(indices.shape[-1])))


def _array_index(places: Places) -> tuple[Array | EllipsisType, ...]:
    """An index that stands for an array even where NumPy would take it for a bare element."""
    return (*places, ...)


def gather_nd(table: Array, indices: Array, batch_dims: int = 0) -> Array:
    if indices.shape[-1]:
        return table[_array_index(places_listed(indices, batch_dims))]
    whole = np.expand_dims(table, tuple(range(batch_dims, indices.ndim - 1)))  # No coordinates pick it all.
    return np.broadcast_to(whole, indices.shape[:-1] + table.shape[batch_dims:])


def scatter(
    table: Array, places: Places, updates: Array, reduction: str = "none", *, out: Array | None = None
) -> Array:
    """The table with the updates written at the places, or combined with what is there.

    `out` may be the table itself.
    """
    if reduction == "mean":
        return _scatter_mean(table, places, updates)
    result = table.copy() if out is None else out
    if reduction == "none":
        result[_array_index(places)] = updates
    else:
        COMBINERS[reduction].at(result, places, updates)
    return result


def _scatter_mean(table: Array, places: Places, updates: Array) -> Array:
    sums = scatter(table.astype(np.float64), places, updates.astype(np.float64), "add")
    counts = scatter(np.ones(table.shape), places, np.ones(()), "add")
    means = sums / counts
    return np.where(
        counts > 1, (np.floor(means) if table.dtype.kind in "iu" else means).astype(table.dtype), table
    )


def write_steps(
    cache: Array, steps: Array, positions: Array, axis: int, *, out: Array | None = None
) -> Array:
    """Write each sample's new steps at its own row of `positions` along one axis. `out` may be the cache."""
    result = cache.copy() if out is None else out
    np.moveaxis(result, axis, 1)[np.arange(len(cache))[:, None], positions] = np.moveaxis(steps, axis, 1)
    return result


def write_block(table: Array, block: Array, corner: Sequence[int], *, out: Array | None = None) -> Array:
    """Write a block at a corner, moved as far as it must be to fit. `out` may be the table."""
    starts = [min(max(start, 0), size - side) for start, size, side in zip(corner, table.shape, block.shape)]
    result = table.copy() if out is None else out
    view(result, [slice(start, start + side) for start, side in zip(starts, block.shape)])[...] = block
    return result


def one_hot(indices: Array, depth: int, axis: int, on: Array, off: Array) -> Array:
    """`on` at each index along a new axis, and `off` elsewhere. An index outside [0, depth) sets none."""
    classes = np.arange(depth).reshape([depth] + [1] * (indices.ndim - axis))
    return np.where(np.expand_dims(indices, axis) == classes, on, off)


def unpack_bits(packed: Array, bits: int) -> Array:
    """Split each byte of the last axis into numbers of `bits` bits, the low ones first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields: Array = (packed[..., None] >> shifts) & np.uint8(2**bits - 1)
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * len(shifts))


def gather_per_block(
    parameter: Array, indices: Array, axis: int, *, shape: tuple[int, ...], block_axis: int, block_size: int
) -> Array:
    """Gather from a parameter with one entry for each block of a table, as if it had the table's shape."""
    blocks = np.arange(shape[block_axis]) // block_size
    blocked = (*shape[:block_axis], parameter.shape[block_axis], *shape[block_axis + 1 :])
    parameter = np.broadcast_to(parameter, blocked)
    if axis == block_axis:
        return gather(parameter, blocks[indices], axis)
    return gather(parameter, indices, axis).take(
        blocks, block_axis + (indices.ndim - 1) * (block_axis > axis)
    )


def places_of_blocks(corners: Array, axes: Sequence[int], block: Sequence[int]) -> Places:
    """`[*batch, *block]` places: a block at each row of `corners`, which gives coordinates on `axes`."""
    batch = corners.shape[:-1]
    corner_on = dict(zip(axes, np.moveaxis(corners, -1, 0).reshape(len(axes), *batch, *[1] * len(block))))
    steps = enumerate(np.indices(block, sparse=True))
    return tuple(np.broadcast_to(corner_on.get(axis, 0) + step, (*batch, *block)) for axis, step in steps)
