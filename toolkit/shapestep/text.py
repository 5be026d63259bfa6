"""Small pieces of wording, and making a model's text short, printable and safe in markup."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import ParamSpec

import markupsafe

_P = ParamSpec("_P")

TOOLTIP = 1000
"""The most characters of one name that a tooltip holds."""


def printable(text: str) -> str:
    """Text with control characters, direction overrides and lone surrogates spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks are kept."""
    return "\n".join(map(printable, text.split("\n")))


def terminal_safe(method: Callable[_P, str]) -> Callable[_P, str]:
    """For a `__repr__` that may hold a model's text, since `print` hands it to a terminal as it is."""

    @functools.wraps(method)
    def safe(*args: _P.args, **kwargs: _P.kwargs) -> str:
        return printable_lines(method(*args, **kwargs))

    return safe


def escape(text: str) -> str:
    """Text for an element or a quoted attribute of HTML or SVG. Line breaks and `Markup` are kept."""
    return str(text if isinstance(text, markupsafe.Markup) else markupsafe.escape(printable_lines(text)))


def shorten(text: str, most: int) -> str:
    """One printable line without its middle. The end, where names differ, keeps the larger share."""
    if len(text) > 2 * most:
        text = text[:most] + text[-most:]
    text = printable(text)
    head = most // 3
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def short_name(name: str, most: int) -> str:
    """A name without as many of its outer scopes as must go."""
    tail = re.search(r"(/|::).{4,}", name[1 - most :]) if len(name) > most else None
    return shorten(f"…{tail[0]}" if tail else name, most)


def first_few(items: Sequence[str], most: int, rest: str = "{:,} more") -> list[str]:
    """The first `most` items and a count of the others. A single other is shown, which is as short."""
    return [*items[:most], rest.format(len(items) - most)] if len(items) > most + 1 else [*items]


def plural(noun: str, count: int) -> str:
    return noun if abs(count) == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"
