"""ATen's scaled dot-product attention."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq
from shapestep.errors import UnsupportedError
from shapestep.ops import Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, Aten, aten_op
from shapestep.ops.attention.heads import Attention, positions_in
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep.ops.layout.sizes import numbers
from shapestep_kernels import attention
from shapestep_kernels.arrays import Array


@aten_op("scaled_dot_product_attention")
class ScaledDotProductAttention(Aten, Attention):
    """The inputs are `[..., positions, size]`, and their leading axes broadcast."""

    rule = "Gives each query one vector as long as a value; the axes before the positions broadcast."

    @property
    def is_pure(self) -> bool:
        return not self.attr("dropout_p", 0)

    def _leading(self, at: Operands) -> list[Shape]:
        """The axes before each input's positions, with grouped heads counted once for each query head."""
        at.require(all(at.rank(index) >= 2 for index in range(3)), "each input needs at least 2 axes")
        query, *others = (at.shape(index)[:-2] for index in range(3))
        if not self.attr("enable_gqa", False):
            return [query, *others]
        for shape in others:
            at.require(shape[-1] >= 1, "there must be at least one key head")
            at.require(eq(query[-1] % shape[-1], 0), "the key heads must each serve equally many query heads")
        return [query, *((*shape[:-1], query[-1]) for shape in others)]

    def output_shapes(self, at: ShapeContext) -> Sequence[Shape]:
        leading = at.broadcast(*self._leading(at))
        query, key, value = map(at.shape, range(3))
        at.same(query[-1], key[-1], "the queries and the keys must have the same head size")
        keys = at.same(key[-2], value[-2], "each key must have one value")
        if (mask := self.slot("attn_mask")) is not None:
            scores = (*leading, query[-2], keys)
            require_broadcasts_to(at, at.shape(mask), scores, "the mask must broadcast to the scores")
        return [(*leading, query[-2], value[-1])]

    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        return positions_in(inputs, 1)

    def run(self, at: RunContext) -> Array:
        if not self.is_pure:
            raise UnsupportedError(f"{self.node.label} has dropout. Export the model after calling eval().")
        leading = np.broadcast_shapes(*map(numbers, self._leading(at)))
        query, key, value = (_by_head(x, leading) for x in at.inputs[:3])
        heads = leading[-1] if leading else 1
        query = np.broadcast_to(query, (len(query), heads, *query.shape[2:]))
        mask = None if (index := self.slot("attn_mask")) is None else _by_head(at.array(index), leading)
        allowed, bias = (mask, None) if mask is not None and mask.dtype == BOOL else (None, mask)
        if self.attr("is_causal", False):
            earlier = attention.window(np.arange(query.shape[2]), key.shape[2], after=0)
            allowed = earlier if allowed is None else allowed & earlier
        scale = self.number(at, "scale", None)
        output = attention.attend(query, key, value, scale=scale, bias=bias, allowed=allowed).output
        return output.reshape(*leading, *output.shape[2:])


def _by_head(x: Array, leading: tuple[int, ...]) -> Array:
    """An operand as `[batch, heads, rows, columns]`. Its heads stay as few as they are."""
    batch, own = leading[:-1], (1, 1, 1, *x.shape)[-3:]
    return np.broadcast_to(x, batch + own).reshape(math.prod(batch), *own)
