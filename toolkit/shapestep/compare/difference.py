"""How two results differ, if they do by more than rounding."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import ml_dtypes
import numpy as np

from shapestep.execute.runner import describe_datum
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array, DType

DEFAULT_TOLERANCE = 1e-3
"""The error allowed in float32, as a share of the expected tensor's peak."""
_ROUNDINGS = 8
"""A narrower float type is allowed this many of its own rounding errors."""


@dataclass(frozen=True)
class Difference:
    name: str
    """Of the tensor."""
    kind: Literal["missing", "shape", "dtype", "nonfinite", "values"]
    detail: str
    error: float | None = None
    """For `values` of numbers: the largest error, as a share of the peak."""
    index: tuple[int, ...] | None = None
    """Where the worst element is."""

    def __str__(self) -> str:
        return f"{self.name!r} {self.detail}"

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "index": None if self.index is None else list(self.index)}


def difference(
    name: str, expected: Datum, actual: Datum, *, tolerance: float | None = None, quantized: bool = False
) -> Difference | None:
    """Compare two tensors, sequences or optionals.

    Floats may be off by `tolerance` times the expected peak, and must have NaN and Inf in the same places.
    Quantized integers may be off by one step. Everything else must be equal.
    """
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        items = (
            difference(f"{name}[{index}]", *pair, tolerance=tolerance, quantized=quantized)
            for index, pair in enumerate(zip(expected, actual))
        )
        return next(filter(None, items), None)
    if expected is None and actual is None:
        return None
    contrast = f"is {describe_datum(actual)}, not {describe_datum(expected)}"
    if not (isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)):
        return Difference(name, "shape", contrast)
    if expected.shape != actual.shape:
        return Difference(name, "shape", contrast)
    if expected.dtype.kind in "OSU" and actual.dtype.kind in "OSU":
        return _at_worst(name, expected, actual, np.asarray(expected != actual))
    if expected.dtype != actual.dtype:
        return Difference(name, "dtype", contrast)
    if np.array_equal(expected, actual):
        return None
    if expected.dtype.kind == "b":
        return _at_worst(name, expected, actual, np.asarray(expected != actual))
    with np.errstate(all="ignore"):
        if "int" in expected.dtype.name:
            return _of_integers(name, expected, actual, quantized)
        return _of_floats(name, expected, actual, tolerance_for(expected.dtype, tolerance))


def tolerance_for(dtype: DType, tolerance: float | None = None) -> float:
    """The given tolerance, or else the default, widened for float types that round more than it allows."""
    if tolerance is not None:
        return tolerance
    return min(max(DEFAULT_TOLERANCE, _ROUNDINGS * float(ml_dtypes.finfo(dtype).eps)), 0.25)


def _of_integers(name: str, expected: Array, actual: Array, quantized: bool) -> Difference | None:
    wide = expected.astype(np.float64)
    # Two large integers may differ and still round to one float.
    errors = np.maximum(np.abs(actual.astype(np.float64) - wide), expected != actual)
    found = _at_worst(name, expected, actual, errors, allowed=int(quantized))
    return found and replace(found, error=float(errors.max() / max(np.abs(wide).max(), 1)))


def _of_floats(name: str, expected: Array, actual: Array, tolerance: float) -> Difference | None:
    want, got = (array.astype(complex if array.dtype.kind == "c" else float) for array in (expected, actual))
    finite = np.isfinite(want) & np.isfinite(got)
    agree = finite | (want == got) | (np.isnan(want) & np.isnan(got))
    if found := _at_worst(name, expected, actual, np.asarray(~agree)):
        return replace(found, kind="nonfinite")
    errors = np.where(finite, np.abs(got - want), 0)
    # Where all should be zero there is no peak to take a share of, and the tolerance is absolute.
    peak = float(np.abs(want[finite]).max(initial=0)) or 1.0
    found = _at_worst(name, expected, actual, errors, allowed=tolerance * peak)
    if found is None:
        return None
    share = min(float(errors.max()) / peak, np.finfo(float).max.item())
    return replace(found, error=share, detail=f"is off by {_percent(share)} of its peak: it {found.detail}")


def _at_worst(
    name: str, expected: Array, actual: Array, errors: Array, allowed: float = 0
) -> Difference | None:
    wrong = int(np.count_nonzero(errors > allowed))
    if not wrong:
        return None
    index = tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
    place = f" at {list(index)}" if index else ""
    extent = f" ({wrong:,} of {errors.size:,} elements differ)" if errors.size > 1 else ""
    detail = f"has {_element(actual[index])}{place}, not {_element(expected[index])}{extent}"
    return Difference(name, "values", detail, index=index)


def _element(element: Any) -> str:
    item = element.item() if isinstance(element, np.generic) else element
    return f"{item:.6g}" if isinstance(item, float | complex) else repr(item)[:60]


def _percent(share: float) -> str:
    return f"{math.floor(share * 100):,}%" if 0.1 <= share < 1e6 else f"{share * 100:.2g}%"
