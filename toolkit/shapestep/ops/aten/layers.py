"""Matrix products, softmax and attention."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq
from shapestep.errors import UnsupportedError
from shapestep.ir import Node
from shapestep.ops import Op, Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, Aten, aten_op, stated_rank
from shapestep.ops.aten.promotion import promote
from shapestep.ops.aten.reduction import Converting
from shapestep.ops.attention.heads import Attention, positions_in
from shapestep.ops.core.fitting import ranked, require_broadcasts_to
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.linear.dense import Dense
from shapestep.ops.linear.einsum import Einsum
from shapestep.ops.linear.matmul import MatMul, MatrixProduct, last_two_swapped
from shapestep.ops.normalization.softmax import Competition, LogSoftmax, Softmax
from shapestep_kernels import attention, matmul
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast
from shapestep_kernels.softmax import softmax

_RANKS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}
_RANKS |= {"addmm": (2, 2), "baddbmm": (3, 3), "addmv": (2, 1)}


class _Product(Aten, MatrixProduct):
    """Only `matmul` takes any ranks and broadcasts."""

    def shape(self, at: ShapeContext) -> Shape:
        if self.name in _RANKS:
            sides = zip(self.sides, ("the left side", "the right side"), _RANKS[self.name])
            left, right = (ranked(at, *side) for side in sides)
            if len(left) == 3:
                at.same(left[0], right[0], "the two sides must have the same batch")
        return super().shape(at)


@aten_op("matmul mm bmm mv dot")
class AtenMatMul(_Product, MatMul):
    pass


@aten_op("addmm baddbmm addmv")
class AddMatMul(_Product):
    """`beta * input 0 + alpha * input 1 @ input 2`."""

    sides = (1, 2)

    def shape(self, at: ShapeContext) -> Shape:
        shape = super().shape(at)
        require_broadcasts_to(at, at.shape(0), shape, "the addend must broadcast to the product")
        return shape

    def run(self, at: RunContext) -> Array:
        alpha, beta = self.number(at, "alpha", 1), self.number(at, "beta", 1)
        return matmul.gemm(at.array(1), at.array(2), at.array(0), alpha=alpha, beta=beta)


@aten_op("linear")
class Linear(MatrixProduct):
    rule = "Turns the last axis from the weights' columns into their rows."

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return DenseLinear if [*map(stated_rank, node.reads[1:2])] == [2] else cls

    def order(self, side: int, rank: int) -> Sequence[int] | None:
        return last_two_swapped(range(rank)) if side else None

    def shape(self, at: ShapeContext) -> Shape:
        ranked(at, Dense.WEIGHTS, "the weights", 1, 2)
        shape = super().shape(at)
        if at.has(Dense.BIAS):
            require_broadcasts_to(at, at.shape(Dense.BIAS), shape, "the bias must broadcast to the product")
        return shape

    def run(self, at: RunContext) -> Array:
        return matmul.gemm(at.array(0), self.operand(at, 1), at.optional(Dense.BIAS))


class DenseLinear(Linear, Dense):
    """The form that passes know, whose weights are a matrix."""


aten_op("einsum")(Einsum)


@aten_op("outer")
class Outer(Aten):
    rule = "Has a row for each element of the first vector, and a column for each of the second."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return promote(at.dtype(0), at.dtype(1))

    def shape(self, at: ShapeContext) -> Shape:
        return ranked(at, 0, "the left side", 1) + ranked(at, 1, "the right side", 1)

    def run(self, at: RunContext) -> Array:
        return np.outer(*(cast(x, promote(at.dtype(0), at.dtype(1))) for x in at.inputs))


@aten_op("softmax.int _softmax")
class AtenSoftmax(Converting, Softmax):
    pass


@aten_op("log_softmax.int _log_softmax")
class AtenLogSoftmax(Converting, LogSoftmax):
    pass


@aten_op("_safe_softmax")
class SafeSoftmax(Converting, Competition):
    """A row that is masked throughout gives zeros."""

    def kernel(self, x: Array, axis: int, out: Array | None) -> Array:
        is_masked = (x == -np.inf).all(axis, keepdims=True)
        return np.where(is_masked, np.zeros((), x.dtype), softmax(x, axis))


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
