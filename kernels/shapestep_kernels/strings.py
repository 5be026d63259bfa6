"""Kernels on arrays of strings, which have the object dtype."""

import numpy as np

from shapestep_kernels.arrays import Array


def concatenate(first: Array, second: Array) -> Array:
    """Join each pair of strings, with broadcasting."""
    return np.asarray(np.add(first.astype(object), second.astype(object)), object)


def split(x: Array, delimiter: str | None, most_splits: int) -> tuple[Array, Array]:
    """The pieces of each string along a new last axis, padded with empty strings, and their counts."""
    texts: list[str] = x.ravel().tolist()
    pieces = [text.split(delimiter, most_splits) if text else [] for text in texts]
    counts = np.array([len(row) for row in pieces], np.int64)
    width = int(counts.max(initial=0))
    padded = np.full((x.size, width), "", object)
    padded[np.arange(width) < counts[:, None]] = [piece for row in pieces for piece in row]
    return padded.reshape((*x.shape, width)), counts.reshape(x.shape)
