"""Rotary embeddings, which rotate pairs of features by angles that depend on the position."""

import contextlib
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, implies, product
from shapestep.ops import Op, Operands, RunContext, ShapeContext, Unknown, lite_op, microsoft_op, onnx_op
from shapestep.ops.attention.heads import Heads, heads_of
from shapestep.ops.core.fitting import ranked, require_broadcasts_to, require_shape
from shapestep_kernels import attention as kernels
from shapestep_kernels.arrays import Array

_SAME_TABLES = "the sine and cosine tables must have the same shape"
TABLE_LENGTH = "the sine and cosine tables must have a row for each position"


def angles_at(at: RunContext, tables: Sequence[int], positions: Array) -> list[Array]:
    """Each table's rows at `[batch, length]` positions, with an axis for the heads."""
    at.require(bool(((positions >= 0) & (positions < at.shape(tables[0])[0])).all()), TABLE_LENGTH)
    return [at.array(table)[positions][:, None] for table in tables]


class Rotary(Op):
    """Rotates input 0, and keeps its shape."""

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 3 * product(outputs[0])


@onnx_op("RotaryEmbedding")
class RotaryEmbedding(Rotary):
    """With positions, the tables have a row for each position; without, one for each token of the batch."""

    tables = (1, 2)
    """The inputs that hold the cosines and the sines."""
    positions = 3

    def head_count(self, at: Operands) -> int:
        return int(self.attr("num_heads", 0))

    def checked(self, at: Operands) -> Heads:
        x = heads_of(at, 0, "the input", self.head_count(at))
        table = ranked(at, self.tables[0], "the tables", 2 if at.has(self.positions) else 3)
        require_shape(at, at.shape(self.tables[1]), table, _SAME_TABLES)
        width = self.attr("rotary_embedding_dim", 0) or x.size
        at.require(width <= x.size, "no more can be turned than a head holds")
        at.require(eq(table[-1], width // 2), "the tables must have a column for each pair that is turned")
        if at.has(self.positions):
            at.require(x.length <= table[0], TABLE_LENGTH)
            self.check_positions(at, x)
        else:
            at.require(eq(table[0], x.batch), "the sine and cosine tables must have the input's batch")
            at.require(eq(table[1], x.length), TABLE_LENGTH)
        return x

    def check_positions(self, at: Operands, x: Heads) -> None:
        require_shape(at, at.shape(self.positions), (x.batch, x.length), "each token must have one position")

    def shape(self, at: ShapeContext) -> Shape:
        x = self.checked(at)
        if at.has(self.positions) and (extent := at.extent(self.positions)):
            self.check_extent(at, x, extent.greatest)
        return at.shape(0)

    def check_extent(self, at: ShapeContext, x: Heads, greatest: Dim) -> None:
        fits = greatest < at.shape(self.tables[0])[0]
        at.require(implies(x.batch * x.length >= 1, fits), TABLE_LENGTH)

    def token_positions(self, at: RunContext) -> Array:
        return at.array(self.positions)

    def angles(self, at: RunContext) -> list[Array]:
        """Each token's cosines and sines."""
        if at.has(self.positions):
            return angles_at(at, self.tables, self.token_positions(at))
        return [at.array(table)[:, None] for table in self.tables]

    def run(self, at: RunContext) -> Array:
        self.checked(at)
        cos, sin = self.angles(at)
        x = kernels.split_heads(at.array(0), self.head_count(at))
        turned = kernels.rotate(x, cos, sin, interleaved=self.attr("interleaved", 0))
        return turned if at.rank(0) == 4 else kernels.merge_heads(turned)


@microsoft_op("RotaryEmbedding")
class ContribRotaryEmbedding(RotaryEmbedding):
    """Its positions may also be one number, that of the first token."""

    tables = (2, 3)
    positions = 1

    def head_count(self, at: Operands) -> int:
        if at.rank(0) != 3 or self.attr("rotary_embedding_dim", 0):
            return super().head_count(at)
        heads = at.shape(0)[2] // (2 * at.shape(self.tables[0])[-1])
        # Where the width is dynamic, the attribute is the only source of a plain number.
        if isinstance(heads, int):
            return heads
        if not super().head_count(at):
            raise Unknown("the number of heads")
        return super().head_count(at)

    def check_positions(self, at: Operands, x: Heads) -> None:
        if at.rank(self.positions) >= 2:
            super().check_positions(at, x)
        else:
            at.require(eq(product(at.shape(self.positions)), 1), "the first position must be one number")

    def shape(self, at: ShapeContext) -> Shape:
        with contextlib.suppress(Unknown):
            super().shape(at)
        return at.shape(0)

    def check_extent(self, at: ShapeContext, x: Heads, greatest: Dim) -> None:
        super().check_extent(at, x, greatest if at.rank(self.positions) == 2 else greatest + x.length - 1)

    def token_positions(self, at: RunContext) -> Array:
        given = at.array(self.positions)
        return given if given.ndim == 2 else given.reshape(1, 1) + np.arange(at.shape(0)[-2])


@microsoft_op("MRotaryEmbedding")
class MultimodalRotaryEmbedding(ContribRotaryEmbedding):
    """Each token has a time, a row and a column. Each of the three turns its own share of the pairs."""

    def check_positions(self, at: Operands, x: Heads) -> None:
        wanted, sections = (3, x.batch, x.length), self.attr("mrope_section")
        require_shape(at, at.shape(self.positions), wanted, "each token must have three positions")
        at.require(len(sections) == 3 and min(sections) >= 0, "mrope_section must list three counts")
        at.require(
            eq(sum(sections), at.shape(self.tables[0])[1]), "mrope_section must cover the tables' columns"
        )

    def check_extent(self, at: ShapeContext, x: Heads, greatest: Dim) -> None:
        RotaryEmbedding.check_extent(self, at, x, greatest)

    def angles(self, at: RunContext) -> list[Array]:
        sections = np.array(self.attr("mrope_section"))
        pairs, streams = np.arange(sections.sum()), np.repeat(range(3), sections)
        if self.attr("mrope_layout", 0):
            streams = np.where(pairs // 3 < sections[pairs % 3], pairs % 3, 0)
        by_stream = zip(*(angles_at(at, self.tables, positions) for positions in at.array(self.positions)))
        return [np.choose(streams, tables) * self.attr("scale", 1.0) for tables in by_stream]


@lite_op("ROPE")
class Rope(Rotary):
    """Circle's `x * cos + partners(x) * sin`, with tables as wide as the input's last axis."""

    def shape(self, at: Operands) -> Shape:
        shape = ranked(at, 0, "the input", 4)
        require_shape(at, at.shape(1), at.shape(2), _SAME_TABLES)
        require_shape(at, at.shape(1)[-1:], shape[-1:], "the tables must be as wide as the input")
        require_broadcasts_to(at, at.shape(1), shape, "the tables must broadcast to the input")
        at.require(eq(shape[-1] % 2, 0), "the last axis must split into pairs")
        return shape

    def run(self, at: RunContext) -> Array:
        self.shape(at)
        x, sin, cos = map(at.array, range(3))
        interleaved = self.attr("mode", "GPT_NEOX") == "GPT_J"
        return kernels.rotate(x, cos, sin, interleaved=interleaved, width=x.shape[-1])
