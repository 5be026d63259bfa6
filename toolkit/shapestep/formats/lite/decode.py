"""Flatbuffer bytes to records, with every offset checked and the work bounded by the file's size.

The generated bindings check nothing, so a few hostile bytes can keep them busy for hours.
"""

import io
import struct

import numpy as np

from shapestep.formats.contents import Contents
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

MAX_TABLES = 3_000_000
MAX_COPIED_BYTES = 256 << 20

_VTABLE_DISTANCE = struct.Struct("<i")
_CUT_SHORT = "it points past its own end, so it may have been cut short"


class Malformed(Exception):
    """The file breaks its format's rules. The reader turns this into a LoadError that names the file."""


def decode(contents: Contents, root: Table) -> Record:
    try:
        with contents.open() as file:
            return _Decoder(contents, file).table(root, OFFSET.unpack(contents.data[:4])[0])
    except struct.error:
        raise Malformed(_CUT_SHORT) from None


class _Decoder:
    def __init__(self, contents: Contents, file: io.BufferedIOBase) -> None:
        self._contents, self._file, data = contents, file, contents.data
        self._vtables: dict[tuple[Table, int], tuple[int, ...]] = {}
        # Offsets may share a target, so a small file can describe a huge tree.
        self._tables_left = min(len(data) // 4, MAX_TABLES)
        self._bytes_left = min(16 * len(data), MAX_COPIED_BYTES + len(data) // 2)
        self._views_left = 16 * len(data)

    def table(self, layout: Table, position: int) -> Record:
        offsets = self._vtable(layout, position)
        data = self._read(position, max(offsets) + 8)
        record = dict(layout.defaults)
        for name, (slot, kind) in layout.fields.items():
            if not (at := offsets[slot]):
                continue
            if isinstance(kind, Scalar):
                record[name] = kind.format.unpack_from(data, at)[0]
                continue
            target = position + at + OFFSET.unpack_from(data, at)[0]
            if not isinstance(kind, Union):
                record[name] = self._object(kind, target)
            elif offsets[slot - 1] and (tag := struct.unpack_from("B", data, offsets[slot - 1])[0]):
                if member := kind.members.get(tag):
                    record[name] = (member.name, self.table(member, target))
                else:
                    record[UNKNOWN] = True
        if offsets[-1]:
            record[UNKNOWN] = True
        return record

    def _vtable(self, layout: Table, position: int) -> tuple[int, ...]:
        """Where each known slot's field is, and lastly whether any other slot is in use."""
        start = position - _VTABLE_DISTANCE.unpack(self._read(position, 4))[0]
        if (layout, start) not in self._vtables:
            if start < 0:
                raise Malformed(f"a {layout.name} table points before the start of the file")
            count = max(struct.unpack("<H", self._read(start, 2))[0] // 2 - 2, 0)
            self._spend(size=2 * count)
            offsets = struct.unpack(f"<{count}H", self._read(start + 4, 2 * count)) + (0,) * layout.slot_count
            known, others = offsets[: layout.slot_count], offsets[layout.slot_count :]
            self._vtables[layout, start] = (*known, any(others))
        return self._vtables[layout, start]

    def _object(self, kind: Kind, position: int) -> object:
        if isinstance(kind, Table):
            return self.table(kind, position)
        count, start = OFFSET.unpack(self._read(position, 4))[0], position + 4
        size = count * _item_bytes(kind)
        if start + size > len(self._contents.data):
            raise Malformed(_CUT_SHORT)
        self._spend(viewed=size + 4)
        if isinstance(kind, Blob):
            return self._contents.span(start, start + size)
        if isinstance(kind, Tables):
            self._spend(tables=count)
            distances = enumerate(struct.unpack(f"<{count}I", self._read(start, size)))
            return [self.table(kind.item, start + 4 * index + distance) for index, distance in distances]
        if not isinstance(kind, Numbers):
            self._spend(size=size)
            return self._read(start, size)
        if kind.is_long:
            self._spend(size=size)
            return np.frombuffer(self._read(start, size), "<" + kind.code)
        self._spend(size=8 * count)
        return struct.unpack(f"<{count}{kind.code}", self._read(start, size))

    def _read(self, position: int, size: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size)

    def _spend(self, *, tables: int = 0, size: int = 0, viewed: int = 0) -> None:
        self._tables_left -= tables
        self._bytes_left -= size
        self._views_left -= viewed
        if self._tables_left < 0 or self._bytes_left < 0 or self._views_left < 0:
            raise Malformed("it lists far more tensors, ops or names than a real model of its size")


def _item_bytes(vector: Kind) -> int:
    if isinstance(vector, Numbers):
        return struct.calcsize(vector.code)
    return OFFSET.size if isinstance(vector, Tables) else 1
