"""Measuring a tensor's error against the reference: signal-to-noise ratio, cosine and range."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapestep.compare.tolerance import mask_fills
from shapestep_kernels.arrays import Array

EXACT_DB = 150.0
"""What an exact tensor counts as, so that every figure is finite. Float32 itself resolves about 144 dB."""
_NONFINITE_ERROR = 1e3
"""What a NaN or an Inf is off by, in multiples of the reference's root mean square."""
_MASKED_MARGIN = 30.0
"""A score this far below the lowest real one is masked, however much lower it is."""
_GAP = 12
"""Channels whose scales are this many times apart, with none between, hold different things."""
_FEWEST_SAMPLES = 4


def decibels(noise_share: float) -> float:
    """The SQNR of a noise power that is given as a share of the signal's."""
    return min(max(-10 * math.log10(noise_share), -EXACT_DB), EXACT_DB) if noise_share > 0 else EXACT_DB


def least_sqnr_db(cosine: float) -> float:
    """The SQNR that goes with a target cosine, which alone would pass an output that is scaled wrongly.

    Noise at right angles to the signal has a share of 2 * (1 - cosine). A quarter more is allowed.
    """
    return decibels(2.5 * (1 - cosine))


def energy(array: Array) -> float:
    flat = array.ravel(order="K")
    total = float(np.dot(flat, flat))
    return total if math.isfinite(total) else float(np.sum(np.square(flat, dtype=float)))


@dataclass(frozen=True)
class Energies:
    """Sums of squares, which add up over iterations and sets of inputs."""

    signal: float = 0
    noise: float = 0
    power: float = 0
    """Of the measured tensor."""

    def __add__(self, other: Energies) -> Energies:
        return Energies(self.signal + other.signal, self.noise + other.noise, self.power + other.power)

    @property
    def share(self) -> float:
        """The noise as a share of the signal. Any noise on no signal counts as all of it."""
        return self.noise / self.signal if self.signal else float(self.noise > 0)

    @property
    def sqnr_db(self) -> float:
        return decibels(self.share)

    @property
    def cosine(self) -> float:
        if not (self.signal and self.power):
            return float(not self.noise)
        product = (self.signal + self.power - self.noise) / 2
        return min(max(product / math.sqrt(self.signal) / math.sqrt(self.power), -1.0), 1.0)


class ChannelSplit(NamedTuple):
    """Channels that fall into two groups of very different scales."""

    axis: int
    is_large: Array
    """For each channel."""
    small: float
    large: float
    """The root mean square of each group."""

    def weights(self, rank: int) -> Array:
        """Factors that bring the small group up to the large one."""
        factors = np.where(self.is_large, 1, self.large / self.small).astype(np.float32)
        return factors.reshape([-1 if axis == self.axis else 1 for axis in range(rank)])


def split_of(array: Array) -> ChannelSplit | None:
    for axis, count in enumerate(array.shape):
        if count < 2 or array.size < _FEWEST_SAMPLES * count:
            continue
        rows = np.moveaxis(array, axis, 0).reshape(count, -1)
        powers = np.einsum("ij,ij->i", rows, rows).astype(float) / rows.shape[1]
        ordered = np.sort(powers[powers > 0])
        if len(ordered) < 2 or not np.isfinite(ordered[-1]):
            continue
        widest = int(np.argmax(ordered[1:] / ordered[:-1]))
        is_large = powers > ordered[widest]
        # Channels that a ReLU has nearly killed are small too, but they are mostly zero.
        if ordered[widest + 1] > _GAP**2 * ordered[widest] and np.mean(rows[~is_large] != 0) > 0.5:
            return ChannelSplit(
                axis, is_large, math.sqrt(powers[~is_large].mean()), math.sqrt(powers[is_large].mean())
            )
    return None


class Meter:
    """Measures versions of one reference tensor. A mask's fill is no signal, and any other matches it."""

    def __init__(self, exact: Array) -> None:
        self.range = extremes(exact)
        self.size = exact.size
        self._floor: float | None = None
        if self.range[0] < -1e3 and (fills := mask_fills(exact)) is not None:
            self._floor = float(exact[~fills].min(initial=0)) - _MASKED_MARGIN
            exact = np.where(fills, 0, exact)
        self.signal = energy(exact)
        if not math.isfinite(self.signal):
            self.signal = energy(exact[np.isfinite(exact)])

    @property
    def is_masked(self) -> bool:
        return self._floor is not None

    def noise(self, exact: Array, actual: Array) -> float:
        if exact.shape != actual.shape:
            return self.signal
        if self._floor is not None:
            exact, actual = np.maximum(exact, self._floor), np.maximum(actual, self._floor)
        errors = np.asarray(actual - exact)
        if math.isfinite(noise := energy(errors)):
            return noise
        is_finite = np.isfinite(errors)
        wrong = np.count_nonzero(~is_finite & (exact != actual) & ~(np.isnan(exact) & np.isnan(actual)))
        return energy(errors[is_finite]) + wrong * _NONFINITE_ERROR**2 * (self.signal / self.size or 1)

    def read(self, exact: Array, actual: Array) -> Energies:
        noise = self.noise(exact, actual)
        if exact.shape != actual.shape:
            return Energies(self.signal, noise, 0)
        power = energy(actual if self._floor is None else np.where(exact < self._floor, 0, actual))
        # With a NaN or an Inf there is no angle to speak of, and this makes the cosine 0.
        return Energies(self.signal, noise, power if math.isfinite(power) else abs(noise - self.signal))


def extremes(array: Array) -> tuple[float, float]:
    """The least and the greatest element, NaN aside."""
    if not array.size:
        return 0.0, 0.0
    low, high = float(array.min()), float(array.max())
    return extremes(array[~np.isnan(array)]) if math.isnan(low) else (low, high)
