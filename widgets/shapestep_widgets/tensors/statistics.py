"""The statistics and the histogram of a tensor: exact, and worked out a piece at a time."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from shapestep.text import shorten
from shapestep_kernels.arrays import Array

_PIECE = 1 << 20
_BINS = 40


def number_text(number: float) -> str:
    if not np.isfinite(number):
        return "NaN" if np.isnan(number) else "Inf" if number > 0 else "-Inf"
    return str(number) if isinstance(number, int) else f"{number:.6g}"


def text_statistics(array: Array) -> dict[str, Any]:
    counts = Counter(map(str, array.flat))
    rows = [("elements", f"{array.size:,}"), ("distinct", f"{len(counts):,}")]
    rows += [("commonest", shorten(text, 40)) for text, _ in counts.most_common(1)]
    return {"statistics": rows, "nonfinite": [], "histogram": None}


def number_statistics(array: Array) -> dict[str, Any]:
    """NaN and Inf are counted, and left out of all the rest."""
    nan = inf = zeros = 0
    ends = []
    for piece in _pieces(array):
        nan, inf = nan + int(np.isnan(piece).sum()), inf + int(np.isinf(piece).sum())
        zeros += piece.size - int(np.count_nonzero(piece))
        if (finite := piece[np.isfinite(piece)]).size:
            ends += [finite.min().item(), finite.max().item()]
    rows, histogram = [], None
    if ends:
        low, high = min(ends), max(ends)
        mean, deviation = _moments(array, array.size - nan - inf, max(abs(low), abs(high)) or 1)
        numbers = {"min": low, "max": high, "mean": mean, "std": deviation}
        rows += [(name, number_text(number)) for name, number in numbers.items()]
        histogram = _histogram(array, low, high)
    counts = {"elements": array.size, "zeros": zeros} | (
        {"NaN": nan, "Inf": inf} if array.dtype.kind == "f" else {}
    )
    rows += [(name, f"{count:,}") for name, count in counts.items()]
    return {
        "statistics": rows,
        "nonfinite": ["NaN"] * bool(nan) + ["Inf"] * bool(inf),
        "histogram": histogram,
    }


def _pieces(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return (flat[start : start + _PIECE] for start in range(0, array.size, _PIECE))


def _finite(array: Array) -> Iterator[Array]:
    return (piece[np.isfinite(piece)].astype(np.float64) for piece in _pieces(array))


def _moments(array: Array, count: int, largest: float) -> tuple[float, float]:
    """Scaled to at most one, so that the squares of a float64 mask's -1e308 stay finite."""
    mean = sum(float(np.sum(piece / largest)) for piece in _finite(array)) / count
    variance = sum(float(np.sum(np.square(piece / largest - mean))) for piece in _finite(array)) / count
    return mean * largest, variance**0.5 * largest


def _histogram(array: Array, low: float, high: float) -> dict[str, Any]:
    """Integers get bins that each hold equally many of them, or the bars would show a false comb."""
    if isinstance(low, int) and isinstance(high, int):
        width = (high - low) // _BINS + 1
        starts = range(low, high + 1, width)
        labels = [str(start) if width == 1 else f"{start} to {start + width - 1}" for start in starts]
        edges = np.array(starts, np.float64)
    else:
        shares = np.linspace(0, 1, _BINS + 1 if low < high else 2)
        bounds = low * (1 - shares) + high * shares
        labels = [f"{start:.4g} to {end:.4g}" for start, end in pairwise(bounds)]
        edges = bounds[:-1]
    counts = np.zeros(len(edges), np.int64)
    for piece in _finite(array):
        counts += np.diff([0, *np.searchsorted(np.sort(piece), edges[1:]), piece.size])
    ends = [number_text(low), number_text(high)]
    return {"counts": counts.tolist(), "labels": labels, "ends": ends}
