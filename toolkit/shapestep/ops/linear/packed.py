"""Products with weights that are packed into a few bits an element."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.errors import UnsupportedError
from shapestep.ops import Op, RunContext, ShapeContext, lite_op, microsoft_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.linear.matmul import INNER_SIZES
from shapestep_kernels import packed_weights
from shapestep_kernels.arrays import Array
from shapestep_kernels.matmul import gemm


class _PackedProduct(Op):
    """Input 0 times N rows of K weights."""

    category = "layer"
    rule = "Replaces the last axis, of K elements, with N features."

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.shape(0)
        at.require(bool(shape) and eq(shape[-1], self.attr("K")), INNER_SIZES)
        return (*shape[:-1], self.attr("N"))

    def explain(self, at: ShapeContext) -> str:
        return f"Each run of {self.attr('K')} along the last axis gives {self.attr('N')} features."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product(outputs[0]) * int(self.attr("K"))


@microsoft_op("MatMulNBits")
class MatMulNBits(_PackedProduct):
    """Multiplies in floats whatever `accuracy_level` allows, since that is only a lower bound."""

    def run(self, at: RunContext) -> Array:
        bits = self.attr("bits", 4)
        if bits not in (2, 4, 8) or self.attr("weight_prepacked", 0):
            raise UnsupportedError(f"{self.node.label} runs only on 2, 4 or 8 bits that are not prepacked.")

        def unpacked() -> Array:
            depth = self.attr("K")
            blocks = at.array(4)[:depth] if at.has(4) else np.arange(depth) // self.attr("block_size")
            return packed_weights.from_blocks(
                at.array(1), at.array(2), at.optional(3), blocks, rows=self.attr("N"), bits=bits
            )

        weights = at.prepared("weights", [1, 2, 3, 4], unpacked)
        return gemm(at.array(0), weights.T, at.optional(5))


@microsoft_op("MatMulBnb4")
class MatMulBnb4(_PackedProduct):
    """The weights are in one of bitsandbytes' two 4-bit codes."""

    def run(self, at: RunContext) -> Array:
        if not self.attr("transB", 1):
            raise UnsupportedError(f"{self.node.label} runs only with transB=1.")
        levels = packed_weights.NORMAL_FLOAT4 if self.attr("quant_type") else packed_weights.FLOAT4
        rows, depth = self.attr("N"), self.attr("K")
        unpacked = partial(
            packed_weights.from_levels, at.array(1), levels, at.array(2), self.attr("block_size")
        )
        weights = at.prepared("weights", [1, 2], unpacked)
        return gemm(at.array(0), weights[: rows * depth].reshape(rows, depth).T, None)


@lite_op("BCQ_FULLY_CONNECTED")
class BinaryCodedFullyConnected(Op):
    """Circle's `weights @ input`, for weights stored as sums of scaled sign vectors.

    Each row of input 4 describes a cluster of features: its number of bits, and its size. There is no
    kernel, because Circle does not define the order of the bits.
    """

    rule = "Gives a row for each feature in the weights' clusters, and keeps the input's columns."

    def shape(self, at: ShapeContext) -> Shape:
        depth, columns = ranked(at, 0, "the input", 2)
        if hidden := self.attr("weights_hidden_size", 0):
            at.require(eq(depth, hidden), INNER_SIZES)
        return sum(at.ints(4)[1::2]), columns

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product(outputs[0]) * inputs[0][0] if inputs[0] else 0
