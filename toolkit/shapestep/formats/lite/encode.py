"""Records to flatbuffer bytes.

The tables are written front to back and the weights come last, so that weights stream from the old
file to the new one. The flatbuffers library builds back to front and would hold them all in memory.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapestep.errors import SaveError
from shapestep.formats.contents import Bytes, Span
from shapestep.formats.lite.layout import (
    OFFSET,
    UNKNOWN,
    Blob,
    Kind,
    Numbers,
    Record,
    Scalar,
    Table,
    Tables,
    Union,
)

ALIGNMENT = 16
MAX_FLATBUFFER_BYTES = 2**31 - 1

_CHUNK_BYTES = 16 << 20
_TAG = Scalar("B")


@dataclass(frozen=True, eq=False)
class Outside:
    """As the value of a 64-bit field: data that follows the flatbuffer. The field gets its position."""

    data: Bytes


def encode(record: Record, root: Table, identifier: bytes = b"\0\0\0\0") -> Iterator[bytes | memoryview]:
    """The file, in chunks."""
    encoder = _Encoder(identifier)
    encoder.link(0, encoder.table(root, record))
    tail = encoder.place_data()
    yield bytes(encoder.head)
    for prefix, data in tail:
        yield prefix
        for start in range(0, len(data), _CHUNK_BYTES):
            yield data[start : start + _CHUNK_BYTES]


class _Encoder:
    def __init__(self, identifier: bytes) -> None:
        self.head = bytearray(bytes(4) + identifier)
        self._vtables: dict[tuple[int, ...], int] = {}
        self._blobs: list[tuple[int, Bytes]] = []
        self._outside: list[tuple[int, Bytes]] = []

    def link(self, field: int, target: int) -> None:
        OFFSET.pack_into(self.head, field, target - field)

    def table(self, layout: Table, record: Record) -> int:
        fields = sorted(_present_fields(layout, record), key=lambda field: -_width(field[1]))
        offsets, size = [0] * layout.slot_count, 4
        for slot, kind, _ in fields:
            offsets[slot], size = size, size + _width(kind)
        vtable = self._vtable(size, offsets)
        # The widest field comes first, so aligning it aligns them all.
        position = self._align(max(_width(fields[0][1]), 4) if fields else 4, after=4)
        self.head += struct.pack("<i", position - vtable) + bytes(size - 4)
        for slot, kind, value in fields:
            self._field(position + offsets[slot], kind, value)
        return position

    def place_data(self) -> list[tuple[bytes, Bytes]]:
        """Decide where blobs and outside data go. Returns each with the bytes that lead up to it."""
        tail, end = [], len(self.head)
        for field, data in self._blobs:
            prefix = bytes(-(end + 4) % ALIGNMENT)
            if end + len(prefix) + 4 + len(data) > MAX_FLATBUFFER_BYTES:
                raise SaveError("The model's graph and metadata pass the 2 GB that a flatbuffer can hold.")
            self.link(field, end + len(prefix))
            tail.append((prefix + OFFSET.pack(len(data)), data))
            end += len(prefix) + 4 + len(data)
        for field, data in self._outside:
            prefix = bytes(-end % ALIGNMENT)
            struct.pack_into("<Q", self.head, field, end + len(prefix))
            tail.append((prefix, data))
            end += len(prefix) + len(data)
        return tail

    def _vtable(self, size: int, offsets: list[int]) -> int:
        key = (4 + 2 * len(offsets), size, *offsets)
        if key not in self._vtables:
            self._vtables[key] = self._align(2)
            self.head += struct.pack(f"<{len(key)}H", *key)
        return self._vtables[key]

    def _field(self, at: int, kind: Kind, value: Any) -> None:
        if isinstance(value, Outside):
            self._outside.append((at, value.data))
        elif isinstance(kind, Scalar):
            kind.format.pack_into(self.head, at, value)
        elif isinstance(kind, Blob):
            self._blobs.append((at, value if isinstance(value, Span) else memoryview(value)))
        elif isinstance(kind, Table):
            self.link(at, self.table(kind, value))
        elif isinstance(kind, Tables):
            vector = self._vector(len(value), 4, bytes(4 * len(value)))
            self.link(at, vector)
            for index, item in enumerate(value, start=1):
                self.link(vector + 4 * index, self.table(kind.item, item))
        elif isinstance(kind, Numbers):
            self.link(at, self._vector(len(value), struct.calcsize(kind.code), _packed(kind, value)))
        else:
            self.link(at, self._vector(len(value), 1, value + b"\0"))

    def _vector(self, count: int, width: int, content: bytes) -> int:
        position = self._align(max(width, 4), after=4)
        self.head += OFFSET.pack(count) + content
        return position

    def _align(self, width: int, after: int = 0) -> int:
        self.head += bytes(-(len(self.head) + after) % width)
        return len(self.head)


def _present_fields(layout: Table, record: Record) -> Iterator[tuple[int, Kind, Any]]:
    if UNKNOWN in record:
        raise SaveError(
            f"The model's {layout.name} table has fields from a newer schema, which saving would lose. "
            "Upgrade shapestep and circle-schema."
        )
    for name, (slot, kind) in layout.fields.items():
        value = record.get(name)
        if value is None or (isinstance(kind, Scalar) and value == kind.default):
            continue
        if isinstance(kind, Union):
            if (tag := kind.tags.get(value[0])) is None:
                raise SaveError(
                    f"This format has no {value[0]}. Save in the format that the model came from."
                )
            yield slot - 1, _TAG, tag
            yield slot, kind.members[tag], value[1]
        else:
            yield slot, kind, value


def _width(kind: Kind) -> int:
    return kind.format.size if isinstance(kind, Scalar) else 4


def _packed(kind: Numbers, values: Any) -> bytes:
    if kind.is_long:
        return np.asarray(values, "<" + kind.code).tobytes()
    return struct.pack(f"<{len(values)}{kind.code}", *values)
