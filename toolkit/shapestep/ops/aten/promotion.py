"""torch's type promotion, and elementwise ops that apply it before their kind sees the operands."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Scalar, Shape
from shapestep.formats.pt2.arguments import Operand
from shapestep.ir import Weights
from shapestep.ops import Datum, Fact, Op, Operands, RunContext, ShapeContext, Unknown
from shapestep.ops.aten.base import BOOL, FLOAT, INDEX, Aten, aten_op, python_op, with_facts, with_inputs
from shapestep.ops.core.fitting import require_broadcasts_to
from shapestep.ops.elementwise import (
    Cast,
    Elementwise,
)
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
    return _Conversion(op, dtype).infer(with_facts(at, [fact]))[0]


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
        [result] = super().infer(with_facts(at, facts))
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
        return cast(np.asarray(super().run(with_inputs(at, inputs))), self.output_type(at))


def adapt(
    kind: type[Elementwise], names: str, python: str = "", *, in_place: bool = True, **settings: Any
) -> None:
    """Register a kind that needs nothing but promotion and perhaps some settings."""
    definition = type(f"Aten{kind.__name__}", (Promoting, kind), {"__module__": kind.__module__, **settings})
    python_op(python)(aten_op(names, in_place=in_place)(definition))


class Converting(Aten):
    """Converts input 0 to the result's type before its kind sees it."""

    widens_integers: ClassVar[bool] = False

    def working_type(self, at: Operands) -> DType:
        return self.stated_dtype(INDEX if self.widens_integers and is_integral(at.dtype(0)) else at.dtype(0))

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.working_type(at)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        source = converted(self, at, at.fact(0), self.working_type(at))
        return super().infer(with_facts(at, [source, *at.facts[1:]]))

    def evaluate(self, at: RunContext) -> list[Datum]:
        return super().evaluate(with_inputs(at, [cast(at.array(0), self.working_type(at)), *at.inputs[1:]]))


def complex_type(dtype: DType) -> DType:
    return np.dtype(np.complex128 if dtype in (np.float64, np.complex128) else np.complex64)


def real_type(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
