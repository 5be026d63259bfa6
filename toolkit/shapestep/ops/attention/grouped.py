"""onnxruntime's GroupQueryAttention: causal attention with its own cache and rotary embedding."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq, maximum, product
from shapestep.errors import UnsupportedError
from shapestep.ops import Operands, Outputs, RunContext, ShapeContext, microsoft_op
from shapestep.ops.attention.heads import (
    Attention,
    Heads,
    cached_length,
    heads_of,
    positions_in,
    require_bias_fits,
    require_compatible,
    split_width,
)
from shapestep.ops.attention.rotary import TABLE_LENGTH, angles_at
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep_kernels import attention as kernels
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.normalization import standardize

_QUERY, _KEY, _VALUE, _PAST_KEY, _PAST_VALUE, _LAST_POSITIONS, _TOTAL, _COS, _SIN = range(9)
_POSITIONS, _SCORE_BIAS, _SINK, _KEY_SCALE, _VALUE_SCALE, _QUERY_GAIN, _KEY_GAIN, _QUERY_LENGTHS = range(
    9, 17
)


def grouped_heads(op: Attention, at: Operands) -> tuple[Heads, Heads, Heads]:
    """The queries, keys and values: inputs 0 to 2, or all packed into input 0."""
    batch, length, width = ranked(at, _QUERY, "the query", 3)
    heads, shared = op.attr("num_heads"), op.attr("kv_num_heads")
    if at.has(_KEY):
        query = split_width(at, batch, length, width, heads)
        key, value = (heads_of(at, index, "keys and values", shared) for index in (_KEY, _VALUE))
    else:
        query = split_width(at, batch, length, width, heads + 2 * shared)._replace(heads=heads)
        key = value = query._replace(heads=shared)
    require_compatible(at, query, key, value)
    at.require(eq(value.size, key.size), "the keys and the values must have the same head size")
    at.require(any_of(eq(key.length, query.length), eq(key.length, 0)), "each query must bring one new key")
    at.require(eq(query.size % 8, 0), "the head size must be a multiple of 8")
    return query, key, value


def grouped_operands(op: Attention, at: RunContext) -> list[Array]:
    heads, shared = op.attr("num_heads"), op.attr("kv_num_heads")
    if at.has(_KEY):
        parts = [kernels.split_heads(x, n) for x, n in zip(at.inputs, (heads, shared, shared))]
    else:
        packed = kernels.split_heads(at.array(_QUERY), heads + 2 * shared)
        parts = np.split(packed, [heads, heads + shared], 1)
    return parts


@microsoft_op("GroupQueryAttention")
class GroupQueryAttention(Attention):
    """The past is either exactly the earlier positions, or a buffer with room for the new ones too."""

    rule = "Keeps the queries' shape; a cache grows to the total length unless it is longer already."

    @property
    def has_plain_cache(self) -> bool:
        """False if the cache is quantized, is a ring buffer, or is fed padded chunks."""
        inputs = self.node.inputs
        extras = (*inputs[_KEY_SCALE : _VALUE_SCALE + 1], *inputs[_QUERY_LENGTHS:])
        return not (any(extras) or self.attr("sliding_window_cache", 0))

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(_PAST_KEY if output in (1, 2) and at.has(_PAST_KEY) else _QUERY).dtype

    def _cache_length(self, at: Operands, query: Heads, key: Heads, total: Dim) -> Dim:
        past = cached_length(at, _PAST_KEY, key, key)
        at.require(eq(product(at.shape(_LAST_POSITIONS)), query.batch), "each sample must have one length")
        at.require(query.length >= 1, "there must be at least one query")
        at.require(total >= maximum(key.length, 1), "the total length must include the new keys")
        at.require(
            any_of(eq(total, past + key.length), total <= past),
            "the total length must be that of the past and the new keys, or fit into the past's buffer",
        )
        at.require(
            any_of(eq(query.batch, 1), eq(query.length, 1), eq(query.length, total)),
            "several tokens can follow a past only in a batch of 1",
        )
        require_bias_fits(at, _SCORE_BIAS, query._replace(size=total))
        if at.has(_COS):
            table = ranked(at, _COS, "the tables", 2)
            require_shape(
                at, at.shape(_SIN)[1:], table[1:], "the sine and cosine tables must be equally wide"
            )
            at.require(2 * table[1] <= query.size, "no more can be turned than a head holds")
            at.require(total <= table[0], TABLE_LENGTH)
        return maximum(past, total)

    def output_shapes(self, at: ShapeContext) -> Sequence[Shape]:
        query, key, _ = grouped_heads(self, at)
        (total,) = at.sizes(_TOTAL, "total")
        if self.has_plain_cache:
            cache: Shape = key._replace(length=self._cache_length(at, query, key, total))
        elif self.attr("sliding_window_cache", 0):
            cache = at.shape(_PAST_KEY)
        else:
            *outer, past, size = at.shape(_PAST_KEY) if at.has(_PAST_KEY) else key._replace(length=0)
            cache = (*outer, maximum(past, total), size)
        return query.merged, cache, cache, query._replace(size=total)

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        return positions_in(inputs, _QUERY, _PAST_KEY)

    def explain(self, at: ShapeContext) -> str:
        past, total = at.shape(_PAST_KEY)[2] if at.has(_PAST_KEY) else 0, at.dims(_TOTAL)[0]
        needed = "a total length that is data" if total is None else f"a total length of {total}"
        return f"The cache is the longer of the past's {past} positions and {needed}."

    def run(self, at: RunContext) -> Outputs:
        if not self.has_plain_cache:
            raise UnsupportedError(f"There is no kernel for the kind of cache that {self.node.label} has.")
        (total,), lengths = at.ints(_TOTAL), at.array(_LAST_POSITIONS).ravel() + 1
        room = self._cache_length(at, *grouped_heads(self, at)[:2], total)
        assert isinstance(room, int)
        at.require(
            bool(((lengths >= 1) & (lengths <= room)).all()), "each sample's length must fit the cache"
        )
        query, key, value = self._operands(at)
        # A first prompt starts at 0 and is padded on the right; later tokens end at their sample's length.
        ends = np.full_like(lengths, total) if query.shape[2] == total else lengths
        positions = ends[:, None] + np.arange(-query.shape[2], 0)
        at.require(bool((positions >= 0).all()), "each sample's length must include its new tokens")
        if self.attr("do_rotary", 0):
            query, key = (self._rotated(at, x, positions) for x in (query, key))
        key, value = (
            kernels.write_cache(at.optional(past), new, ends - new.shape[2], room)
            for past, new in ((_PAST_KEY, key), (_PAST_VALUE, value))
        )
        used = max(total, lengths.max(initial=0))
        result = self._attended(at, query, key[:, :, :used], value[:, :, :used], positions, lengths)
        scores = result.weights if self.attr("qk_output", 0) == 2 else result.masked
        return kernels.merge_heads(result.output), key, value, scores[..., :total].astype(query.dtype)

    def _operands(self, at: RunContext) -> list[Array]:
        parts = grouped_operands(self, at)
        for part, gain, name in ((0, _QUERY_GAIN, "q_norm_epsilon"), (1, _KEY_GAIN, "k_norm_epsilon")):
            if at.has(gain):
                epsilon = self.attr(name, self.attr("qk_norm_epsilon", 1e-6))
                parts[part] = standardize(
                    parts[part], (3,), at.array(gain), epsilon=epsilon, center=False
                ).output
        return parts

    def _rotated(self, at: RunContext, x: Array, positions: Array) -> Array:
        if at.has(_POSITIONS):
            given = at.array(_POSITIONS)
            is_first_prompt = positions.shape[1] == at.ints(_TOTAL)[0]
            positions = given.flat[0] + positions if is_first_prompt else given
        cos, sin = angles_at(at, (_COS, _SIN), positions[:, : x.shape[2]])
        return kernels.rotate(x, cos, sin, interleaved=self.attr("rotary_interleaved", 0))

    def _attended(
        self, at: RunContext, query: Array, key: Array, value: Array, positions: Array, lengths: Array
    ) -> kernels.Attended:
        span, keys = self.attr("local_window_size", -1), key.shape[2]
        before, after = span - 1 if span >= 0 else None, 0 if self.attr("causal", 1) else None
        allowed = kernels.window(positions[:, None], keys, before=before, after=after)
        allowed &= np.arange(keys) < lengths.reshape(-1, 1, 1, 1)
        sink = at.optional(_SINK)
        if sink is None and self.attr("smooth_softmax", 0) == 1:
            sink = np.zeros(1)
        scale, softcap, bias = (
            self.attr("scale", 0) or None,
            self.attr("softcap", 0),
            at.optional(_SCORE_BIAS),
        )
        return kernels.attend(
            query, key, value, scale=scale, softcap=softcap, bias=bias, allowed=allowed, sink=sink
        )
