"""onnxruntime's layer norms that first add up their inputs."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import eq, implies, product
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, microsoft_op
from shapestep.ops.core.fitting import ranked, require_broadcasts_to, require_shape
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.linear_quantization import dequantize
from shapestep_kernels.normalization import standardize
from shapestep_kernels.reduction import widened

_EPSILON = 1e-12
_SKIP_FITS = "the skip input's last two axes must be the input's"
_HIDDEN_SIZE = "the parameters must have one element for each of the last axis"


@microsoft_op("SkipLayerNormalization")
class SkipLayerNorm(Op):
    """Normalizes `input + skip + bias`. The outputs are the result, two statistics, and that sum."""

    category = "normalize"
    centers = True
    bias = 4

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(np.float32) if output in (1, 2) else at.fact(0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape, skip = ranked(at, 0, "the input", 2, 3), ranked(at, 1, "the skip input", 2, 3)
        require_shape(at, skip[-2:], shape[-2:], _SKIP_FITS)
        at.require(implies(product(shape) >= 1, product(skip[:-2]) >= 1), "the skip input must not be empty")
        for index in filter(at.has, range(2, self.bias + 1)):
            require_shape(at, at.shape(index), shape[-1:], _HIDDEN_SIZE)
        statistics = (*shape[:-1], 1)
        shapes = (shape, statistics, statistics, shape)[: len(self.node.outputs)]
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate(shapes)]

    def run(self, at: RunContext) -> Outputs:
        x, skip = at.array(0), at.array(1)
        at.require(skip.shape[-2:] == x.shape[-2:], _SKIP_FITS)
        # onnxruntime cycles through the skip input's samples, however many there are.
        total = widened(x) + widened(skip if skip.shape == x.shape else np.resize(skip, x.shape))
        if at.has(self.bias):
            total += widened(at.array(self.bias))
        shift, epsilon = at.optional(3) if self.centers else None, self.attr("epsilon", _EPSILON)
        result = standardize(
            total, (total.ndim - 1,), at.array(2), shift, epsilon=epsilon, center=self.centers
        )
        return (
            result.output.astype(at.dtype(0), copy=False),
            result.mean.astype(np.float32),
            result.inverse_deviation.astype(np.float32),
            total.astype(at.dtype(0), copy=False),
        )


@microsoft_op("SkipSimplifiedLayerNormalization")
class SkipRmsNorm(SkipLayerNorm):
    centers = False
    bias = 3


@microsoft_op("EmbedLayerNormalization")
class EmbedLayerNorm(Op):
    """BERT's first layer. The outputs are the result, each sample's length by the mask, and the sum."""

    category = "normalize"
    rule = "Gives each token a vector as long as a row of the embedding tables."
    IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAIN, BIAS, MASK, POSITION_IDS = range(9)
    TYPED_LIKE = WORDS

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(np.int32) if output == 1 else at.fact(self.TYPED_LIKE).dtype

    def _has_position_ids(self, at: Operands) -> bool:
        return at.has(self.POSITION_IDS)

    def reals(self, at: RunContext, index: int, stored: Array) -> Array:
        """Some elements of an input as floats, dequantized if need be."""
        return widened(stored)

    def _rows(self, at: RunContext, table: int, ids: Array) -> Array:
        at.require(
            bool(((ids >= 0) & (ids < at.shape(table)[0])).all()), "each id must name a row of its table"
        )
        return self.reals(at, table, at.array(table)[ids])

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        batch, length = tokens = ranked(at, self.IDS, "the token ids", 2)
        hidden = ranked(at, self.WORDS, "the word table", 2)[1]
        for index in filter(at.has, (self.SEGMENT_IDS, self.MASK)):
            require_shape(at, at.shape(index), tokens, "segment ids and mask must have the token ids' shape")
        for index in filter(at.has, (self.POSITIONS, self.SEGMENTS)):
            at.require(eq(ranked(at, index, "each table", 2)[1], hidden), "the tables must be equally wide")
        for index in (self.GAIN, self.BIAS):
            require_shape(at, at.shape(index), (hidden,), _HIDDEN_SIZE)
        if self._has_position_ids(at):
            samples, positions = ranked(at, self.POSITION_IDS, "the position ids", 2)
            at.require(eq(positions, length), "each token must have one position")
            require_broadcasts_to(
                at, (samples,), (batch,), "the position ids' batch must be the tokens', or 1"
            )
        else:
            fits = length <= at.shape(self.POSITIONS)[0]
            at.require(implies(batch >= 1, fits), "the position table must have a row for each token")
        shapes = ((batch, length, hidden), (batch,), (batch, length, hidden))[: len(self.node.outputs)]
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate(shapes)]

    def run(self, at: RunContext) -> Outputs:
        ids, dtype = at.array(self.IDS), at.dtype(self.TYPED_LIKE)
        positions = at.array(self.POSITION_IDS) if self._has_position_ids(at) else np.arange(ids.shape[1])
        total = self._rows(at, self.WORDS, ids) + self._rows(
            at, self.POSITIONS, np.broadcast_to(positions, ids.shape)
        )
        if at.has(self.SEGMENT_IDS):
            total += self._rows(at, self.SEGMENTS, at.array(self.SEGMENT_IDS))
        gain, bias = (self.reals(at, index, at.array(index)) for index in (self.GAIN, self.BIAS))
        result = standardize(total, (2,), gain, bias, epsilon=self.attr("epsilon", _EPSILON)).output
        lengths = (at.array(self.MASK) == 1).sum(1) if at.has(self.MASK) else np.zeros(len(ids))
        return result.astype(dtype, copy=False), lengths.astype(np.int32), total.astype(dtype, copy=False)


@microsoft_op("QEmbedLayerNormalization")
class QuantizedEmbedLayerNorm(EmbedLayerNorm):
    """After the mask come the scales of the three tables, the gain and the bias, then their zero points."""

    SCALES, ZERO_POINTS = 8, 13
    TYPED_LIKE = SCALES

    def _has_position_ids(self, at: Operands) -> bool:
        return False

    def reals(self, at: RunContext, index: int, stored: Array) -> Array:
        scale, zero = (
            at.array(first + index - self.WORDS).reshape(()) for first in (self.SCALES, self.ZERO_POINTS)
        )
        return dequantize(stored, scale, zero, scale.dtype)
