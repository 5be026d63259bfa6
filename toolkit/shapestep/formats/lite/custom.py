"""A custom op's options as attrs, and back.

A flexbuffer map gives one attr for each key. Anything else is kept whole, as the attr `custom_options`.
"""

import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

RAW = "custom_options"

_MAX_BYTES = 1 << 16
_MAX_DEPTH = 16
# The flexbuffers library trusts its input, and fails on other bytes in all of these ways.
NOT_A_FLEXBUFFER = (ValueError, TypeError, LookupError, AssertionError, ArithmeticError, struct.error)


def read_custom_options(data: memoryview | None) -> dict[str, Any]:
    if not data:
        return {}
    if len(data) > _MAX_BYTES:
        return {RAW: data.toreadonly()}
    return dict(_decoded(bytes(data)))


@lru_cache(maxsize=256)
def _decoded(raw: bytes) -> Mapping[str, Any]:
    try:
        root = flexbuffers.GetRoot(raw)
        attrs = _Walk(len(raw)).value(root, 0) if root.IsMap else None
    except NOT_A_FLEXBUFFER:
        attrs = None
    return attrs if isinstance(attrs, dict) and not attrs.keys() & {RAW, "intermediates"} else {RAW: raw}


def write_custom_options(attrs: Mapping[str, Any]) -> memoryview | None:
    if RAW in attrs:
        return memoryview(attrs[RAW])
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in attrs.items()}
    return memoryview(flexbuffers.Dumps(plain)) if plain else None


def _items(ref: Any) -> Any:
    """The elements of any of the three kinds of vector, or None."""
    if ref.IsVector:
        return ref.AsVector
    if ref.IsTypedVector:
        return ref.AsTypedVector
    return ref.AsFixedTypedVector if ref.IsFixedTypedVector else None


class _Walk:
    """Converts a flexbuffer to plain Python. Its parts may be shared, so the work is counted."""

    def __init__(self, size: int) -> None:
        self._left = 4 * size

    def value(self, ref: Any, depth: int) -> object:
        if depth > _MAX_DEPTH:
            raise ValueError("nested too deeply")
        if ref.IsMap:
            entries = ref.AsMap
            self._spend(len(entries))
            keys = (self._text(key.AsKey) for key in entries.Keys)
            return {key: self.value(entries.Values[index], depth + 1) for index, key in enumerate(keys)}
        if (items := _items(ref)) is not None:
            self._spend(len(items))
            return tuple(self.value(items[index], depth + 1) for index in range(len(items)))
        value = ref.Value
        if isinstance(value, str | bytes | bytearray):
            self._spend(len(value))
        return bytes(value) if isinstance(value, bytearray) else value

    def _text(self, key: str) -> str:
        self._spend(len(key))
        return key

    def _spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise ValueError("far larger than its bytes")
