"""Matrix products of floats and of integers, arranged so that BLAS does the work."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapestep_kernels.alignment import aligned
from shapestep_kernels.arrays import Array
from shapestep_kernels.narrow_floats import narrowed
from shapestep_kernels.reduction import widened

_LAST_EXACT_FLOAT32 = 2**24


def as_rows(x: Array) -> Array:
    """Fold every axis but the last into one."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def matmul(a: Array, b: Array) -> Array:
    """NumPy's `a @ b`, with half precision summed in float32."""
    left, right = widened(a), widened(b)
    if left.ndim > 2 and right.ndim == 2:  # One tall product packs the right side once, not once a batch.
        result = (as_rows(left) @ right).reshape(*left.shape[:-1], right.shape[1])
    else:
        result = np.asarray(left @ right)
    return narrowed(result, a.dtype)


def gemm(a: Array, b: Array, c: Array | None = None, *, alpha: float = 1, beta: float = 1) -> Array:
    """`alpha * a @ b + beta * c`. With a `beta` of 0, `c` is not read, so a NaN in it does no harm."""
    result = matmul(widened(a), b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:
        np.add(result, c if beta == 1 else widened(c) * beta, out=result, casting="unsafe")
    return narrowed(np.asarray(result), a.dtype)


def grouped_matmul(x: Array, weights: Array, groups: Array, bias: Array | None = None) -> Array:
    """`x[m] @ weights[groups[m, s]]` for each row m and choice s, with one product for each group."""
    result = np.empty((*groups.shape, weights.shape[2]), x.dtype)
    for group in np.unique(groups):
        rows, choices = np.nonzero(groups == group)
        result[rows, choices] = gemm(x[rows], weights[group], None if bias is None else bias[group])
    return result


def einsum(arrays: Sequence[Array], inputs: Sequence[Sequence[int]], output: Sequence[int]) -> Array:
    """Multiply arrays along equally numbered axes, and sum over the numbers that `output` lacks."""
    labelled = [part for array, labels in zip(arrays, inputs) for part in (widened(array), list(labels))]
    result = np.einsum(*labelled, list(output), optimize=len(arrays) > 1)
    return np.asarray(result).astype(arrays[0].dtype, copy=False)


def determinant(x: Array) -> Array:
    return np.asarray(np.linalg.det(widened(x))).astype(x.dtype, copy=False)


def centered(q: Array, zero_point: Array | int) -> Array:
    """Integers of up to 16 bits less their zero point, as float32, which holds them exactly."""
    steps = q.astype(np.float32)
    steps -= np.asarray(zero_point).astype(np.float32)
    return steps


class IntegerMatrix(NamedTuple):
    """The right side of an integer product. NumPy's own integer product does not use BLAS."""

    steps: Array
    gain: float
    """The greatest sum of magnitudes in a column, which bounds every partial sum."""

    @classmethod
    def of(cls, q: Array, zero_point: Array | int = 0) -> "IntegerMatrix":
        steps = aligned(centered(q, zero_point))
        return cls(steps, np.abs(steps).sum(max(-2, -q.ndim), dtype=np.float64).max(initial=0))


def integer_matmul(steps: Array, right: IntegerMatrix, largest: float = math.inf) -> Array:
    """The exact product of whole numbers, in the narrowest float type that cannot round it.

    `largest` bounds the magnitude of `steps`, and may spare a search through them.
    """
    if not largest * float(right.gain) <= _LAST_EXACT_FLOAT32:
        largest = max(steps.max(initial=0), -steps.min(initial=0))
    if float(largest) * right.gain <= _LAST_EXACT_FLOAT32:
        return matmul(steps, right.steps)
    return matmul(steps.astype(np.float64), right.steps.astype(np.float64))
