"""ATen's matrix products and pairwise distances."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.errors import UnsupportedError
from shapestep.ir import Node
from shapestep.ops import Op, Operands, RunContext, ShapeContext, Unknown
from shapestep.ops.aten.base import Aten, aten_op, python_op, stated_rank
from shapestep.ops.aten.promotion import promote
from shapestep.ops.core.fitting import ranked, require_broadcasts_to, require_shape
from shapestep.ops.layout.sizes import same
from shapestep.ops.linear.dense import Dense
from shapestep.ops.linear.einsum import Einsum
from shapestep.ops.linear.matmul import MatMul, MatrixProduct, last_two_swapped
from shapestep_kernels import matmul
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast
from shapestep_kernels.experts import grouped_matmul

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


def _norms(differences: Array, order: float) -> Array:
    return np.asarray(np.linalg.norm(differences, order, -1), differences.dtype)


@aten_op("cdist _cdist_forward")
class Distances(Aten):
    rule = "Has a distance for each row of the first input and each of the second; other axes broadcast."

    def shape(self, at: ShapeContext) -> Shape:
        (*first, rows, width), (*second, columns, other_width) = at.shape(0), at.shape(1)
        at.same(width, other_width, "the rows of both inputs must be equally long")
        return (*at.broadcast(tuple(first), tuple(second)), rows, columns)

    def run(self, at: RunContext) -> Array:
        return _norms(at.array(0)[..., None, :] - at.array(1)[..., None, :, :], self.attr("p", 2))


@aten_op("pdist _pdist_forward")
class PairDistances(Aten):
    rule = "Has a distance for each pair of rows."

    def shape(self, at: ShapeContext) -> Shape:
        rows = ranked(at, 0, "the input", 2)[0]
        return (rows * (rows - 1) // 2,)

    def run(self, at: RunContext) -> Array:
        first, second = (at.array(0)[rows] for rows in np.triu_indices(at.shape(0)[0], 1))
        return _norms(first - second, self.attr("p", 2))


@python_op("transformers.grouped_mm_fallback.default")
@aten_op("_grouped_mm")
class AtenGroupedMatMul(Aten):
    """How mixtures of experts are exported: tokens sorted by expert, and where each expert's run ends."""

    category = "layer"
    operand_names = ("input", "weight", "ends")
    rule = "[M, K] times one [K, N] for each group of rows gives [M, N]."

    def _operands(self, at: Operands) -> tuple[Shape, Shape]:
        if (at.rank(0), at.rank(1)) != (2, 3):
            raise Unknown("the rule for groups that are not runs of rows")
        same(at, at.shape(0)[1], at.shape(1)[1], "the left side's columns must match the right side's rows")
        require_shape(at, at.shape(2), at.shape(1)[:1], "each group must have one end")
        return at.shape(0), at.shape(1)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        dtype: DType = self.attr("out_dtype", at.dtype(0))
        return dtype

    def shape(self, at: ShapeContext) -> Shape:
        rows, matrices = self._operands(at)
        return rows[0], matrices[2]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 2 * product(outputs[0]) * (inputs[0] or (0,))[-1]

    def run(self, at: RunContext) -> Array:
        if (at.rank(0), at.rank(1)) != (2, 3) or "bias" in self.node.attrs:
            raise UnsupportedError(
                f"There is no kernel for {self.node.label} with these ranks, or with a bias."
            )
        self._operands(at)
        return cast(grouped_matmul(*at.inputs[:3]), np.dtype(self.attr("out_dtype", at.dtype(0))))
