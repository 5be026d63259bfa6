"""Circle's ATTENTION: a Llama attention layer, from its input to its output projection."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops import Operands, RunContext, lite_op
from shapestep.ops.attention.heads import Attention
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep_kernels import attention as kernels
from shapestep_kernels.arrays import Array
from shapestep_kernels.matmul import matmul

_PROJECTIONS = (1, 2, 3)
_OUTPUT_WEIGHTS, _COS, _SIN, _MASK, _KEY_CACHE, _VALUE_CACHE, _POSITION = range(4, 11)


@lite_op("ATTENTION")
class CircleAttention(Attention):
    """The caches are `[batch, positions, heads, size]`, and the new tokens go in at the given position.

    onert writes them into the caller's buffers. Here inputs are never changed, so a run is one step.
    """

    rule = "Projects to queries, keys and values, attends over the cache, and projects back."

    def output_shapes(self, at: Operands) -> Sequence[Shape]:
        batch, length, width = ranked(at, 0, "the input", 3)
        samples, room, heads, size = cache = ranked(at, _KEY_CACHE, "the key cache", 4)
        require_shape(at, at.shape(_VALUE_CACHE), cache, "the two caches must have the same shape")
        at.require(eq(samples, batch), "the caches must have the input's batch")
        at.require(length <= room, "the new tokens must fit into the caches")
        features, mixed = ranked(at, _OUTPUT_WEIGHTS, "the output weights", 2)
        for index, rows in zip(_PROJECTIONS, (mixed, heads * size, heads * size)):
            require_shape(at, at.shape(index), (rows, width), "the weights must fit the input and the caches")
        for index in (_COS, _SIN):
            require_shape(
                at, at.shape(index)[-2:], (length, size), "the tables must have a row for each token"
            )
        return [(batch, length, features)]

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        cache = inputs[_KEY_CACHE]
        return cache[1] if cache else 0

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        weights = sum(product(inputs[index] or (0,)) for index in (*_PROJECTIONS, _OUTPUT_WEIGHTS))
        return 2 * product(outputs[0][:2]) * weights + super().flops(inputs, outputs)

    def run(self, at: RunContext) -> Array:
        self.output_shapes(at)
        x, start, (_, room, _, size) = at.array(0), at.ints(_POSITION)[0], at.shape(_KEY_CACHE)
        length, end = x.shape[1], start + x.shape[1]
        at.require(start >= 0 and end <= room, "the position must lie within the caches")
        query, key, value = (
            kernels.split_heads(matmul(x, at.array(i).T), at.shape(i)[0] // size) for i in _PROJECTIONS
        )
        cos, sin = (at.array(index).reshape(-1, 1, length, size) for index in (_COS, _SIN))
        query, key = (kernels.rotate(part, cos, sin, width=size) for part in (query, key))
        key, value = (
            np.concatenate([at.array(cache)[:, :start].swapaxes(1, 2), new], 2)
            for cache, new in ((_KEY_CACHE, key), (_VALUE_CACHE, value))
        )
        bias = at.array(_MASK)[..., :end] if at.has(_MASK) else None
        mixed = kernels.merge_heads(kernels.attend(query, key, value, bias=bias).output)
        return matmul(mixed, at.array(_OUTPUT_WEIGHTS).T)
