"""Arithmetic on two or more tensors."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapestep.dims import (
    Scalar,
    Shape,
    any_of,
    eq,
    f32,
    floor,
    maximum,
    minimum,
    ne,
    product,
    real_max,
    real_min,
    total,
    trunc_div,
)
from shapestep.ops.core.fact import Extent
from shapestep.ops.core.fused import scale_and_zero
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise import scalars
from shapestep.ops.elementwise.base import Binary, Variadic
from shapestep_kernels import arithmetic, integer_elementwise
from shapestep_kernels.arrays import Array

_LARGEST_EXPANDED_POWER = 8
_DIVISOR_IS_NOT_ZERO = "an integer cannot be divided by zero"


class _Additive(Binary):
    """What sums and differences share."""

    alike_inputs = (0, 1)
    overwrites = rounds = True

    def is_done_by_shifting(self, at: RunContext) -> bool:
        """Whether TFLite takes its shortcut for int16 tensors whose scales are all powers of two."""
        values = (*self.node.inputs, self.node.output())
        if at.dtype(0) != np.int16 or not self.attr("pot_scale_int16", True):
            return False
        return all(value and math.frexp(scale_and_zero(value)[0])[0] == 0.5 for value in values)


@onnx_op("Add", since=7)
@lite_op("ADD", "STABLEHLO_ADD")
class Add(_Additive):
    kernel = np.add
    on_integers = on_reals = operator.add

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        return 1, 1

    def integer_kernel(self, at: RunContext) -> Callable[..., Array] | None:
        return (
            integer_elementwise.add_by_shifting if self.is_done_by_shifting(at) else integer_elementwise.add
        )


@onnx_op("Sub", since=7)
@lite_op("SUB", "STABLEHLO_SUBTRACT")
class Sub(_Additive):
    kernel = np.subtract
    on_integers = on_reals = operator.sub

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        return 1, -1

    def integer_kernel(self, at: RunContext) -> Callable[..., Array] | None:
        if self.is_done_by_shifting(at):
            return lambda a, b, scale: integer_elementwise.add_by_shifting(a, b.negated(), scale)
        return integer_elementwise.subtract


@onnx_op("Mul", since=7)
@lite_op("MUL", "STABLEHLO_MULTIPLY")
class Mul(Binary):
    alike_inputs = (0, 1)
    kernel = np.multiply
    overwrites = rounds = True
    on_integers = on_reals = operator.mul
    on_steps = integer_elementwise.multiply

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        for factor, order in ((extents[1], 1), (extents[0], -1)):
            if trend := _sign_of_uniform(at, factor):
                return (trend, 1)[::order]
        return None


class _Division(Binary):
    """An op that fails where an integer divisor is zero."""

    alike_inputs = (0, 1)

    def shape(self, at: ShapeContext) -> Shape:
        shape, divisor = super().shape(at), at.fact(1)
        if divisor.has_elements and at.dtype(1).kind in "iu" and not self.is_quantized:
            for element in dict.fromkeys(at.dims(1)):
                if element is not None and not at.proves(is_usable := ne(element, 0)):
                    at.require(any_of(is_usable, eq(product(shape), 0)), _DIVISOR_IS_NOT_ZERO)
        return shape

    def run(self, at: RunContext) -> Outputs:
        divisor = at.array(1)
        if divisor.dtype.kind in "iu":
            at.require(bool(divisor.all()) or at.array(0).size == 0, _DIVISOR_IS_NOT_ZERO)
        return super().run(at)


class _Quotient(_Division):
    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        trend = _sign_of_uniform(at, extents[1])
        return (trend, 1) if trend else None


@onnx_op("Div", since=7)
@lite_op("DIV", "STABLEHLO_DIVIDE")
class Div(_Quotient):
    """Integers round toward zero."""

    kernel = arithmetic.divide
    overwrites = rounds = True
    on_integers = trunc_div
    on_reals = operator.truediv


@lite_op("FLOOR_DIV")
class FloorDiv(_Quotient):
    is_exact = True
    kernel = arithmetic.floor_divide
    on_integers = operator.floordiv

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        if at.dtype(0) != np.float32 or any(isinstance(x, float) and math.isinf(x) for x in values):
            return super().formula(at, *values)
        return floor(f32(values[0] / values[1]))


class Mod(_Division):
    """The remainder of a division."""

    is_exact = True

    @property
    def truncates(self) -> bool:
        """Whether the result has the sign of the dividend, as in C, and not that of the divisor."""
        return False

    def compute(self, *arrays: Array, **out: Array) -> Array:
        return np.asarray((np.fmod if self.truncates else np.mod)(*arrays))

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        if at.dtype(0).kind == "f":
            values = tuple(map(scalars.whole, values))
            if None in values:
                return None
        remainder: Scalar = scalars.trunc_mod(*values) if self.truncates else values[0] % values[1]
        return remainder


lite_op("FLOOR_MOD")(Mod)


@onnx_op("Mod")
class OnnxMod(Mod):
    @property
    def truncates(self) -> bool:
        return bool(self.attr("fmod", 0))


@lite_op("STABLEHLO_REMAINDER")
class StablehloRemainder(Mod):
    truncates = True


@onnx_op("Pow", since=7)
@lite_op("POW", "STABLEHLO_POWER")
class Pow(Binary):
    operand_names = ("base", "exponent")
    kernel = arithmetic.power
    overwrites = rounds = True

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        base, exponent = values
        if not isinstance(exponent, int | float):
            return None
        if at.dtype(0).kind == "f" and exponent == 0.5:
            return scalars.square_root(at, base)
        if at.dtype(0).kind == "f":  # Higher powers are rounded in ways that differ between runtimes.
            powers: dict[float, Scalar] = {1: base, 2: base * base}
            return powers.get(exponent)
        return product([base] * int(exponent)) if exponent in range(_LARGEST_EXPANDED_POWER + 1) else None


@lite_op("SQUARED_DIFFERENCE")
class SquaredDifference(Binary):
    kernel = arithmetic.squared_difference
    on_integers = staticmethod(lambda a, b: (a - b) * (a - b))
    on_steps = integer_elementwise.squared_difference


@lite_op("ATAN2")
class Atan2(Binary):
    kernel = np.arctan2


class _Rising(Variadic):
    """An op whose result never falls as an operand grows."""

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        return [1] * len(extents)


class _Extremum(_Rising):
    alike_inputs = (0, 1)

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)  # TFLite compares the stored integers, whatever their scales.


@onnx_op("Min")
@lite_op("MINIMUM", "STABLEHLO_MINIMUM")
class Min(_Extremum):
    kernel = functools.partial(arithmetic.fold, np.minimum)
    on_integers = minimum
    on_reals = real_min


@onnx_op("Max")
@lite_op("MAXIMUM", "STABLEHLO_MAXIMUM")
class Max(_Extremum):
    kernel = functools.partial(arithmetic.fold, np.maximum)
    on_integers = maximum
    on_reals = real_max


@onnx_op("Sum")
@lite_op("ADD_N")
class Sum(_Rising):
    kernel = functools.partial(arithmetic.fold, np.add)
    rounds = True
    on_integers = staticmethod(lambda *terms: total(terms))
    # More than two floats would need a rounding between the additions.
    on_reals = staticmethod(lambda *terms: sum(terms[1:], terms[0]) if len(terms) <= 2 else None)


@onnx_op("Mean")
class Mean(Variadic):
    kernel = arithmetic.mean


def _sign_of_uniform(at: ShapeContext, extent: Extent) -> int:
    """1 or -1 if all of a tensor's elements are one number that is on that side of zero, or zero; else 0."""
    if extent.least != extent.greatest:
        return 0
    return 1 if at.proves(extent.least >= 0) else -1 if at.proves(extent.least <= 0) else 0
