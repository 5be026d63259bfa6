"""Symbols and their names."""

import keyword
import re
import unicodedata
from collections.abc import Container

from shapestep.dims.nodes import Expr, SignedSymbol, Symbol
from shapestep.dims.polynomial import from_atom, memoized
from shapestep.errors import UsageError

_RESERVED = frozenset({"min", "max", "floor", "ceil", "f32", "broadcast", "__debug__", *keyword.kwlist})
_MAX_LENGTH = 64


def _is_usable(name: str) -> bool:
    # Python normalizes the identifiers that it reads, so any other spelling would not read back.
    return name.isidentifier() and name not in _RESERVED and unicodedata.is_normalized("NFKC", name)


@memoized
def symbol(name: str) -> Expr:
    """An unknown size: an integer from 0 up to, but not including, 2**31."""
    if not _is_usable(name):
        raise UsageError(f"{name!r} cannot name a size. Use a name such as {identifier(name)!r}.")
    return from_atom(Symbol(name))


@memoized
def signed_symbol(name: str) -> Expr:
    """An unknown integer of either sign and any magnitude. Searches for sizes still try only 0 and up."""
    return from_atom(SignedSymbol(name))


def identifier(text: str, taken: Container[str] = ()) -> str:
    """A name for a symbol that resembles `text` and is not in `taken`."""
    stem = text
    if not _is_usable(stem):
        plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        stem = re.sub(r"[^A-Za-z0-9]+", "_", plain)[:_MAX_LENGTH].strip("_") or "dim"
        stem = f"dim_{stem}" if stem[0].isdigit() else f"{stem}_" if stem in _RESERVED else stem
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name
