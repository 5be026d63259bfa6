"""Scaled dot-product attention and rotary embeddings, on `[batch, heads, positions, size]` arrays."""

import math
from typing import NamedTuple

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened
from shapestep_kernels.softmax import softmax


def split_heads(x: Array, heads: int) -> Array:
    """View `[batch, positions, heads * size]` by head. An array that has four axes already is."""
    if x.ndim == 4:
        return x
    batch, positions, width = x.shape
    return x.reshape(batch, positions, heads, width // heads).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    """The inverse of `split_heads`."""
    batch, heads, positions, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, positions, heads * size)


def window(positions: Array, keys: int, *, before: int | None = None, after: int | None = None) -> Array:
    """Which keys, along a new last axis, are near enough to each position. `after=0` is causal."""
    distance = np.arange(keys) - positions[..., None]
    least, most = -np.inf if before is None else -before, np.inf if after is None else after
    near: Array = (least <= distance) & (distance <= most)
    return near


class Attended(NamedTuple):
    """Attention's output, and its `[batch, heads, queries, keys]` scores at each stage."""

    output: Array
    scaled: Array
    capped: Array
    masked: Array
    weights: Array


def attend(
    query: Array,
    key: Array,
    value: Array,
    *,
    scale: float | None = None,
    softcap: float = 0,
    bias: Array | None = None,
    allowed: Array | None = None,
    sink: Array | None = None,
) -> Attended:
    """`softmax(scale * query @ key.T + bias) @ value`, over the keys that `allowed` lets each query see.

    Neighbouring query heads share a key head if there are fewer of those. `sink` is, for each head, the
    score of one more key whose value is 0. A query that sees no key gives zeros.
    """
    scale = 1 / math.sqrt(query.shape[3] or 1) if scale is None else scale
    scaled = _per_head_product(widened(query) * scale, widened(key).swapaxes(2, 3))
    masked = capped = softcap * np.tanh(scaled / softcap) if softcap > 0 else scaled
    if bias is not None:
        masked = masked + widened(bias).astype(masked.dtype, copy=False)
    if allowed is not None:
        masked = np.where(allowed, masked, -np.inf)
    weights = _weights(masked, sink)
    output = _per_head_product(weights, widened(value))
    return Attended(output.astype(query.dtype, copy=False), scaled, capped, masked, weights)


def _per_head_product(left: Array, right: Array) -> Array:
    """Stack the rows of the heads that share a matrix of `right`, so that it need not be repeated."""
    batch, heads, rows, size = left.shape
    shared = right.shape[1]
    result: Array = left.reshape(batch, shared, heads // max(shared, 1) * rows, size) @ right
    return result.reshape(batch, heads, rows, right.shape[3])


def _weights(scores: Array, sink: Array | None) -> Array:
    if sink is not None:
        column = np.broadcast_to(sink.astype(scores.dtype).reshape(-1, 1, 1), (*scores.shape[:3], 1))
        return softmax(np.concatenate([scores, column], -1))[..., :-1]
    weights = softmax(scores)
    weights[scores.max(-1, initial=-np.inf) == -np.inf] = 0
    return weights


def rotate(x: Array, cos: Array, sin: Array, *, interleaved: bool = False, width: int | None = None) -> Array:
    """Turn pairs from the first `width` elements of the last axis, by default two for each angle.

    A pair is two neighbours if `interleaved`, else one element from each half. The tables broadcast
    against `x`, and have one entry for each pair or one for each of its elements.
    """
    width = 2 * cos.shape[-1] if width is None else width
    half = width // 2
    first, second = (
        (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(half), slice(half, width))
    )
    for_first, for_second = (first, second) if cos.shape[-1] == width else (slice(half), slice(half))
    wide, cos, sin = widened(x), widened(cos), widened(sin)
    result = x.copy(order="K")
    result[..., first] = wide[..., first] * cos[..., for_first] - wide[..., second] * sin[..., for_first]
    result[..., second] = wide[..., second] * cos[..., for_second] + wide[..., first] * sin[..., for_second]
    return result


def write_cache(past: Array | None, new: Array, starts: Array, length: int) -> Array:
    """A cache of `length` positions: for each sample, its past up to its start, then `new`, then zeros."""
    batch, heads, count, size = new.shape
    cache = np.zeros((batch, heads, length, size), new.dtype)
    for sample, start in enumerate(starts.tolist()):
        if past is not None:
            cache[sample, :, :start] = past[sample, :, :start]
        cache[sample, :, start : start + count] = new[sample]
    return cache
