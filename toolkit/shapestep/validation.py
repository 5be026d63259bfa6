"""Checking JSON from outside against a dataclass, with errors in plain words."""

import re
from types import NoneType
from typing import Any, TypeVar, get_args, get_type_hints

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
        raise UsageError(_reworded(str(error), schema)) from None


def _reworded(message: str, schema: type) -> str:
    problem, _, place = message.partition(" - at `$")
    path = place.strip("`.")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"{f'{path}.{missing[1]}'.lstrip('.')!r} is missing."
    if mismatch := re.fullmatch(r"Expected `(.*)`, got `(.*)`", problem):
        wanted = " or ".join(_TYPE_NAMES.get(name, name) for name in mismatch[1].split(" | "))
        return f"{path or 'It'!r} takes {wanted}, not {_TYPE_NAMES.get(mismatch[2], mismatch[2])}."
    if problem.startswith("Invalid enum value"):
        return f"{path!r} is not valid. It must be one of {', '.join(map(repr, _choices(schema, path)))}."
    problem = f"{problem[:400].rstrip('.')}."
    return f"In {path!r}: {problem}" if path else problem


def _choices(hint: Any, path: str) -> tuple[object, ...]:
    """The values of the Literal type at a path such as "models[...].status"."""
    for key in re.findall(r"\[.*?\]|\w+", path):
        hint = get_args(hint)[-1] if key.startswith("[") else get_type_hints(hint)[key]
        hint = get_args(hint)[0] if NoneType in get_args(hint) else hint
    return get_args(hint)
