"""Lookups in compressed tables, of which only the rows that are read get decoded."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Operands, RunContext, ShapeContext, lite_op, microsoft_op
from shapestep.ops.indexing.gather import Gather, SliceLookup
from shapestep.ops.layout.sizes import numbers
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array, DType


@lite_op("EMBEDDING_LOOKUP")
class LiteEmbeddingLookup(Gather):
    operand_names = ("indices", "data")
    table = 1
    indices = 0
    wraps = False

    @property
    def dequantizes(self) -> bool:
        """Whether the table is quantized and the output is not."""
        return self.node.input(1).quantization is not None and self.node.output().quantization is None

    def sources(self) -> Sequence[int]:
        return () if self.dequantizes else (1,)

    def run_quantized(self, at: RunContext) -> Array:
        rows, stored = self.run(at), self.node.input(1).quantization
        if stored is None or not self.dequantizes:
            return rows
        scale, table = stored.scale, at.array(1)
        steps = (rows.view(np.int8) if rows.dtype == np.uint8 else rows).astype(np.float32)
        if scale.size > 1:  # One for each row, or for each block of a row.
            per_row = scale.reshape(len(table), -1)[at.array(0).ravel()]
            scale = per_row.repeat(table[0].size // per_row.shape[1], 1).reshape(rows.shape)
        return np.asarray(steps * scale, self.node.output().declared.dtype)


@microsoft_op("GatherBlockQuantized")
class GatherBlockQuantized(SliceLookup):
    """Inputs 2 and 3 hold a scale and a zero point for each block of the table."""

    def sources(self) -> Sequence[int]:
        return ()

    def _packed_bits(self, at: Operands) -> int | None:
        """The width of the numbers that share each byte, if the table is one of bytes."""
        return int(self.attr("bits", 4)) if at.dtype(0) == np.uint8 else None

    def table_shape(self, at: Operands) -> Shape:
        *leading, last = at.shape(0)
        return *leading, last * (8 // (self._packed_bits(at) or 8))

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("gather_axis", 0), at.rank(0))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return at.dtype(2)

    def require_valid_indices(self, at: ShapeContext) -> None:
        """Any index will do: one outside the table gives zeros."""

    def run(self, at: RunContext) -> Array:
        axis, bits, indices = self.axis(at), self._packed_bits(at), at.array(1)
        inside = (indices >= -at.shape(0)[axis]) & (indices < at.shape(0)[axis])
        indices = np.where(inside, indices, 0)
        rows = indexing.gather(at.array(0), indices, axis)
        steps = (indexing.unpack_bits(rows, bits) if bits else rows).astype(np.float32)
        if at.has(3):
            steps -= self._per_element(at, self._zero_points(at), indices)
        elif bits:
            steps -= 2 ** (bits - 1)
        reals = steps * self._per_element(at, at.array(2), indices)
        kept = inside.reshape(inside.shape + (1,) * (at.rank(0) - axis - 1))
        return np.where(kept, reals, 0).astype(at.dtype(2))

    def _zero_points(self, at: RunContext) -> Array:
        bits, stored = self._packed_bits(at), at.array(3)
        if bits is None:
            return stored
        return at.prepared("zeros", (3,), lambda: indexing.unpack_bits(stored, bits)[..., : at.shape(2)[-1]])

    def _per_element(self, at: RunContext, parameter: Array, indices: Array) -> Array:
        shape = numbers(self.table_shape(at))
        block_axis = at.axis(self.attr("quantize_axis", 1), len(shape))
        block_size = self.attr("block_size", 128) or shape[block_axis]
        return indexing.gather_per_block(
            parameter, indices, self.axis(at), shape=shape, block_axis=block_axis, block_size=block_size
        ).astype(np.float32)


@lite_op("BCQ_GATHER")
class BinaryCodedGather(SliceLookup):
    """The inputs are scales, bit planes, the indices, and the bits and rows of each cluster of the table."""

    table = 1
    indices = 2
    wraps = False

    def sources(self) -> Sequence[int]:
        return ()

    def table_shape(self, at: Operands) -> Shape:
        return sum(at.ints(3)[1::2]), self.attr("input_hidden_size")
