"""onnxruntime's Attention, QAttention and MultiHeadAttention, which share their masks and attributes."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, eq, product
from shapestep.errors import UnsupportedError
from shapestep.ops import Operands, Outputs, RunContext, ShapeContext, microsoft_op
from shapestep.ops.attention.heads import (
    Attention,
    Heads,
    after_past,
    cached_length,
    heads_of,
    positions_in,
    require_bias_fits,
    require_compatible,
    split_width,
)
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.core.scalars import count
from shapestep.ops.layout.sizes import numbers
from shapestep_kernels import attention as kernels
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.matmul import IntegerMatrix, centered, gemm, integer_matmul

_MASK_FITS = "the mask must cover each sample's past keys and new ones"


class PaddedAttention(Attention):
    """Attention whose mask lowers the scores of padding by `mask_filter_value`."""

    MASK: ClassVar[int]
    SCORE_BIAS: ClassVar[int | None]

    @property
    def heads(self) -> int:
        return int(self.attr("num_heads"))

    @property
    def reuses_cache(self) -> bool:
        """Whether the new keys are written into the past's own buffer, which then does not grow."""
        return bool(self.attr("past_present_share_buffer", 0))

    def check_masks(self, at: Operands, scores: Shape) -> None:
        if self.SCORE_BIAS is not None:
            require_bias_fits(at, self.SCORE_BIAS, scores)
        if not at.has(self.MASK):
            return
        batch, _, queries, keys = scores
        mask = ranked(at, self.MASK, "the mask", 1, 2, 3, 4)
        if len(mask) == 1:
            counts = (batch, 2 * batch, 3 * batch + 2)
            at.require(any_of(*(eq(mask[0], n) for n in counts)), "the mask must give each sample's bounds")
        elif len(mask) == 2:
            self.check_flat_mask(at, mask, batch, keys)
        elif len(mask) == 3:
            require_shape(at, mask, (batch, queries, keys), _MASK_FITS)
        else:
            require_shape(at, mask[:3], (batch, 1, mask[3]), "a mask of rank 4 must be one square a sample")
            at.require(mask[3] >= keys, _MASK_FITS)

    def check_flat_mask(self, at: Operands, mask: Shape, batch: Dim, keys: Dim) -> None:
        require_shape(at, mask, (batch, keys), _MASK_FITS)

    def attended(self, at: RunContext, query: Array, key: Array, value: Array, past: int) -> kernels.Attended:
        positions, keys = past + np.arange(query.shape[2]), key.shape[2]
        bias = None if self.SCORE_BIAS is None else at.optional(self.SCORE_BIAS)
        if at.has(self.MASK):
            lowered = np.where(_kept(at.array(self.MASK), positions, keys, len(query)), 0, self._filter_value)
            bias = lowered if bias is None else lowered + bias
        is_causal = self.attr("unidirectional", 0) and len(positions) > 1
        allowed = kernels.window(positions, keys, after=0) if is_causal else None
        return kernels.attend(
            query, key, value, scale=self.attr("scale", 0) or None, bias=bias, allowed=allowed
        )

    @property
    def _filter_value(self) -> np.float32:
        return np.float32(self.attr("mask_filter_value", -10000))


def _kept(mask: Array, positions: Array, keys: int, batch: int) -> Array:
    """Any of the mask's forms, as booleans that broadcast against the scores."""
    if mask.ndim == 1:  # Each sample's end, and perhaps then each one's start.
        ends, starts = mask[:batch], mask[batch:] if len(mask) == 2 * batch else np.zeros(batch)
        mask = (starts[:, None] <= np.arange(keys)) & (np.arange(keys) < ends[:, None])
    if mask.ndim == 2:
        # onnxruntime ignores a mask that is the same for all keys.
        return mask[:, None, None] > 0 if mask.shape[1] > 1 else np.ones((), bool)
    return mask[:, None] > 0 if mask.ndim == 3 else mask[:, :, positions, :keys] > 0


