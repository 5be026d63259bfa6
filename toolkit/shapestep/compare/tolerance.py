"""How far apart two computations of one tensor may be and still count as the same."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.difference import Difference, difference, tolerance_for
from shapestep.errors import UsageError
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array

ROUNDING = "Each node agrees when given identical inputs: this is rounding that the model amplifies."

_STRICTNESS = 10
_SMALLEST_FILL = 5e3
"""Masks are filled with -10,000 or beyond."""
QUANTIZING = re.compile("QuantizeLinear|^QLinear|^QGemm")
"""ONNX ops whose integers stand for reals. In TFLite and Circle the tensor itself says so."""


@dataclass(frozen=True)
class Tolerance:
    share: float | None = None
    """The error allowed in floats, as a share of their peak. By default it depends on the type."""
    is_strict: bool = False

    def __post_init__(self) -> None:
        if self.share is not None and not 0 <= self.share < np.inf:
            raise UsageError(f"The tolerance is a share of the peak, such as 0.001, not {self.share!r}.")

    @property
    def for_single_nodes(self) -> tuple[Tolerance, Tolerance]:
        """Many small errors can hide one real fault, so each node is checked again at a tenth of this."""
        return self, replace(self, is_strict=True)

    def difference(self, case: Case, value: Value, expected: Datum, actual: Datum) -> Difference | None:
        tolerance, source = self.share, case.graph.producers.get(value)
        if self.is_strict and isinstance(expected, np.ndarray) and expected.dtype in (np.float32, np.float64):
            tolerance = tolerance_for(expected.dtype, tolerance) / _STRICTNESS
        quantized = value.quantization is not None or bool(source and QUANTIZING.search(source.op))
        name = case.module.alias_of(value)
        found = difference(name, expected, actual, tolerance=tolerance, quantized=quantized)
        if found is None and isinstance(actual, np.ndarray) and (fills := _fills(expected)) is not None:
            zero = actual.dtype.type(0)
            expected, actual = np.where(fills, zero, np.asarray(expected)), np.where(fills, zero, actual)
            return difference(name, expected, actual, tolerance=tolerance)
        return found

    def first_difference(
        self, case: Case, expected: Mapping[Value, Datum], actual: Mapping[Value, Datum]
    ) -> tuple[Value, Difference] | None:
        for value, datum in expected.items():
            if value not in actual:
                return value, Difference(case.module.alias_of(value), "missing", "is missing")
            if found := self.difference(case, value, datum, actual[value]):
                return value, found
        return None


def _fills(datum: Datum) -> Array | None:
    """Where masked scores hold their huge fill, against whose peak any error in the rest looks small."""
    if not isinstance(datum, np.ndarray) or datum.dtype.char not in "efd":
        return None
    fills: Array = datum <= -_SMALLEST_FILL
    return fills if fills.any() and np.abs(datum[~fills]).max(initial=0) < _SMALLEST_FILL / 10 else None
