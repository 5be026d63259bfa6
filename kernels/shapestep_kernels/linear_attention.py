"""Linear attention: a matrix of state for each head takes the place of a growing cache."""

import numpy as np

from shapestep_kernels.arrays import Array


def linear_attention(
    query: Array, key: Array, value: Array, state: Array, decay: Array | None, rate: Array | None
) -> tuple[Array, Array]:
    """The outputs and the last state, for `[batch, steps, heads, size]` arrays.

    The state is `[batch, value heads, key size, value size]`. Each step multiplies it by `exp(decay)`, and
    adds `outer(key, value)`. With a `rate`, the delta rule applies: only that share of what the state fails
    to recall for the key is added. Fewer heads are repeated to match more.
    """
    batch, steps, heads, size = value.shape
    readers = max(query.shape[2] // heads, 1)
    query = np.repeat(query, heads * readers // query.shape[2], 2)
    query = query.reshape(batch, steps, heads, readers, query.shape[3])
    key = np.repeat(key, heads // key.shape[2], 2)
    kept = None if decay is None else np.exp(decay)[..., None]
    outputs, state = np.empty((batch, steps, heads, readers, size), state.dtype), state.copy()
    for step in range(steps):
        if kept is not None:
            state *= kept[:, step]
        written = value[:, step, :, None]
        if rate is not None:
            written = (written - key[:, step, :, None] @ state) * rate[:, step, :, None, None]
        state += key[:, step, :, :, None] * written
        outputs[:, step] = query[:, step] @ state
    return outputs.reshape(batch, steps, heads * readers, size), state