@microsoft_op("Attention")
class ProjectedAttention(PaddedAttention):
    """Projects its input to queries, keys and values. One tensor caches both the keys and the values."""

    rule = "Gives each token a vector as wide as the projected values; the cache grows by the new tokens."
    WEIGHTS, BIAS, MASK, PAST = 1, 2, 3, 4
    SCORE_BIAS: ClassVar[int | None] = 5

    def _heads(self, at: Operands) -> tuple[Heads, Heads, Heads]:
        batch, length, width = ranked(at, 0, "the input", 3)
        depth, projected = ranked(at, self.WEIGHTS, "the weights", 2)
        at.require(eq(width, depth), "the weights must have a row for each of the input's features")
        widths = self.attr("qkv_hidden_sizes", None) or (projected // 3,) * 3
        at.require(
            eq(sum(widths), projected), "the weights' columns must split into queries, keys and values"
        )
        if at.has(self.BIAS):
            require_shape(
                at, at.shape(self.BIAS), (projected,), "each column of the weights must have a bias"
            )
        query, key, value = (split_width(at, batch, length, width, self.heads) for width in widths)
        require_compatible(at, query, key, value)
        return query, key, value

    def output_shapes(self, at: ShapeContext) -> Sequence[Shape]:
        query, key, value = self._heads(at)
        past = ranked(at, self.PAST, "the past", 5)[3] if at.has(self.PAST) else 0
        if at.has(self.PAST):
            why = "the past must stack keys and values that are shaped like the new ones"
            require_shape(at, at.shape(self.PAST), (2, *key._replace(length=past)), why)
        if self.reuses_cache:
            return value.merged, at.shape(self.PAST)
        self.check_masks(at, query._replace(size=past + key.length))
        return value.merged, (2, *key._replace(length=past + key.length))

    def check_flat_mask(self, at: Operands, mask: Shape, batch: Dim, keys: Dim) -> None:
        is_ignored = all_of(eq(mask[1], 1), any_of(eq(mask[0], batch), eq(mask[0], 1)))
        at.require(any_of(all_of(eq(mask[0], batch), eq(mask[1], keys)), is_ignored), _MASK_FITS)

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        return positions_in(inputs, self.PAST) if self.reuses_cache else positions_in(inputs, 0, self.PAST)

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        projection = 2 * product(outputs[0][:2]) * product(inputs[self.WEIGHTS] or (0,))
        return projection + super().flops(inputs, outputs)

    def projected(self, at: RunContext) -> Array:
        return gemm(at.array(0), at.array(self.WEIGHTS), at.optional(self.BIAS))

    def run(self, at: RunContext) -> Outputs:
        if self.reuses_cache or self.attr("do_rotary", 0):
            raise UnsupportedError(
                f"There is no kernel for {self.node.label} with rotation or a shared cache."
            )
        width = self._heads(at)[0].merged[2]
        assert isinstance(width, int)
        parts = np.split(self.projected(at), [width, 2 * width], -1)
        query, key, value = (kernels.split_heads(part, self.heads) for part in parts)
        if at.has(self.PAST):
            key, value = (np.concatenate(pair, 2) for pair in zip(at.array(self.PAST), (key, value)))
        result = self.attended(at, query, key, value, key.shape[2] - query.shape[2])
        return kernels.merge_heads(result.output), np.stack([key, value]) if any(
            self.node.outputs[1:]
        ) else None


@microsoft_op("QAttention")
class QuantizedAttention(ProjectedAttention):
    """Only the projection is in integers."""

    INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST = range(3, 9)
    SCORE_BIAS = None

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(self.BIAS).dtype

    def projected(self, at: RunContext) -> Array:
        x_zero, weight_zero = (at.array(i) if at.has(i) else 0 for i in (self.INPUT_ZERO, self.WEIGHT_ZERO))
        weights = at.prepared(
            "weights",
            [self.WEIGHTS, self.WEIGHT_ZERO],
            lambda: IntegerMatrix.of(at.array(self.WEIGHTS), weight_zero),
        )
        sums = integer_matmul(centered(at.array(0), x_zero), weights)
        result: Array = sums * at.array(self.INPUT_SCALE) * at.array(self.WEIGHT_SCALE) + at.array(self.BIAS)
        return result.astype(at.dtype(self.BIAS), copy=False)


@microsoft_op("MultiHeadAttention")
class MultiHeadAttention(PaddedAttention):
    """An operand of rank 5 packs several: `[batch, length, heads, 2 or 3, size]`."""

    BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS = range(3, 10)

    @property
    def reuses_cache(self) -> bool:
        return (
            all(self.node.inputs[self.PAST_KEY : self.PAST_LENGTH + 1])
            and len(self.node.inputs) > self.PAST_LENGTH
        )

    def _heads(self, at: Operands) -> list[Heads]:
        heads: list[Heads] = []
        for index in filter(at.has, range(3)):
            if at.rank(index) == 5:
                batch, length, number, packed, size = at.shape(index)
                at.require(eq(packed, 3 - index), "a packed operand must hold each of those that it replaces")
                heads += [Heads(batch, number, length, size)] * (3 - index)
            else:
                heads.append(heads_of(at, index, "each of the query, key and value", self.heads))
        at.require(len(heads) == 3, "there must be queries, keys and values")
        require_compatible(at, *heads)
        return heads

    def output_shapes(self, at: ShapeContext) -> Sequence[Shape]:
        query, key, value = self._heads(at)
        if at.has(self.BIAS):
            width = query.merged[2] + key.merged[2] + value.merged[2]
            require_shape(at, at.shape(self.BIAS), (width,), "the bias must cover queries, keys and values")
        output, past = query._replace(size=value.size).merged, cached_length(at, self.PAST_KEY, key, value)
        total = self._past_in_use(at, key, past) + key.length
        self.check_masks(at, scores := query._replace(size=total))
        room = past if self.reuses_cache else total
        return output, key._replace(length=room), value._replace(length=room), scores

    def _past_in_use(self, at: Operands, key: Heads, past: Dim) -> Dim:
        if not self.reuses_cache:
            return past
        why = "the new keys must fit into the cache's buffer"
        at.require(key.length <= past, why)
        used = count(at, self.PAST_LENGTH, "past", at_most=past - key.length)
        at.require(used + key.length <= past, why)
        return used

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        keys = next((shape for shape in reversed(inputs[:2]) if shape), (0, 0))
        return (0 if self.reuses_cache else keys[2 if len(keys) == 4 else 1]) + positions_in(
            inputs, self.PAST_KEY
        )

    def _operands(self, at: RunContext) -> list[Array]:
        """The queries, keys and values by head. Inputs already split into heads include their bias."""
        parts: list[tuple[Array, bool]] = []
        for x in (at.array(index) for index in range(3) if at.has(index)):
            unpacked = x.transpose(3, 0, 2, 1, 4) if x.ndim == 5 else [kernels.split_heads(x, self.heads)]
            parts += [(part, x.ndim != 4 and at.has(self.BIAS)) for part in unpacked]
        width = self.heads * parts[0][0].shape[3]
        biases = np.split(at.array(self.BIAS) if at.has(self.BIAS) else np.empty(0), [width, 2 * width])
        return [x + bias.reshape(self.heads, 1, -1) if adds else x for (x, adds), bias in zip(parts, biases)]

    def run(self, at: RunContext) -> Outputs:
        _, key, value = self._heads(at)
        [past] = numbers([self._past_in_use(at, key, cached_length(at, self.PAST_KEY, key, value))])
        query, *fresh = self._operands(at)
        caches = [self._extended(at, index, new, past) for index, new in enumerate(fresh, self.PAST_KEY)]
        keys, values = (self._seen(at, cache, past, fresh[0].shape[2]) for cache in caches)
        result = self.attended(at, query, keys, values, past)
        return kernels.merge_heads(result.output), *caches, result.masked.astype(query.dtype, copy=False)

    def _extended(self, at: RunContext, index: int, new: Array, past: int) -> Array:
        if not self.reuses_cache:
            return after_past(at, index, new)
        cache = at.array(index).copy()
        cache[:, :, past : past + new.shape[2]] = new
        return cache

    def _seen(self, at: RunContext, cache: Array, past: int, new: int) -> Array:
        """The part of a cache that is in use. In a beam search, each past position may be another beam's."""
        used = cache[:, :, : past + new]
        if not (self.reuses_cache and at.has(self.BEAMS) and new == 1 and at.shape(self.BEAMS)[1:2] > (1,)):
            return used
        beams = at.array(self.BEAMS)[..., :past]
        at.require(beams.ndim == 3 and beams.size == len(cache) * past, "each past position needs its beam")
        at.require(bool(((beams >= 0) & (beams < beams.shape[1])).all()), "there is no such beam")
        rows = (beams + np.arange(len(beams))[:, None, None] * beams.shape[1]).reshape(len(cache), 1, past, 1)
        return np.concatenate([np.take_along_axis(used[:, :, :past], rows, 0), used[:, :, past:]], 2)
