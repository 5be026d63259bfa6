"""Versioned JSON documents: the manifest of a report, and a baseline. Users may have edited them."""

import json
from collections.abc import Mapping
from typing import TypeVar

from shapestep.errors import LoadError, UsageError
from shapestep.validation import validated

T = TypeVar("T")
MOST_BYTES = 1 << 24


def json_bytes(document: Mapping[str, object]) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"


def read_document(text: bytes, label: str, format: str, newest: int, schema: type[T]) -> T:
    """A document of any version up to `newest`. `label` names it in errors. Raises LoadError."""
    what = format.replace("-", " ")
    try:
        data = json.loads(text) if len(text) <= MOST_BYTES else None
    except (ValueError, RecursionError) as error:
        raise LoadError(f"{label} is no {what}: it is not valid JSON ({error}).") from None
    if not isinstance(data, dict) or data.get("format") != format:
        raise LoadError(f'{label} is no {what}, which is a JSON object with "format": "{format}".')
    if type(version := data.get("version")) is not int:
        raise LoadError(f"{label} is damaged: 'version' takes a whole number.")
    if not 1 <= version <= newest:
        raise LoadError(f"{label} has version {version}, and we read up to {newest}. Upgrade shapestep.")
    try:
        return validated(data, schema)
    except UsageError as error:
        raise LoadError(f"{label} is damaged. {error}") from None
