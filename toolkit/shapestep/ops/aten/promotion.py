"""torch's type promotion, and elementwise ops that apply it before their kind sees the operands."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Scalar, Shape
from shapestep.formats.pt2.arguments import Operand
from shapestep.ir import Weights
from shapestep.ops import Fact, Op, Operands, RunContext, ShapeContext, Unknown
from shapestep.ops.aten.base import BOOL, FLOAT, INDEX, Aten, call_with, site_with
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep.ops.elementwise import Cast, Elementwise
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast, is_narrow_float

_BOOLEAN, _INTEGER, _FLOATING, _COMPLEX = range(4)
_OF_NUMBERS = (BOOL, INDEX, FLOAT, np.dtype(np.complex64))


def _category(dtype: DType) -> int:
    return {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "c": _COMPLEX}.get(dtype.kind, _FLOATING)


def is_integral(dtype: DType) -> bool:
    return _category(dtype) < _FLOATING


def promote(first: DType, second: DType) -> DType:
    """As `torch.promote_types`: unlike in NumPy, no integer widens a float."""
    low, high = sorted((first, second), key=_category)
    if low == high or (is_integral(low) and _category(low) < _category(high)):
        return high
    return np.promote_types(*(FLOAT if is_narrow_float(dtype) else dtype for dtype in (low, high)))


def _result_type(tensors: Sequence[DType], scalars: Sequence[DType], numbers: Sequence[DType]) -> DType:
    """As `torch.result_type`: a tensor of rank 0, and then a number, counts only if of a higher category."""
    result, *weaker = [functools.reduce(promote, group) for group in (tensors, scalars, numbers) if group]
    for dtype in weaker:
        if _category(dtype) > _category(result):
            result = dtype if is_integral(result) else promote(result, _OF_NUMBERS[_COMPLEX])
    return result


class _Conversion(Cast):
    def __init__(self, op: Op, dtype: DType) -> None:
        super().__init__(op.node, op.module)
        self._dtype = dtype

    def target(self, at: Operands) -> DType:
        return self._dtype


def converted(op: Op, at: ShapeContext, fact: Fact, dtype: DType) -> Fact:
    """What is known of a tensor once it has another type."""
    if fact.dtype == dtype:
        return fact
    if (data := fact.data) is not None:
        return Fact.of(Weights(dtype, data.shape, lambda: cast(data.array, dtype)))
    if fact.shape is None:
        return replace(fact, dtype=dtype)
    return _Conversion(op, dtype).infer(site_with(at, [fact]))[0]


class Promoting(Aten, Elementwise):
    """Converts its operands to one type, and leaves the rest to its kind."""

    needs_floats: ClassVar[bool] = False
    """Whether integers are converted to floats, as for a sine or a true division."""
    takes_conditions: ClassVar[bool] = False
    """Whether the kind's formulas work on booleans."""

    @property
    def promoted(self) -> Sequence[int]:
        """The inputs that are converted."""
        return self.operands

    @functools.cached_property
    def _numbers(self) -> set[int]:
        return {
            each.index for each in self.node.attrs.values() if isinstance(each, Operand) and each.is_number
        }

    def common_type(self, at: Operands) -> DType:
        dtypes = {index: at.dtype(index) for index in self.promoted}
        if not self.node.op.startswith("aten."):  # Python's own arithmetic.
            dtype = np.result_type(*dtypes.values())
            return np.dtype(np.float64) if self.needs_floats else dtype
        numbers = [_OF_NUMBERS[_category(dtypes.pop(index))] for index in self._numbers & dtypes.keys()]
        is_mixed = len(set(dtypes.values())) > 1
        scalars = [dtypes.pop(index) for index in list(dtypes) if is_mixed and at.rank(index) == 0]
        dtype = _result_type(list(dtypes.values()), scalars, numbers)
        return FLOAT if self.needs_floats and is_integral(dtype) else dtype

    def output_type(self, at: Operands) -> DType:
        if self.in_place:
            return at.dtype(0)
        return self.common_type(at) if self.result_dtype is None else self.result_dtype

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        try:
            return self.output_type(at)
        except Unknown:
            return self.result_dtype

    def shape(self, at: ShapeContext) -> Shape:
        if not self.in_place:
            return super().shape(at)
        for index in self.operands:
            require_broadcasts_to(
                at, at.shape(index), at.shape(0), "an op in place cannot enlarge its tensor"
            )
        return at.shape(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        common, facts = self.common_type(at), list(at.facts)
        for index in self.promoted:
            facts[index] = converted(self, at, at.fact(index), common)
        [result] = super().infer(site_with(at, facts))
        return [converted(self, at, result, self.output_type(at))]

    def formula_as_stored(self, at: ShapeContext, values: Sequence[Any]) -> Scalar | None:
        is_understood = self.takes_conditions or at.dtype(self.promoted[0]) != BOOL
        return super().formula_as_stored(at, values) if is_understood else None

    def run(self, at: RunContext) -> Array:
        common, inputs = self.common_type(at), list(at.inputs)
        # Arithmetic in half precision goes through float32, and a number is not rounded on the way.
        is_wider = is_narrow_float(common) and self.result_dtype is None
        for index in self.promoted:
            inputs[index] = cast(inputs[index], FLOAT if is_wider else common)
        return cast(np.asarray(super().run(call_with(at, inputs))), self.output_type(at))
