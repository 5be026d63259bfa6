"""What else of a stored ramp depends on the sizes: its step, as in `linspace`, or where it starts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapestep.dims import Dim, maximum, symbols_of
from shapestep.repair.axes import Axis
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.ramps import Ramp, Spacing
from shapestep_kernels.arrays import Array

_USUAL_SPANS = (1, 2, math.pi, 2 * math.pi)


def anchored(at: RepairContext, ramp: Ramp, axis: int, name: str, label: str, wanted: Sequence[Axis]) -> Ramp:
    size, slope = ramp.slopes[axis]
    count, moving = at.number(size), slope != 0
    steps, starts = slope[moving], ramp.base[moving]
    step, start = float(steps[0]), float(starts[0])
    is_uniform, is_alone = np.allclose(steps, step), len(ramp.slopes) == 1

    def reading(text: str, scale: Spacing, *, is_plausible: bool = True) -> Reading:
        sizes = (scale.divisor, scale.factor, 0 if isinstance(scale.shift, float) else scale.shift)
        return Reading(text, sizes, is_plausible, ramp.scaled(axis, scale, at.number))

    readings = []
    total = count * start + step * count * (count - 1) / 2
    if is_uniform and not _is_round(step) and count > 2 and math.isclose(total, 1, rel_tol=1e-4):
        at.refuse(f"{name} adds up to 1, so its steps may depend on {size}", *wanted)
    # Positions times frequencies have a step of 1 among theirs, and no span.
    is_rotary = np.isclose(np.abs(steps).max(), 1) and not (len(steps) > 2 and np.ptp(np.diff(steps)) < 1e-6)
    if not all(map(_is_round, steps)) and not is_rotary:
        readings = [
            reading(f"a fixed span in {d} steps", scale) for d, scale in _spans(at, size, steps, starts)
        ]
    if not readings and is_uniform and not _is_round(math.log2(abs(step))) and not _is_round(step * 1000):
        at.refuse(f"{name} counts in steps of {step:g}, which may depend on {size}", *wanted)
    if starts.any() and not (readings and is_uniform):
        # The row at which all are 0 is the origin. Just beyond the last one, it makes negative positions.
        zero_at = -starts / steps
        if is_alone and np.allclose(zero_at, zero_at[0]) and round(zero_at[0], 4) in (count - 1, count):
            readings = [reading("from the end", Spacing(count - round(zero_at[0]) - size))]
        elif not readings and (np.allclose(zero_at, count - 1) or (is_uniform and step < 0)):
            at.refuse(f"{name} counts from the end of {size}", *wanted)
        elif not readings and is_alone and np.allclose(zero_at, count // 2, atol=0.5) and count > 3:
            at.refuse(f"{name} counts from the middle of {size}", *wanted)
    # Powers of two are the slopes of ALiBi as well.
    is_certain = bool(readings) and (is_uniform or not np.allclose(np.log2(np.abs(steps)) % 1, 0))
    is_certain |= any(each.text == "from the end" for each in readings)
    if is_uniform and is_alone and step == 1 and start > 2 and np.allclose(starts, start):
        for each in at.formulas_of(int(start)):
            found = replace(ramp, base=ramp.base - start, offset=each)
            readings.append(Reading(f"from {each} on", (0, 0, each), True, found))
    if is_uniform and step > 1 and _is_round(step) and all(map(at.export.is_batch, symbols_of(size))):
        # Rows of a batch that are a length apart index a tensor that was flattened over both.
        lengths = [each for each in at.formulas_of(round(step)) if not each.symbols & symbols_of(size)]
        readings += [reading(f"in steps of {each}", Spacing(factor=each)) for each in lengths]
        is_certain |= bool(lengths)
    readings.append(Reading(f"from {start:g} in steps of {step:g}", (0, 0, 0), not is_certain, ramp))
    chosen: Ramp = at.choose(f"{label}.{count}", f"how {name} counts", readings).detail
    return chosen


def _spans(at: RepairContext, size: Dim, steps: Array, starts: Array) -> Iterator[tuple[Dim, Spacing]]:
    """The ways in which the least or the greatest step divides a usual span."""
    for divisor in (size - 1, size):
        spans = np.abs(steps) * at.number(divisor)
        if np.isclose([[spans.min()], [spans.max()]], _USUAL_SPANS, rtol=1e-3).any():
            shifts = (0.0, 0.5, 1.0) if divisor == size else ()
            shift = next((each for each in shifts if all(map(_is_round, starts - each * steps))), 0.0)
            yield divisor, Spacing(shift, divisor=maximum(divisor, 1))


def _is_round(number: float) -> bool:
    return math.isclose(number, round(number), abs_tol=1e-4)
