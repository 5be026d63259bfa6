"""Mixtures of experts: each token goes through the few feed-forward networks that a router picks for it."""

from collections.abc import Callable

import numpy as np

from shapestep_kernels.activations import swish
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened


def mix_experts(tokens: Array, chosen: Array, shares: Array, expert: Callable[[int, Array], Array]) -> Array:
    """The weighted sum of each token's experts. `chosen` and `shares` are `[tokens, k]`."""
    mixed = np.zeros_like(tokens)
    for index in np.unique(chosen).tolist():
        rows, ranks = np.nonzero(chosen == index)
        mixed[rows] += shares[rows, ranks, None] * expert(index, tokens[rows])
    return mixed


def interleaved_swiglu(x: Array, *, alpha: float, beta: float, limit: float) -> Array:
    """The even features gate the odd ones, after both are clamped."""
    gate, linear = np.minimum(x[..., ::2], limit), np.clip(x[..., 1::2], -limit, limit)
    return np.asarray(swish(gate, alpha=alpha) * (linear + beta))


def grouped_matmul(rows: Array, matrices: Array, ends: Array) -> Array:
    """Multiply each run of rows by its own matrix. Rows after the last run give zeros."""
    result = np.zeros((len(rows), matrices.shape[2]), rows.dtype)
    for matrix, start, end in zip(matrices, [0, *ends.tolist()], ends.tolist()):
        if start < end:
            result[start:end] = widened(rows[start:end]) @ widened(matrix)
    return result
