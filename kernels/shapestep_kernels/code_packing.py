"""Small codes packed into words along the last axis, least significant bit first."""

from typing import NamedTuple

import numpy as np

from shapestep_kernels.arrays import Array, DType


class Coding(NamedTuple):
    """Each `group_size` codes are the digits, lowest first, of one number in base `radix`."""

    radix: int
    group_size: int

    @property
    def group_bits(self) -> int:
        return int(self.radix**self.group_size - 1).bit_length()

    @property
    def place_values(self) -> Array:
        return self.radix ** np.arange(self.group_size, dtype=np.int64)


def pack(codes: Array, coding: Coding, dtype: DType) -> Array:
    numbers = _in_runs(codes, coding.group_size) @ coding.place_values
    word_bits = 8 * dtype.itemsize
    return _from_bits(_in_runs(_to_bits(numbers, coding.group_bits), word_bits)).astype(dtype)


def unpack(words: Array, coding: Coding, count: int) -> Array:
    numbers = _from_bits(_in_runs(_to_bits(words, 8 * words.itemsize), coding.group_bits))
    digits = numbers[..., None] // coding.place_values % coding.radix
    return _joined(digits)[..., :count].astype(np.uint8)


def _in_runs(x: Array, length: int) -> Array:
    """Split the last axis into runs, filling the last run with zeros."""
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % length)])
    return padded.reshape(*x.shape[:-1], padded.shape[-1] // length, length)


def _joined(runs: Array) -> Array:
    return runs.reshape(*runs.shape[:-2], runs.shape[-2] * runs.shape[-1])


def _to_bits(numbers: Array, width: int) -> Array:
    octets = np.ascontiguousarray(numbers[..., None], "<u8").view(np.uint8)
    return _joined(np.unpackbits(octets, -1, width, "little"))


def _from_bits(runs: Array) -> Array:
    return np.asarray(runs @ (1 << np.arange(runs.shape[-1], dtype=np.int64)))
