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
"""The error allowed in float32, as a share of the expected peak."""
_ROUNDINGS = 8
"""A narrower float type is allowed this many of its own rounding errors."""
NOISE = 4e-6
"""An error below this share of the tensor's peak passes in any channel: sums that cancel leave that much."""
_CHANCE = 20
"""A short channel's peak may be small by chance. Its scale is raised until the odds of that are 1 in this."""


@dataclass(frozen=True)
class Difference:
    name: str
    """Of the tensor."""
    kind: Literal["missing", "shape", "dtype", "nonfinite", "values"]
    detail: str
    error: float | None = None
    """For `values` of numbers: the largest error, as a share of the peak of the tensor or of its channel."""
    index: tuple[int, ...] | None = None
    """Where the worst element is."""

    def __str__(self) -> str:
        return f"{self.name!r} {self.detail}"

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "index": None if self.index is None else list(self.index)}


def difference(
    name: str,
    expected: Datum,
    actual: Datum,
    *,
    tolerance: float | None = None,
    quantized: bool = False,
    noise: float = NOISE,
    slack: float = 0,
) -> Difference | None:
    """Compare two tensors, sequences or optionals by their values, whatever types hold them.

    Floats may be off by `tolerance` times the peak of their channel, by `noise` times that of the tensor, and
    by `slack`. They must have NaN and Inf in the same places. Quantized integers may be off by one step.
    Everything else must be equal.
    """
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        items = (
            difference(
                f"{name}[{index}]", *pair, tolerance=tolerance, quantized=quantized, noise=noise, slack=slack
            )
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
    is_text = [array.dtype.kind in "OSU" for array in (expected, actual)]
    if is_text[0] != is_text[1]:
        return Difference(name, "dtype", contrast)
    if np.array_equal(expected, actual):
        return None
    if is_text[0] or expected.dtype.kind == actual.dtype.kind == "b":
        return _at_worst(name, expected, actual, np.asarray(expected != actual))
    with np.errstate(all="ignore"):
        if floats := [array.dtype for array in (expected, actual) if is_float(array.dtype)]:
            share = max(tolerance_for(dtype, tolerance) for dtype in floats)
            return _of_floats(name, expected, actual, share, noise, slack)
        return _of_integers(name, expected, actual, quantized)


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name


def epsilon_of(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def tolerance_for(dtype: DType, tolerance: float | None = None) -> float:
    """The given tolerance, or else the default, widened for float types that round more than it allows."""
    if tolerance is not None:
        return tolerance
    return min(max(DEFAULT_TOLERANCE, _ROUNDINGS * epsilon_of(dtype)), 0.25)


def _of_integers(name: str, expected: Array, actual: Array, quantized: bool) -> Difference | None:
    wide = expected.astype(np.float64)
    # Two large integers may differ and still round to one float.
    errors = np.maximum(np.abs(actual.astype(np.float64) - wide), expected != actual)
    found = _at_worst(name, expected, actual, errors, allowed=int(quantized))
    return found and replace(found, error=float(errors.max() / max(np.abs(wide).max(), 1)))


def _of_floats(
    name: str, expected: Array, actual: Array, tolerance: float, noise: float, slack: float
) -> Difference | None:
    dtype = np.result_type(np.float32, *(x.dtype for x in (expected, actual) if x.dtype.kind in "fciu"))
    want, got = expected.astype(dtype, copy=False), actual.astype(dtype, copy=False)
    if not (finite := np.isfinite(want) & np.isfinite(got)).all():
        agree = finite | (want == got) | (np.isnan(want) & np.isnan(got))
        if found := _at_worst(name, expected, actual, np.asarray(~agree)):
            return replace(found, kind="nonfinite")
        want, got = np.where(finite, want, 0), np.where(finite, got, 0)
    errors, magnitudes = np.asarray(np.abs(got - want)), np.asarray(np.abs(want))
    # Where all should be zero there is no peak to take a share of, and the tolerance is absolute.
    peak, worst = float(magnitudes.max()) or 1.0, float(errors.max())
    floor = max(min(noise, tolerance) * peak, slack)
    if worst <= floor:
        return None
    if found := _at_worst(name, expected, actual, errors, allowed=max(tolerance * peak, floor)):
        return _as_share(found, worst / peak, "its peak")
    for axis in (axis for axis, length in enumerate(errors.shape) if length > 1):
        peaks = magnitudes.max(axis=tuple(a for a in range(errors.ndim) if a != axis), keepdims=True)
        allowed = np.maximum(tolerance * _channel_scales(peaks, errors.size // peaks.size, peak), floor)
        if (errors > allowed).any():
            found = _at_worst(name, expected, actual, errors / allowed, allowed=1)
            if found and found.index is not None:
                own = float(peaks.flat[found.index[axis]]) or peak
                whose = f"the peak of its channel, index {found.index[axis]} of axis {axis}"
                return _as_share(found, float(errors[found.index]) / own, whose)
    return None


def _channel_scales(peaks: Array, samples: int, peak: float) -> Array:
    """The largest scale that each channel may have. A few samples can all be small by chance."""
    scales = np.where(
        peaks > 0, peaks.astype(float) * (_CHANCE * peaks.size) ** (1 / samples), peak / samples
    )
    return np.asarray(np.minimum(scales, peak))


def _as_share(found: Difference, share: float, whose: str) -> Difference:
    share = min(share, np.finfo(float).max.item())
    return replace(found, error=share, detail=f"is off by {_percent(share)} of {whose}: it {found.detail}")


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
