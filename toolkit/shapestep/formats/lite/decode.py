"""Flatbuffer bytes to records, with every offset checked and the work bounded by the file's size.

The generated bindings check nothing, so a few hostile bytes can keep them busy for hours.
"""

import struct

import numpy as np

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


def decode(data: memoryview, root: Table) -> Record:
    try:
        return _Decoder(data).table(root, OFFSET.unpack_from(data)[0])
    except struct.error:
        raise Malformed(_CUT_SHORT) from None


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._vtables: dict[tuple[Table, int], tuple[int, ...]] = {}
        # Offsets may share a target, so a small file can describe a huge tree.
        self._tables_left = min(len(data) // 4, MAX_TABLES)
        self._bytes_left = min(16 * len(data), MAX_COPIED_BYTES)
        self._views_left = 16 * len(data)

    def table(self, layout: Table, position: int) -> Record:
        data, offsets = self._data, self._vtable(layout, position)
        record = dict(layout.defaults)
        for name, (slot, kind) in layout.fields.items():
            if not offsets[slot]:
                continue
            at = position + offsets[slot]
            if isinstance(kind, Scalar):
                record[name] = kind.format.unpack_from(data, at)[0]
            elif not isinstance(kind, Union):
                record[name] = self._object(kind, self._follow(at))
            elif offsets[slot - 1] and (
                tag := struct.unpack_from("B", data, position + offsets[slot - 1])[0]
            ):
                if member := kind.members.get(tag):
                    record[name] = (member.name, self.table(member, self._follow(at)))
                else:
                    record[UNKNOWN] = True
        if offsets[-1]:
            record[UNKNOWN] = True
        return record

    def _vtable(self, layout: Table, position: int) -> tuple[int, ...]:
        """Where each known slot's field is, and lastly whether any other slot is in use."""
        start = position - _VTABLE_DISTANCE.unpack_from(self._data, position)[0]
        if (layout, start) not in self._vtables:
            if start < 0:
                raise Malformed(f"a {layout.name} table points before the start of the file")
            count = max(struct.unpack_from("<H", self._data, start)[0] // 2 - 2, 0)
            self._spend(size=2 * count)
            offsets = struct.unpack_from(f"<{count}H", self._data, start + 4) + (0,) * layout.slot_count
            known, others = offsets[: layout.slot_count], offsets[layout.slot_count :]
            self._vtables[layout, start] = (*known, any(others))
        return self._vtables[layout, start]

    def _follow(self, position: int) -> int:
        distance: int = OFFSET.unpack_from(self._data, position)[0]
        return position + distance

    def _object(self, kind: Kind, position: int) -> object:
        if isinstance(kind, Table):
            return self.table(kind, position)
        if isinstance(kind, Tables):
            size = len(self._vector(position, 4))
            self._spend(tables=size // 4)
            return [self.table(kind.item, self._follow(position + 4 + at)) for at in range(0, size, 4)]
        if isinstance(kind, Numbers):
            width = struct.calcsize(kind.code)
            content = self._vector(position, width)
            if kind.mapped:
                return np.frombuffer(content, "<" + kind.code)
            self._spend(size=8 * len(content) // width)
            return struct.unpack(f"<{len(content) // width}{kind.code}", content)
        content = self._vector(position, 1)
        if isinstance(kind, Blob):
            return content
        self._spend(size=len(content))
        return bytes(content)

    def _vector(self, position: int, width: int) -> memoryview:
        end = position + 4 + width * OFFSET.unpack_from(self._data, position)[0]
        if end > len(self._data):
            raise Malformed(_CUT_SHORT)
        self._spend(viewed=end - position)
        return self._data[position + 4 : end]

    def _spend(self, *, tables: int = 0, size: int = 0, viewed: int = 0) -> None:
        self._tables_left -= tables
        self._bytes_left -= size
        self._views_left -= viewed
        if self._tables_left < 0 or self._bytes_left < 0 or self._views_left < 0:
            raise Malformed("it lists far more tensors, ops or names than a real model of its size")
