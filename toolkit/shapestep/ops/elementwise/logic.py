"""Comparisons, logic, bitwise ops, and choosing by a condition."""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Expr, Scalar, Shape, all_of, any_of, eq, ne, negate, select
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise import scalars
from shapestep.ops.elementwise.base import Binary, Elementwise, Unary
from shapestep_kernels import arithmetic, integer_elementwise
from shapestep_kernels.arrays import Array, DType

_BOOL = np.dtype(bool)


class Compare(Binary):
    result_dtype = _BOOL

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        if at.dtype(0) == _BOOL:
            values = tuple(select(value, 1, 0) for value in values)
        return super().formula(at, *values)

    def run_quantized(self, at: RunContext) -> Outputs:
        steps = self.steps(at)
        if steps is None or at.dtype(0).itemsize > 1:
            return self.run(at)
        return self.compute(*map(integer_elementwise.comparable, steps))


@onnx_op("Equal", since=7)
@lite_op("EQUAL")
class Equal(Compare):
    kernel = np.equal
    on_integers = eq
    on_reals = scalars.real_eq


@lite_op("NOT_EQUAL")
class NotEqual(Compare):
    kernel = np.not_equal
    on_integers = ne
    on_reals = scalars.real_ne


@onnx_op("Less", since=7)
@lite_op("LESS")
class Less(Compare):
    kernel = np.less
    on_integers = on_reals = operator.lt


@onnx_op("LessOrEqual")
@lite_op("LESS_EQUAL")
class LessOrEqual(Compare):
    kernel = np.less_equal
    on_integers = on_reals = operator.le


@onnx_op("Greater", since=7)
@lite_op("GREATER")
class Greater(Compare):
    kernel = np.greater
    on_integers = on_reals = operator.gt


@onnx_op("GreaterOrEqual")
@lite_op("GREATER_EQUAL")
class GreaterOrEqual(Compare):
    kernel = np.greater_equal
    on_integers = on_reals = operator.ge


_DIRECTIONS: dict[str, type[Compare]] = {
    "EQ": Equal,
    "NE": NotEqual,
    "LT": Less,
    "LE": LessOrEqual,
    "GT": Greater,
    "GE": GreaterOrEqual,
}


@lite_op("STABLEHLO_COMPARE")
class StablehloCompare(Compare):
    @property
    def meaning(self) -> Compare:
        return _DIRECTIONS[self.attr("comparison_direction", "EQ")[-2:]](self.node, self.module)

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        return self.meaning.formula(at, *values)

    def compute(self, *arrays: Array, **out: Array) -> Array:
        return self.meaning.compute(*arrays)


@onnx_op("IsNaN")
class IsNaN(Unary):
    kernel = np.isnan
    result_dtype = _BOOL


@onnx_op("IsInf")
class IsInf(Unary):
    kernel = arithmetic.is_inf
    defaults: ClassVar = {"detect_negative": 1, "detect_positive": 1}
    result_dtype = _BOOL


@onnx_op("Not")
@lite_op("LOGICAL_NOT")
class Not(Unary):
    kernel = np.logical_not
    on_integers = negate


@onnx_op("And", since=7)
@lite_op("LOGICAL_AND")
class And(Binary):
    kernel = np.logical_and
    on_integers = all_of


@onnx_op("Or", since=7)
@lite_op("LOGICAL_OR")
class Or(Binary):
    kernel = np.logical_or
    on_integers = any_of


@onnx_op("Xor", since=7)
class Xor(Binary):
    kernel = np.logical_xor
    on_integers = scalars.differ


@onnx_op("BitwiseNot")
class BitwiseNot(Unary):
    kernel = np.invert
    on_integers = staticmethod(lambda x: -x - 1)


@onnx_op("BitwiseAnd")
@lite_op("STABLEHLO_AND")
class BitwiseAnd(Binary):
    kernel = np.bitwise_and

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        """A mask of the low bits takes a remainder, and one of all the others rounds down."""
        mask, size = sorted(values, key=lambda value: not isinstance(value, int))
        if not isinstance(mask, int) or not isinstance(size, Expr):
            return None
        if mask >= 0:
            return size % (mask + 1) if (mask + 1).bit_count() == 1 else None
        return size - size % -mask if mask.bit_count() == 1 else None


