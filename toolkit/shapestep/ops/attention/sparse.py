"""onnxruntime's SparseAttention: causal attention in which each head sees only some blocks of keys."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape
from shapestep.ops import Operands, Outputs, RunContext, ShapeContext, microsoft_op
from shapestep.ops.attention.grouped import grouped_heads, grouped_operands
from shapestep.ops.attention.heads import Attention, cached_length, positions_in
from shapestep.ops.attention.rotary import angles_at
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.core.scalars import count
from shapestep_kernels import attention as kernels
from shapestep_kernels.arrays import Array

_PAST_KEY, _PAST_VALUE, _ROW_STARTS, _COLUMNS, _TOTAL, _LENGTHS, _COS, _SIN = range(3, 11)


@microsoft_op("SparseAttention")
class SparseAttention(Attention):
    """The heads take turns with the layouts, each of which is a matrix of blocks in CSR form."""

    rule = "Keeps the queries' shape, and writes the new keys into caches of a fixed size."

    def output_shapes(self, at: Operands) -> Sequence[Shape]:
        query, key, value = grouped_heads(self, at)
        room, rows = (
            cached_length(at, _PAST_KEY, key, value),
            ranked(at, _ROW_STARTS, "the layouts", 2)[1] - 1,
        )
        total = count(at, _TOTAL, "total", at_most=room)
        at.require(query.length <= total, "the total length must include the new keys")
        at.require(total <= room, "the total length must fit the cache")
        at.require(total <= rows * self.attr("sparse_block_size"), "the layouts must cover the total length")
        require_shape(at, at.shape(_LENGTHS), (query.batch,), "each sample must have one length")
        return query.merged, at.shape(_PAST_KEY), at.shape(_PAST_VALUE)

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        return positions_in(inputs, _PAST_KEY)

    def explain(self, at: ShapeContext) -> str:
        return self.rule

    def run(self, at: RunContext) -> Outputs:
        self.output_shapes(at)
        (query, *fresh), [total], lengths = grouped_operands(self, at), at.ints(_TOTAL), at.array(_LENGTHS)
        new = query.shape[2]
        positions = (np.full_like(lengths, new) if new == total else lengths)[:, None] + np.arange(-new, 0)
        at.require(
            bool(((positions >= 0) & (positions < total)).all()), "each sample's length must fit the total"
        )
        if self.attr("do_rotary", 0):
            angles, interleaved = angles_at(at, (_COS, _SIN), positions), self.attr("rotary_interleaved", 0)
            query, fresh[0] = (kernels.rotate(x, *angles, interleaved=interleaved) for x in (query, fresh[0]))
        caches = [at.array(index).copy() for index in (_PAST_KEY, _PAST_VALUE)]
        for cache, part in zip(caches, fresh):
            np.put_along_axis(cache, positions[:, None, :, None], part, 2)
        allowed = kernels.window(positions[:, None], total, after=0) & self._in_layout(at, positions, total)
        keys, values = (cache[:, :, :total] for cache in caches)
        result = kernels.attend(query, keys, values, scale=self.attr("scale", 0) or None, allowed=allowed)
        return kernels.merge_heads(result.output), *caches

    def _in_layout(self, at: RunContext, positions: Array, keys: int) -> Array:
        """`[batch, heads, queries, keys]`"""
        starts, size = at.array(_ROW_STARTS), self.attr("sparse_block_size")
        rows = starts.shape[1] - 1
        blocks = np.zeros((len(starts), rows, rows), bool)
        for layout, (own, columns) in enumerate(zip(starts, at.array(_COLUMNS))):
            blocks[layout, np.repeat(range(rows), np.diff(own)), columns[: own[-1]]] = True
        layouts = np.arange(self.attr("num_heads"))[:, None, None] % len(starts)
        return np.asarray(blocks[layouts, positions[:, None, :, None] // size, np.arange(keys) // size])
