"""The tensors of a run, in memory up to a budget and in temporary files beyond it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, NamedTuple

import numpy as np

from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep_kernels.arrays import DType

_SMALLEST_SPILLED = 1 << 12


class Allowance:
    """The bytes that several stores may hold together."""

    def __init__(self, limit: int) -> None:
        self.left = limit


class _Spilled(NamedTuple):
    offset: int
    dtype: DType
    shape: tuple[int, ...]


class TensorStore(Mapping[Value, Datum]):
    def __init__(self, allowance: Allowance) -> None:
        self._allowance, self._held_bytes = allowance, 0
        self._entries: dict[Value, Datum | _Spilled] = {}
        self._file: IO[bytes] | None = None

    def __setitem__(self, value: Value, datum: Datum) -> None:
        size = datum.nbytes if isinstance(datum, np.ndarray) and not datum.dtype.hasobject else 0
        if not isinstance(datum, np.ndarray) or size < _SMALLEST_SPILLED or size <= self._allowance.left:
            self._entries[value] = datum
            self._allowance.left -= size
            self._held_bytes += size
            return
        self._file = self._file or tempfile.TemporaryFile(prefix="shapestep-")  # noqa: SIM115 (see __del__)
        self._entries[value] = _Spilled(self._file.seek(0, os.SEEK_END), datum.dtype, datum.shape)
        self._file.write(np.ascontiguousarray(datum).reshape(-1).view(np.uint8).data)

    def __getitem__(self, value: Value) -> Datum:
        entry = self._entries[value]
        if not isinstance(entry, _Spilled):
            return entry
        assert self._file is not None
        self._file.seek(entry.offset)
        data = self._file.read(int(np.prod(entry.shape)) * entry.dtype.itemsize)
        return np.frombuffer(data, entry.dtype).reshape(entry.shape)

    def __contains__(self, value: object) -> bool:
        return value in self._entries

    def __iter__(self) -> Iterator[Value]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __del__(self) -> None:
        self._allowance.left += self._held_bytes
        if self._file is not None:
            self._file.close()
