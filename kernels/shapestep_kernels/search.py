"""Finding elements: the largest, the distinct, the chosen."""

from typing import NamedTuple

import numpy as np

from shapestep_kernels.arrays import Array


def top_k(x: Array, k: int, axis: int, *, largest: bool = True) -> tuple[Array, Array]:
    """The `k` largest or smallest along an axis, best first, and their places. Ties go to the earlier."""
    rows = np.moveaxis(x, axis, -1)
    if largest:  # Sorting the mirror image avoids negation, which unsigned and least integers do not survive.
        order = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1][..., :k]
    else:
        order = np.argsort(rows, kind="stable")[..., :k]
    places = np.moveaxis(order, -1, axis)
    return np.take_along_axis(x, places, axis), places


class Distinct(NamedTuple):
    values: Array
    first: Array
    """Where each value first occurs in the input."""
    inverse: Array
    """For each slice of the input, which value it is."""
    counts: Array


def distinct(x: Array, axis: int, *, sort: bool) -> Distinct:
    """The different slices along an axis, in ascending order or in order of appearance."""
    keys = x.astype(np.float32) if x.dtype.kind == "V" else x
    if x.ndim > 1:  # Slices compare by the ranks of their elements, which works for any type.
        keys = np.unique(keys, return_inverse=True)[1].reshape(x.shape)
    _, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True, axis=axis if x.ndim > 1 else None
    )
    if not sort:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return Distinct(np.take(x, first, axis), first, inverse.ravel(), counts)


def compress(x: Array, mask: Array, axis: int) -> Array:
    """The slices that a mask picks. Whichever of the mask and the axis is longer is cut to the other."""
    return np.take(x, np.flatnonzero(mask[: x.shape[axis]]), axis)