@onnx_op("BitwiseOr")
@lite_op("STABLEHLO_OR")
class BitwiseOr(Binary):
    kernel = np.bitwise_or


@onnx_op("BitwiseXor")
@lite_op("BITWISE_XOR")
class BitwiseXor(Binary):
    kernel = np.bitwise_xor


@onnx_op("BitShift")
class BitShift(Binary):
    """A shift to the right keeps the sign."""

    integer_inputs = (0, 1)

    @property
    def is_leftward(self) -> bool:
        return bool(self.attr("direction") == "LEFT")

    def compute(self, *arrays: Array, **out: Array) -> Array:
        return np.asarray((np.left_shift if self.is_leftward else np.right_shift)(*arrays))

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        x, bits = values
        if not isinstance(bits, int) or not 0 <= bits < 8 * at.dtype(0).itemsize:
            return None
        shifted: Scalar = x * (1 << bits) if self.is_leftward else x // (1 << bits)
        return shifted


@lite_op("STABLEHLO_SHIFT_LEFT")
class LeftShift(BitShift):
    is_leftward = True


@lite_op("RIGHT_SHIFT")
class RightShift(BitShift):
    is_leftward = False

    def compute(self, *arrays: Array, **out: Array) -> Array:
        x, bits = arrays
        return super().compute(x, np.clip(bits, 0, 8 * x.itemsize - 1))


@onnx_op("Where")
@lite_op("SELECT_V2", "STABLEHLO_SELECT")
class Where(Elementwise):
    """Input 1 where input 0 is true, and input 2 elsewhere."""

    is_exact = True
    operands: Sequence[int] = (0, 1, 2)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(2).dtype if at.fact(1).dtype is None else at.fact(1).dtype

    def element(self, at: ShapeContext, *values: Any) -> Scalar | None:
        condition, then, otherwise = values
        verdict = None if condition is None else at.solver.decide(condition)
        if verdict is not None or then == otherwise:
            chosen: Scalar | None = then if verdict else otherwise
            return chosen
        if None in values or at.dtype(1).kind not in "biu":
            return None
        return scalars.choose(*values) if at.dtype(1) == _BOOL else select(condition, then, otherwise)

    def run(self, at: RunContext) -> Outputs:
        return np.where(at.array(0), at.array(1), at.array(2))

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


@lite_op("SELECT")
class SelectRows(Op):
    """Not a `Where`: nothing broadcasts, except that a vector of conditions chooses along the first axis."""

    rule = "Chooses between two tensors of one shape, by element or by row."

    def shape(self, at: ShapeContext) -> Shape:
        condition, then, otherwise = (at.shape(index) for index in range(3))
        if all(dim == 1 for dim in (*condition, *then, *otherwise)):
            return max(then, otherwise, key=len)
        at.require(len(then) == len(otherwise), "the two choices must have the same rank")
        at.require(
            len(condition) in (0, min(len(then), 1), len(then)),
            "the condition must be a scalar, a vector, or of the choices' rank",
        )
        shape = [at.same(*pair, "the two choices must have the same shape") for pair in zip(then, otherwise)]
        chosen = [at.same(*pair, "the condition must match the choices") for pair in zip(condition, shape)]
        return (*chosen, *shape[len(chosen) :])

    def elements(self, at: ShapeContext) -> Array | None:
        condition, then, otherwise = (at.fact(index).elements for index in range(3))
        if condition is None or then is None or otherwise is None:
            return None
        return Where(self.node, self.module).combined(at, [_by_rows(at, condition), then, otherwise])

    def run(self, at: RunContext) -> Outputs:
        return np.where(_by_rows(at, at.array(0)), at.array(1), at.array(2))

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


def _by_rows(at: Operands, condition: Array) -> Array:
    return condition.reshape((*condition.shape, *[1] * at.rank(1))[: at.rank(1)])
