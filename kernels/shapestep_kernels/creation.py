"""Tensors made from a few numbers: ranges, and random draws."""

import numpy as np

from shapestep_kernels.arrays import Array, DType


def progression(start: Array, step: Array, count: int) -> Array:
    """`start, start + step, ...`. Floats add one step at a time as the runtimes do, drift included."""
    dtype = start.dtype
    if dtype.kind in "iu":
        first, stride = int(start.item()), int(step.item())
        return (first + stride * np.arange(count)).astype(dtype, copy=False)
    steps = np.full(count, step.item(), np.float64 if dtype == np.float64 else np.float32)
    steps[:1] = start.item()
    return np.cumsum(steps).astype(dtype, copy=False)


def uniform(rng: np.random.Generator, shape: tuple[int, ...], low: float, high: float, dtype: DType) -> Array:
    fractions = rng.random(shape, np.float64 if dtype == np.float64 else np.float32)
    return np.asarray(low + (high - low) * fractions).astype(dtype, copy=False)


def categorical(rng: np.random.Generator, logits: Array, count: int) -> Array:
    """For each row of unnormalized log-probabilities, the classes of `count` independent draws."""
    rows, classes = logits.shape
    if not rows * count:
        return np.zeros((rows, count), np.int64)
    wide = logits.astype(np.float64)
    cumulative = np.cumsum(np.exp(wide - wide.max(1, keepdims=True)), 1)
    # Row r's distribution is moved to [r, r + 1], so that one search serves all rows.
    row = np.arange(rows)[:, None]
    edges = row + cumulative / cumulative[:, -1:]
    found = np.searchsorted(edges.ravel(), row + rng.random((rows, count)), side="right")
    drawn: Array = np.clip(found - row * classes, 0, classes - 1)
    return drawn
