"""What all attention ops share: operands split into heads, and the requirements on their shapes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops import Broken, Fact, Op, Operands, RunContext, ShapeContext
from shapestep.ops.core.fitting import ranked, require_broadcasts_to, require_shape
from shapestep_kernels.arrays import Array


class Heads(NamedTuple):
    """The shape of a query, a key or a value when it is split by head."""

    batch: Dim
    heads: Dim
    length: Dim
    size: Dim

    @property
    def merged(self) -> Shape:
        return self.batch, self.length, self.heads * self.size


def split_width(at: Operands, batch: Dim, length: Dim, width: Dim, heads: int) -> Heads:
    if heads < 1:
        raise Broken("an input of rank 3 needs a positive number of heads")
    at.require(eq(width % heads, 0), f"the last axis must split into {heads} equal heads")
    return Heads(batch, heads, length, width // heads)


def heads_of(at: Operands, index: int, what: str, heads: int) -> Heads:
    """An input of `[batch, heads, length, size]` or of `[batch, length, heads * size]`."""
    shape = ranked(at, index, what, 3, 4)
    return Heads(*shape) if len(shape) == 4 else split_width(at, shape[0], shape[1], shape[2], heads)


def require_compatible(at: Operands, query: Heads, key: Heads, value: Heads) -> None:
    at.require(eq(query.batch, key.batch), "the queries and the keys must have the same batch")
    at.require(eq(query.size, key.size), "the queries and the keys must have the same head size")
    require_shape(at, value[:3], key[:3], "each key must have one value")
    at.require(key.heads >= 1, "there must be at least one key head")
    at.require(eq(query.heads % key.heads, 0), "the key heads must each serve equally many query heads")


def cached_length(at: Operands, index: int, key: Heads, value: Heads) -> Dim:
    """The number of past positions in the optional key and value caches, at `index` and after it."""
    at.require(at.has(index) == at.has(index + 1), "the past keys and values must be given together")
    if not at.has(index):
        return 0
    length = ranked(at, index, "the past keys", 4)[2]
    for offset, new in enumerate((key, value)):
        why = "the past keys and values must be equally long, and otherwise shaped like the new ones"
        require_shape(at, at.shape(index + offset), new._replace(length=length), why)
    return length


def require_bias_fits(at: Operands, index: int, scores: Shape) -> None:
    """An optional addend to the scores, which may be shared by all samples or by all heads."""
    if at.has(index):
        bias = ranked(at, index, "the attention bias", 4)
        require_broadcasts_to(at, bias[:2], scores[:2], "the attention bias must broadcast to the scores")
        require_shape(at, bias[2:], scores[2:], "the attention bias must cover every query and key")


def after_past(at: RunContext, index: int, new: Array) -> Array:
    return np.concatenate([at.array(index), new], 2) if at.has(index) else new


class Attention(Op, ABC):
    """`softmax(query @ key.T) @ value`, for each head."""

    category = "layer"
    rule = "Gives each query head one vector as long as a value head; the caches grow by the new keys."

    @abstractmethod
    def output_shapes(self, at: ShapeContext) -> Sequence[Shape]:
        """The shapes of the outputs, in order. The node may use fewer."""

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shapes = self.output_shapes(at)[: len(self.node.outputs)]
        return [Fact(self.dtype(at, index), tuple(shape)) for index, shape in enumerate(shapes)]

    @abstractmethod
    def key_count(self, inputs: Sequence[Shape | None]) -> Dim:
        """How many keys each query is matched with; 0 if the shapes do not say."""

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 4 * product(outputs[0]) * self.key_count(inputs)

    def explain(self, at: ShapeContext) -> str:
        shapes = [fact.shape if fact else None for fact in at.facts]
        return f"Each query is matched with {self.key_count(shapes)} keys, and keeps its place in the output."


def positions_in(inputs: Sequence[Shape | None], *indices: int) -> Dim:
    """The summed sequence length (axis -2) of those inputs that are present."""
    shapes = [inputs[index] for index in indices if index < len(inputs)]
    return sum(shape[-2] for shape in shapes if shape)
