"""One plane or line of a tensor as a heatmap, a table, a waveform or sound, each of bounded size."""

import base64
import math
from typing import Any

import numpy as np

from shapestep.text import shorten
from shapestep_kernels.arrays import Array
from shapestep_widgets.tensors.statistics import number_text

_HEATMAP = (96, 160)
_TABLE = (32, 32)
_WAVEFORM = 800
MOST_SAMPLES = 960_000
"""A minute at 16 kHz."""


def heatmap(plane: Array, room: tuple[int, int] = _HEATMAP) -> dict[str, Any]:
    """A cell that stands for a block shows its most extreme element, so no outlier or NaN is lost."""
    height, width = (math.ceil(size / most) for size, most in zip(plane.shape, room))
    bands = (_envelope(plane[top : top + height], width) for top in range(0, len(plane), height))
    cells = np.array([np.where(np.abs(low) > np.abs(high), low, high) for low, high in bands])
    return {"cells": [_listed(row) for row in cells], "block": [height, width], "range": finite_range(cells)}


def table(plane: Array, origin: tuple[int, int]) -> dict[str, Any]:
    window = plane[origin[0] : origin[0] + _TABLE[0], origin[1] : origin[1] + _TABLE[1]]
    return {"cells": [[_element_text(element) for element in row] for row in window]}


def waveform(line: Array, room: int = _WAVEFORM) -> dict[str, Any]:
    block = math.ceil(line.size / room)
    low, high = _envelope(line[np.newaxis], block)
    return {
        "low": _listed(low),
        "high": _listed(high),
        "block": block,
        "range": finite_range(np.append(low, high)),
    }


def sound(line: Array) -> str:
    """16-bit PCM in base64. What would clip is turned down, and NaN and Inf are silence."""
    samples = np.nan_to_num(line[:MOST_SAMPLES].astype(np.float64), posinf=0, neginf=0)
    samples /= max(np.abs(samples).max(), 1)
    return base64.b64encode(np.round(samples * 32767).astype("<i2").tobytes()).decode()


def _envelope(band: Array, width: int) -> tuple[Array, Array]:
    """The least and the greatest element in each run of columns."""
    starts = np.arange(0, band.shape[1], width)
    low, high = (ufunc.reduce(ufunc.reduceat(band, starts, axis=1)) for ufunc in (np.minimum, np.maximum))
    return low.astype(np.float64), high.astype(np.float64)


def _listed(numbers: Array) -> list[float | str]:
    """JSON has no NaN or Inf, so those go as text."""
    return [_rounded(number) if math.isfinite(number) else number_text(number) for number in numbers.tolist()]


def _rounded(number: float) -> float:
    return number if number.is_integer() else float(f"{number:.5g}")


def finite_range(numbers: Array) -> list[float]:
    finite = numbers[np.isfinite(numbers)]
    return [_rounded(float(end)) for end in (finite.min(), finite.max())] if finite.size else [0, 0]


def _element_text(element: object) -> str:
    if isinstance(element, np.floating) and not np.isfinite(element):
        return number_text(float(element))
    if isinstance(element, bytes):
        element = element.decode(errors="backslashreplace")
    return shorten(str(element), 80)
