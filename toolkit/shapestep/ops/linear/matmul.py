"""Products of stacks of matrices."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, format_shape, product
from shapestep.ops import Broken, Op, RunContext, ShapeContext, lite_op, microsoft_op, onnx_op
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.core.fused import requantized, scale_and_zero
from shapestep.ops.linear.hybrid import hybrid_product, is_hybrid
from shapestep_kernels import matmul as kernels
from shapestep_kernels.alignment import aligned
from shapestep_kernels.arrays import Array
from shapestep_kernels.narrow_floats import widened

INNER_SIZES = "the left side must have as many columns as the right side has rows"


class MatrixProduct(Op):
    """The shape rule of every op that multiplies as NumPy's `@` does, whatever else it does."""

    category = "layer"
    rule = "[..., M, K] times [..., K, N] gives [..., M, N]; the leading axes broadcast."
    sides = (0, 1)
    """The inputs that are multiplied."""

    def order(self, side: int, rank: int) -> Sequence[int] | None:
        """The permutation applied to side 0 or 1 before multiplying, if any."""
        return None

    def _oriented(self, side: int, shape: Shape) -> Shape:
        order = self.order(side, len(shape))
        return shape if order is None else tuple([shape[axis] for axis in order])

    def _shapes(self, at: ShapeContext) -> list[Shape]:
        return [self._oriented(side, at.shape(index)) for side, index in enumerate(self.sides)]

    def operand(self, at: RunContext, side: int) -> Array:
        array = at.array(self.sides[side])
        order = self.order(side, array.ndim)
        return array if order is None else array.transpose(order)

    def wide_right(self, at: RunContext) -> Array:
        """The right side in the precision in which it is summed. Weights are widened once."""
        right = self.operand(at, 1)
        if right.itemsize >= 4 or self.node.input(self.sides[1]).constant is None:
            return right
        return at.prepared("wide", self.sides[1:], lambda: aligned(widened(right)))

    def shape(self, at: ShapeContext) -> Shape:
        left, right = self._shapes(at)
        if not left or not right:
            raise Broken("a scalar is neither a matrix nor a vector")
        rows, columns = (right[0], ()) if len(right) == 1 else (right[-2], right[-1:])
        at.require(eq(left[-1], rows), INNER_SIZES)
        return at.broadcast(left[:-2], right[:-2]) + left[-2:-1] + columns

    def explain(self, at: ShapeContext) -> str:
        left, right = self._shapes(at)
        return f"{format_shape(left)} times {format_shape(right)} sums over the inner size {left[-1]}."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        left = inputs[self.sides[0]]
        return 2 * product(outputs[0]) * self._oriented(0, left)[-1] if left else 0


def last_two_swapped(axes: Sequence[int]) -> list[int]:
    return [*axes[:-2], *reversed(axes[-2:])]


@onnx_op("MatMul")
class MatMul(MatrixProduct):
    """The product of inputs 0 and 1, and nothing more. The output's last axis is the right side's columns."""

    operand_names = ("A", "B")

    def transposes(self, side: int) -> bool:
        """Whether side 0 or 1 is stored with its last two axes swapped."""
        return False

    def order(self, side: int, rank: int) -> Sequence[int] | None:
        return last_two_swapped(range(rank)) if self.transposes(side) else None

    def run(self, at: RunContext) -> Array:
        return kernels.matmul(self.operand(at, 0), self.wide_right(at))


@lite_op("BATCH_MATMUL")
class BatchMatMul(MatMul):
    def transposes(self, side: int) -> bool:
        return bool(self.attr("adj_y" if side else "adj_x", False))

    def shape(self, at: ShapeContext) -> Shape:
        at.require(min(at.rank(0), at.rank(1)) >= 2, "both sides must have at least two axes")
        return super().shape(at)

    def run_quantized(self, at: RunContext) -> Array:
        left, right = self.operand(at, 0), self.operand(at, 1)
        if self.node.output().declared.dtype == np.int32:  # LiteRT then ignores scales and zero points.
            sums = kernels.integer_matmul(kernels.centered(left, 0), kernels.IntegerMatrix.of(right))
            return sums.astype(np.int32)
        right_scale, right_zero = scale_and_zero(self.node.input(1))
        matrix = at.prepared("right", [1], lambda: kernels.IntegerMatrix.of(right, right_zero))
        if is_hybrid(at):
            return hybrid_product(self.node, left, matrix)
        left_scale, left_zero = scale_and_zero(self.node.input(0))
        sums = kernels.integer_matmul(kernels.centered(left, left_zero), matrix)
        scale = float(np.float32(left_scale * right_scale)) / scale_and_zero(self.node.output())[0]
        return requantized(sums, scale, self.node, wide=left.dtype == np.int16)


@microsoft_op("FusedMatMul", "TransposeMatMul")
class FusedMatMul(MatrixProduct):
    def order(self, side: int, rank: int) -> Sequence[int] | None:
        name, axes = "AB"[side], list(range(rank))
        if self.attr(f"transBatch{name}", 0):
            axes = [*axes[1:-1], 0, rank - 1]
        return last_two_swapped(axes) if self.attr(f"trans{name}", 0) else axes

    def run(self, at: RunContext) -> Array:
        return kernels.gemm(self.operand(at, 0), self.wide_right(at), alpha=self.attr("alpha", 1.0))


@onnx_op("GroupedMatMul")
class GroupedMatMul(Op):
    category = "layer"
    rule = "Gives each row one result for each group that it selects."

    def shape(self, at: ShapeContext) -> Shape:
        rows, inner = ranked(at, 0, "the input", 2)
        groups, depth, columns = ranked(at, 1, "the weights", 3)
        if self.attr("transB", 0):
            depth, columns = columns, depth
        selecting, choices = ranked(at, 2, "the group indices", 2)
        at.require(eq(inner, depth), INNER_SIZES)
        if at.has(3):
            require_shape(at, at.shape(3), (groups, columns), "the bias must have a row for each group")
        return at.same(rows, selecting, "each row must have its own group indices"), choices, columns

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product(outputs[0]) * inputs[0][-1] if inputs[0] else 0

    def run(self, at: RunContext) -> Array:
        weights, groups = at.array(1), at.array(2)
        at.require(bool(((groups >= 0) & (groups < len(weights))).all()), "each index must name a group")
        weights = weights.swapaxes(1, 2) if self.attr("transB", 0) else weights
        return kernels.grouped_matmul(at.array(0), weights, groups, at.optional(3))


@onnx_op("Det")
class Det(Op):
    rule = "Gives one number for each square matrix in the last two axes."

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.shape(0)
        at.require(len(shape) >= 2, "the input must have at least two axes")
        at.require(eq(shape[-2], shape[-1]), "the matrices must be square")
        return shape[:-2]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product(inputs[0]) * inputs[0][-1] // 3 if inputs[0] else 0

    def run(self, at: RunContext) -> Array:
        return kernels.determinant(at.array(0))
