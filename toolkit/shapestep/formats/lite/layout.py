"""How a flatbuffer table is laid out, as data that the decoder and the encoder both follow."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]
"""A table's fields by name. An absent scalar holds its default; anything else absent is None."""

UNKNOWN = "<unknown>"
"""The key that marks a record which had fields newer than our schema."""

OFFSET = struct.Struct("<I")


class Scalar:
    """A number, by its `struct` code."""

    def __init__(self, code: str, default: float = 0) -> None:
        self.format = struct.Struct("<" + code)
        self.default = self.format.unpack(self.format.pack(default))[0]


@dataclass(frozen=True)
class Numbers:
    """A vector of numbers: a tuple or, if it may be long, an array."""

    code: str
    is_long: bool = False


@dataclass(frozen=True)
class String:
    """Text, held as bytes because files do not keep to UTF-8."""


@dataclass(frozen=True)
class Blob:
    """A vector of bytes, held as `Bytes` and written on a 16-byte boundary."""


@dataclass(frozen=True, eq=False)
class Tables:
    """A vector of tables."""

    item: Table


@dataclass(frozen=True, eq=False)
class Union:
    """One of several tables, held as (its name, its record). Its tag has the slot before it."""

    members: Mapping[int, Table]

    @cached_property
    def tags(self) -> Mapping[str, int]:
        return {table.name: tag for tag, table in self.members.items()}


@dataclass(frozen=True, eq=False)
class Table:
    """Each field's slot and kind, by name."""

    name: str
    fields: Mapping[str, tuple[int, Kind]]

    @cached_property
    def slot_count(self) -> int:
        return max((slot + 1 for slot, _ in self.fields.values()), default=0)

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {name: getattr(kind, "default", None) for name, (_, kind) in self.fields.items()}


Kind: TypeAlias = Scalar | Numbers | String | Blob | Table | Tables | Union


def table(title: str, /, **kinds: Kind | None) -> Table:
    """A table whose fields take slots in the order given. None stands for a deprecated field."""
    fields, slot = {}, 0
    for name, kind in kinds.items():
        slot += isinstance(kind, Union)
        if kind is not None:
            fields[name] = (slot, kind)
        slot += 1
    return Table(title, fields)
