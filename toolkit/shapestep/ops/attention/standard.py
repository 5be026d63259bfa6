"""The Attention of ONNX's default domain."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq
from shapestep.ops import Operands, Outputs, RunContext, ShapeContext, onnx_op
from shapestep.ops.attention.heads import (
    Attention,
    Heads,
    after_past,
    cached_length,
    heads_of,
    positions_in,
    require_compatible,
)
from shapestep.ops.core.fitting import ranked, require_broadcasts_to, require_shape
from shapestep_kernels import attention as kernels
from shapestep_kernels.arrays import Array, DType

_QUERY, _KEY, _VALUE, _MASK, _PAST_KEY, _PAST_VALUE, _VALID_LENGTHS = range(7)


@onnx_op("Attention")
class OnnxAttention(Attention):
    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(_VALUE if output == 2 else _QUERY).dtype

    def _heads(self, at: Operands) -> tuple[Heads, Heads, Heads]:
        query = heads_of(at, _QUERY, "the query", self.attr("q_num_heads", 0))
        key, value = (
            heads_of(at, i, "keys and values", self.attr("kv_num_heads", 0)) for i in (_KEY, _VALUE)
        )
        require_compatible(at, query, key, value)
        return query, key, value

    def output_shapes(self, at: ShapeContext) -> Sequence[Shape]:
        query, key, value = self._heads(at)
        at.require(query.batch >= 1, "the batch must not be empty")
        at.require(query.length >= 1, "there must be at least one query")
        at.require(key.length >= 1, "there must be at least one new key")
        total = cached_length(at, _PAST_KEY, key, value) + key.length
        scores = query._replace(size=total)
        if at.has(_MASK):
            self._check_mask(at, scores)
        if at.has(_VALID_LENGTHS):
            require_shape(at, at.shape(_VALID_LENGTHS), (query.batch,), "each sample must have one length")
        output = query._replace(size=value.size)
        caches = key._replace(length=total), value._replace(length=total)
        return output if at.rank(_QUERY) == 4 else output.merged, *caches, scores

    def _check_mask(self, at: ShapeContext, scores: Shape) -> None:
        mask = ranked(at, _MASK, "the mask", 1, 2, 3, 4)
        require_broadcasts_to(at, mask[:-1], scores[:-1], "the mask must broadcast to the scores")
        if self.node.version >= 24:
            at.require(mask[-1] <= scores[-1], "the mask must not cover more keys than there are")
        elif mask[-1] != 1:
            at.require(eq(mask[-1], scores[-1]), "the mask must cover the past keys and the new ones")

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        return positions_in(inputs, _KEY, _PAST_KEY)

    def run(self, at: RunContext) -> Outputs:
        self._heads(at)
        query = kernels.split_heads(at.array(_QUERY), self.attr("q_num_heads", 0))
        key, value = (
            after_past(at, past, kernels.split_heads(at.array(new), self.attr("kv_num_heads", 0)))
            for new, past in ((_KEY, _PAST_KEY), (_VALUE, _PAST_VALUE))
        )
        allowed, bias = self._in_reach(at, query.shape[2], key.shape[2]), None
        if at.has(_MASK):
            mask = self._whole_mask(at.array(_MASK), key.shape[2])
            allowed, bias = (allowed & mask, None) if mask.dtype == bool else (allowed, mask)
        scale, softcap = self.attr("scale", None), self.attr("softcap", 0.0)
        output, *stages = kernels.attend(
            query, key, value, scale=scale, softcap=softcap, bias=bias, allowed=allowed
        )
        scores = stages[self.attr("qk_matmul_output_mode", 0)].astype(query.dtype, copy=False)
        return output if at.rank(_QUERY) == 4 else kernels.merge_heads(output), key, value, scores

    def _whole_mask(self, mask: Array, keys: int) -> Array:
        """From opset 24 on, a short mask hides the keys beyond its end."""
        if self.node.version < 24 or mask.shape[-1] >= keys:
            return mask
        hidden = np.full(
            (*mask.shape[:-1], keys - mask.shape[-1]), mask.dtype != bool and -np.inf, mask.dtype
        )
        return np.concatenate([mask, hidden], -1)

    def _in_reach(self, at: RunContext, queries: int, keys: int) -> Array:
        """Which keys each query may see, given causality, the window and each sample's valid length."""
        lengths = at.array(_VALID_LENGTHS).reshape(-1, 1, 1) if at.has(_VALID_LENGTHS) else np.asarray(keys)
        positions = np.arange(queries)
        if at.has(_PAST_KEY):
            positions += at.shape(_PAST_KEY)[2]
        elif at.has(_VALID_LENGTHS):
            positions = positions + lengths - queries
        left, right = self.attr("left_window_size", -1), self.attr("right_window_size", -1)
        after = 0 if self.attr("is_causal", 0) else right if right >= 0 else None
        near = kernels.window(positions, keys, before=left if left >= 0 else None, after=after)
        return near & (np.arange(keys) < lengths[..., None])
