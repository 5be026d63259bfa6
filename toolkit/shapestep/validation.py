"""Checking JSON from outside against a dataclass, with errors in plain words."""

import re
from typing import TypeVar

from shapestep.errors import UsageError

T = TypeVar("T")

_TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}


def validated(data: object, schema: type[T]) -> T:
    """Parsed JSON as an instance of `schema`. Unknown fields are ignored. Raises UsageError.

    A schema checks more than types by raising ValueError from its `__post_init__`.
    """
    import msgspec  # Most commands read no JSON, and need not wait for this import.

    try:
        return msgspec.convert(data, schema)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(_reworded(str(error))) from None


def _reworded(message: str) -> str:
    problem, _, place = message.partition(" - at `$")
    path = place.strip("`.")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"{f'{path}.{missing[1]}'.lstrip('.')!r} is missing."
    if mismatch := re.fullmatch(r"Expected `(.*)`, got `(.*)`", problem):
        wanted = " or ".join(_TYPE_NAMES.get(name, name) for name in mismatch[1].split(" | "))
        return f"{path or 'It'!r} takes {wanted}, not {_TYPE_NAMES.get(mismatch[2], mismatch[2])}."
    problem = f"{problem[:400].rstrip('.')}."
    return f"In {path!r}: {problem}" if path else problem
