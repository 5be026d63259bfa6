"""Why a layer is noisy, in words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import ml_dtypes
import numpy as np

from shapestep.compare.accuracy.encoding import Encoding
from shapestep.compare.accuracy.meter import decibels, energy, split_of
from shapestep.compare.accuracy.twin import Twin, reals
from shapestep.compare.tolerance import mask_fills
from shapestep.ops import Op
from shapestep.ops.linear.integer import DynamicQuantizeMatMul
from shapestep.ops.normalization.softmax import Softmax
from shapestep.ops.quantization.convert import DynamicQuantize
from shapestep.ops.recurrent.onnx_layers import DynamicQuantizeLstm
from shapestep_kernels.arrays import Array

NOISY = 10**-2.5
"""A layer is noisy if its own SQNR is below this, 25 dB. Sound rounding to 8 bits does better."""
_OUTLIER = 6
_FEW_LEVELS = 1 / 8
_UNEVEN_ROWS = 2
_MUCH_PROBABILITY = 0.1


class Cause(NamedTuple):
    kind: Literal[
        "mask", "overflow", "underflow", "clipped", "shared", "outlier", "coarse", "weights", "batch"
    ]
    words: str


def quantizes_dynamically(op: Op) -> bool:
    """Whether it takes one scale from a whole tensor, and so from every row of the batch."""
    return isinstance(op, DynamicQuantize | DynamicQuantizeMatMul | DynamicQuantizeLstm)


def causes_of(twin: Twin, *, thorough: bool) -> list[Cause]:
    """`thorough` also looks at the weights and at a layer that is not noisy, which takes longer."""
    share = twin.local_noise / twin.meter.signal if twin.meter.signal else float(twin.local_noise > 0)
    encoding, found = twin.rounding, list[Cause]()
    if twin.leader:
        return found
    if encoding and encoding.quantization is None:
        found += _of_narrow_floats(twin, encoding, thorough or share > NOISY)
    elif encoding and share:
        # A Concat of small scores and large boxes can lose the scores and still have a good SQNR.
        is_join = len(twin.sources) > 1 and twin.ops[-1].category == "layout"
        if twin.ops and isinstance(twin.ops[-1], Softmax):
            found += _of_probabilities(twin.exact, encoding)
        if not found and (thorough or share > NOISY or is_join):
            found += _of_a_scale(twin.exact, encoding, twin.local_noise, "its")
    if share and (thorough or (share > NOISY and not found)):
        found += _of_weights(twin, thorough)
        found += _of_dynamic_scales(twin)
    return list(dict.fromkeys(found))


def _of_narrow_floats(twin: Twin, encoding: Encoding, is_suspect: bool) -> Iterator[Cause]:
    name, limits = encoding.dtype.name, ml_dtypes.finfo(encoding.dtype)
    largest, smallest = float(limits.max), float(limits.smallest_normal)
    if max(map(abs, twin.meter.range)) > largest and not twin.meter.is_masked:
        magnitudes = np.abs(twin.exact)
        if over := np.count_nonzero((magnitudes > largest) & np.isfinite(magnitudes)):
            peak = magnitudes[np.isfinite(magnitudes)].max()
            yield Cause(
                "overflow", f"{name} overflow: values reach {peak:.3g}, and {over:,} pass {largest:,.5g}"
            )
    if is_suspect:
        magnitudes = np.abs(twin.exact)
        magnitudes = magnitudes[magnitudes > 0]
        if magnitudes.size and (under := np.mean(magnitudes < smallest / 16)) > 0.25:
            words = (
                f"{under:.0%} of the values are far below {smallest:.2g}, and lose their digits or become 0"
            )
            yield Cause("underflow", f"{name} underflow: {words}")
        for constant in (reals(twin.reference[value]) for value in twin.constants):
            if constant.size == 1 and constant.item() and not encoding.encode(constant).item():
                yield Cause("underflow", f"{name} underflow: its constant {constant.item():.2g} is too small")


def _of_a_scale(exact: Array, encoding: Encoding, noise: float, whose: str) -> Iterator[Cause]:
    """The first reason why an integer encoding does not suit a tensor, whose layer adds this much noise."""
    (low, high), step, fills = encoding.range, encoding.step, mask_fills(exact)
    if not math.isfinite(step):
        yield Cause("mask", f"a mask's fill of -inf made {whose} scale infinite, so no value survives")
        return
    kept = exact if fills is None else exact[~fills]
    least, most = float(kept.min(initial=0)), float(kept.max(initial=0))
    if not kept.size or not np.isfinite([least, most]).all() or least == most:
        return
    span = f"from {least:.3g} to {most:.3g}"
    if low <= -5e3 and step > (most - least) / 8 and (fills is not None or -low > 50 * high):
        words = f"a mask's fill of about {low:.1g} set {whose} scale to {step:.2g}"
        yield Cause("mask", f"{words}, so the real values, {span}, keep {_levels(most - least, step)}")
        return
    clipping = energy(np.asarray(kept - np.clip(kept, low, high))) if least < low or most > high else 0.0
    if clipping > max(kept.size * step**2 / 12, noise / 4):
        outside = np.mean((kept < low - step) | (kept > high + step))
        words = f"{whose} range, {low:.3g} to {high:.3g}, leaves out {outside:.2%} of them"
        yield Cause("clipped", f"values {span} are clipped: {words}")
    elif encoding.quantization and encoding.quantization.scale.size > 1:
        return
    elif (outlier := _outlier(exact)) is not None:
        yield Cause("outlier", f"{outlier}, and sets {whose} scale to {step:.3g}")
    elif (split := split_of(exact)) and split.small < 8 * step:
        small = np.compress(~split.is_large, exact, split.axis)
        count = np.count_nonzero(split.is_large)
        words = f"{count} channels of axis {split.axis} reach {np.abs(exact).max():.3g}"
        rest = f"the other {small.shape[split.axis]} only {np.abs(small).max():.3g}"
        yield Cause("shared", f"two ranges share one scale of {step:.3g}: {words}, and {rest}")
    elif most - least < _FEW_LEVELS * (high - low):
        words = f"{whose} range, {low:.3g} to {high:.3g}, is too wide for values {span}"
        yield Cause("coarse", f"the scale is too coarse: {words}, which keep {_levels(most - least, step)}")


def _of_probabilities(exact: Array, encoding: Encoding) -> Iterator[Cause]:
    """Over many keys most probabilities round to 0. The SQNR hardly shows it, but their sum is far from 1."""
    total = float(exact.sum())
    lost = float(exact.sum(where=exact < encoding.step / 2))
    if lost > _MUCH_PROBABILITY * total:
        words = f"probabilities below {encoding.step / 2:.2g} become 0"
        yield Cause("underflow", f"{words}, and they hold {lost / total:.0%} of the total")


def _levels(span: float, step: float) -> str:
    count = int(span / step) + 1
    return f"{count:,} levels" if count > 1 else "one level"


def _outlier(array: Array) -> str | None:
    """Words for a channel whose peak towers over the usual one, if only a few do."""
    magnitudes, ratio, words = np.abs(array), float(_OUTLIER), None
    for axis, count in enumerate(array.shape):
        if count < 8 or array.size < 4 * count:
            continue
        peaks = magnitudes.max(axis=tuple(a for a in range(array.ndim) if a != axis))
        usual, top = float(np.median(peaks)), float(peaks.max())
        large = np.count_nonzero(peaks > np.sqrt(usual * top))
        # Exactly four large channels are more likely a detector's boxes: two ranges that share a scale.
        if usual and large <= max(1, count // 16) and large != 4 and top / usual > ratio:
            channel, ratio = f"an outlier channel, {peaks.argmax()} of axis {axis}", top / usual
            words = f"{channel}, reaches {top:.3g} where most stay below {usual:.3g}"
    return words


def _of_weights(twin: Twin, thorough: bool) -> Iterator[Cause]:
    weights, to_blame = twin.weights(), False
    # Weights that are rounded well on the whole may be poor where the input is large.
    if thorough and weights:
        result = twin.compute(lambda source: source.exact, exact_weights=False)
        to_blame = twin.meter.noise(twin.exact, result) > twin.local_noise / 2
    largest = max((rounded.size for rounded, _ in weights.values()), default=0)
    for value, (rounded, encoding) in weights.items():
        exact = reals(twin.reference[value])
        noise = energy(rounded - exact)
        share = noise / energy(exact)
        if exact.size > 1 and (share > NOISY or (to_blame and exact.size == largest)):
            of_scale = _of_a_scale(exact, encoding, noise, "their") if encoding.step else ()
            why = _outlier(exact) or next((cause.words for cause in of_scale), None)
            words = f"its weights {value.name!r} are rounded to {decibels(share):.0f} dB"
            yield Cause("weights", f"{words}: {why}" if why else words)
    for op in twin.other_ops:
        if bits := op.attr("bits", 4 if "Bnb4" in op.node.op else None):
            yield Cause(
                "weights", f"its weights have {bits} bits, in blocks of {op.attr('block_size', 'any size')}"
            )


def _of_dynamic_scales(twin: Twin) -> Iterator[Cause]:
    if not any(map(quantizes_dynamically, twin.other_ops)):
        return
    for exact in (source.exact for source in twin.sources):
        if outlier := _outlier(exact):
            yield Cause("outlier", f"in its input {outlier}, and sets the scale")
        peaks = np.abs(exact).reshape(len(exact), -1).max(axis=1) if exact.ndim > 1 and exact.size else None
        if peaks is not None and peaks.max() > _UNEVEN_ROWS * peaks.min():
            words = f"one reaches {peaks.max():.3g}, and another only {peaks.min():.3g}"
            yield Cause(
                "batch", f"its result depends on the batch's other rows, which share a scale: {words}"
            )
