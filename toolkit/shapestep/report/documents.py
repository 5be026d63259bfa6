"""The JSON documents that we write, and read back after anyone may have changed them."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from shapestep.errors import LoadError

T = TypeVar("T")
MOST_BYTES = 1 << 24


def json_bytes(document: Mapping[str, object]) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"


@dataclass(frozen=True)
class Fields:
    """A JSON object whose fields are checked as they are read. Unknown ones are ignored."""

    data: dict[str, Any]
    label: str
    path: str = ""

    @classmethod
    def of(cls, text: bytes, label: str, format: str, version: int) -> Fields:
        """A document in UTF-8 or UTF-16, with or without a byte order mark."""
        what = format.replace("-", " ")
        try:
            data = json.loads(text) if len(text) <= MOST_BYTES else None
        except (ValueError, RecursionError) as error:
            raise LoadError(f"{label} is no {what}: it is not valid JSON ({error}).") from None
        if not isinstance(data, dict) or data.get("format") != format:
            raise LoadError(f'{label} is no {what}, which is a JSON object with "format": "{format}".')
        document = cls(data, label)
        if (found := document.get("version", int)) != version:
            raise LoadError(f"{label} has version {found}, and we read version {version}. Upgrade shapestep.")
        return document

    def get(self, key: str, kind: type[T]) -> T:
        found = self.data.get(key)
        if not isinstance(found, kind) or (isinstance(found, bool) and kind is not bool):
            raise self.damaged(key)
        return found

    def optional(self, key: str, kind: type[T]) -> T | None:
        return None if self.data.get(key) is None else self.get(key, kind)

    def choice(self, key: str, options: Collection[T]) -> T:
        for option in options:
            if option == self.data.get(key):
                return option
        raise LoadError(f"{self.damaged(key)} It must be one of {', '.join(map(repr, options))}.")

    def inside(self, key: str) -> Fields:
        """A nested object. A missing one is empty."""
        return Fields(self.optional(key, dict) or {}, self.label, f"{self.path}{key}.")

    def each(self, kind: type[T]) -> dict[str, T]:
        return {key: self.get(key, kind) for key in self.data}

    def items(self, key: str, *kinds: type) -> list[Any]:
        """A list of these types. A missing one is empty."""
        found = self.optional(key, list) or []
        if not all(type(item) in kinds for item in found):
            raise self.damaged(key)
        return found

    def damaged(self, key: str) -> LoadError:
        return LoadError(f"{self.label} is damaged: {(self.path + key)[:200]!r} is missing or not valid.")
