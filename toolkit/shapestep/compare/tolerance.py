"""How far apart two computations of one tensor may be and still count as the same."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.difference import (
    DEFAULT_TOLERANCE,
    NOISE,
    Difference,
    difference,
    epsilon_of,
    is_float,
    tolerance_for,
)
from shapestep.compare.latitude import COARSE_TOLERANCE, cancellation_error, may_round_coarsely, standardizes
from shapestep.errors import UsageError
from shapestep.execute.walk import arrays_in
from shapestep.ir import Value
from shapestep.ops import Datum, Op
from shapestep_kernels.arrays import Array, DType

ROUNDING = "Each node agrees when given identical inputs: this is rounding that the model amplifies."

_STRICTNESS = 10
ABSOLUTE_FLOOR = 5e-7
"""Runtimes approximate activations such as Sigmoid to about this, however small the result."""
_SMALLEST_FILL = 5e3
"""Masks are filled with -10,000 or beyond."""
_QUANTIZING = re.compile("QuantizeLinear|^QLinear|^QGemm")
"""ONNX ops whose integers stand for reals. In TFLite and Circle the tensor itself says so."""


@dataclass(frozen=True)
class Tolerance:
    share: float | None = None
    """The error allowed in floats, as a share of their channel's peak. By default it depends on the type."""
    is_strict: bool = False
    coarse_ops: bool = False
    """Whether the other side may round as coarsely as an op's attributes allow, unlike our kernels."""

    def __post_init__(self) -> None:
        if self.share is not None and not 0 <= self.share < np.inf:
            raise UsageError(f"The tolerance is a share of the peak, such as 0.001, not {self.share!r}.")

    @property
    def for_single_nodes(self) -> tuple[Tolerance, Tolerance]:
        """Many small errors can hide one real fault, so each node is checked again at a tenth of this."""
        return self, replace(self, is_strict=True)

    def difference(
        self, case: Case, value: Value, expected: Datum, actual: Datum, made_from: Iterable[DType] = ()
    ) -> Difference | None:
        """How a tensor of the case differs. The other side computed it from the types `made_from`."""
        op = case.op_making(value)
        types = [x.dtype for datum in (expected, actual) for x in islice(arrays_in(datum), 1)]
        differs = partial(difference, case.module.alias_of(value), quantized=is_quantized(case, value))
        if not any(map(is_float, types)):
            return differs(expected, actual)
        halves = (dtype for dtype in (*case.operand_types(value), *made_from) if dtype.itemsize == 2)
        share, noise, slack = self._allowances(op, max(filter(is_float, (*types, *halves)), key=epsilon_of))
        differs = partial(differs, tolerance=share, noise=noise, slack=slack)
        found = differs(expected, actual)
        if found and op and share and standardizes(op):
            return differs(expected, actual, slack=max(slack, cancellation_error(op, case.tensors)))
        if found is None and isinstance(actual, np.ndarray) and (fills := mask_fills(expected)) is not None:
            return differs(*(np.where(fills, x.dtype.type(0), x) for x in (np.asarray(expected), actual)))
        return found

    def _allowances(self, op: Op | None, coarsest: DType) -> tuple[float, float, float]:
        """The error allowed as a share of a channel's peak, as one of the tensor's, and as a number."""
        share, noise, category = tolerance_for(coarsest, self.share), NOISE, op and op.category
        # A tiny tensor may be scaled up later, so the strict check keeps the floor for activations only.
        has_floor = coarsest.itemsize <= 4 and (not self.is_strict or category == "activation")
        slack = ABSOLUTE_FLOOR * min(share / DEFAULT_TOLERANCE, 1) * has_floor
        if self.is_strict and coarsest.itemsize >= 4:
            share /= _STRICTNESS
        # A sum's rounding error is relative to its terms, which may be far larger than its result.
        if category in ("layer", "normalize"):
            noise = max(noise, 2 * epsilon_of(coarsest))
        if op and self.coarse_ops and may_round_coarsely(op):
            share = noise = max(share, COARSE_TOLERANCE)
        return share, noise, slack

    def first_difference(
        self, case: Case, expected: Mapping[Value, Datum], actual: Mapping[Value, Datum]
    ) -> tuple[Value, Difference] | None:
        for value, datum in expected.items():
            if value not in actual:
                return value, Difference(case.module.alias_of(value), "missing", "is missing")
            if found := self.difference(case, value, datum, actual[value]):
                return value, found
        return None


def is_quantized(case: Case, value: Value) -> bool:
    """Whether a tensor's integers stand for reals, and so may be off by one step."""
    node = case.graph.producers.get(value)
    return value.quantization is not None or bool(node and _QUANTIZING.search(node.op))


def mask_fills(datum: Datum) -> Array | None:
    """Where masked scores hold their huge fill, against whose peak any error in the rest looks small."""
    if not isinstance(datum, np.ndarray) or datum.dtype.char not in "efd":
        return None
    fills: Array = datum <= -_SMALLEST_FILL
    return fills if fills.any() and np.abs(datum[~fills]).max(initial=0) < _SMALLEST_FILL / 10 else None
