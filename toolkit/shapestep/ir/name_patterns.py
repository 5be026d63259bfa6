"""Patterns for families of names, such as `past_key_values.{0..29}.{key,value}` or `present.*`."""

import fnmatch
import glob
import math
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from shapestep.errors import UsageError, unknown_name

_BRACES = re.compile(r"\{(\d{1,9}\.\.\d{1,9}|[^{}]*,[^{}]*)\}")
_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_MOST_EXPANDED = 100_000
_SMALLEST_FAMILY = 4

Tokens = tuple[str, ...]


def is_pattern(text: object) -> bool:
    return isinstance(text, str) and ("*" in text or bool(_BRACES.search(text)))


def matching(kind: str, pattern: str, names: Collection[str]) -> list[str]:
    """The names that a pattern stands for. A name that exists stands for itself, whatever is in it.

    `*` is any text, `{a,b}` either text and `{0..3}` each of those numbers. Every alternative must match.
    """
    if pattern in names:
        return [pattern]
    found: list[str] = []
    for each in _expanded(pattern):
        if "*" in each:
            wildcard = re.compile(fnmatch.translate("*".join(map(glob.escape, each.split("*")))))
            hits = [name for name in names if wildcard.match(name)]
        else:
            hits = [each] if each in names else []
        if not hits:
            raise unknown_name(kind, each, names)
        found += hits
    return list(dict.fromkeys(found))


def _expanded(pattern: str) -> list[str]:
    pieces = _BRACES.split(pattern)
    options = [_alternatives(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
    if not 0 < math.prod(map(len, options)) <= _MOST_EXPANDED:
        raise UsageError(f"{pattern!r} must stand for 1 to {_MOST_EXPANDED:,} names. Check its ranges.")
    return ["".join(map(str, choice)) for choice in product(*options)]


def _alternatives(text: str) -> Sequence[str | int]:
    if "," in text:
        return text.split(",")
    first, last = map(int, text.split(".."))
    return range(first, last + 1)


def folded(names: Iterable[str]) -> dict[str, list[str]]:
    """Patterns that together stand for exactly these names, each with its members, in their order."""
    order = {name: index for index, name in enumerate(names)}
    plain = [name for name in order if not re.search(r"[{},*]", name)]
    families = {tuple(_TOKEN.findall(name)): [name] for name in plain}
    for is_numeric in (True, False):
        for place in reversed(range(max(map(len, families), default=0))):
            families = _merged_at(place, families, is_numeric)
    large = {"".join(tokens): each for tokens, each in families.items() if len(each) >= _SMALLEST_FAMILY}
    members = {name for each in large.values() for name in each}
    result = large | {name: [name] for name in order if name not in members}
    return dict(sorted(result.items(), key=lambda item: min(map(order.__getitem__, item[1]))))


def _merged_at(place: int, families: dict[Tokens, list[str]], is_numeric: bool) -> dict[Tokens, list[str]]:
    """Join the families that differ in one token. Words are joined only in names that are numbered too."""
    groups: dict[tuple[Tokens, Tokens | None], list[Tokens]] = {}
    for tokens, members in families.items():
        token = tokens[place] if place < len(tokens) else ""
        can_join = token.isdecimal() if is_numeric else token.isalpha() and len(members) > 1
        groups.setdefault((tokens[:place], tokens[place + 1 :]) if can_join else (tokens, None), []).append(
            tokens
        )
    merged = {}
    for group in groups.values():
        first = group[0]
        key = (
            (*first[:place], _braces([t[place] for t in group]), *first[place + 1 :]) if group[1:] else first
        )
        merged[key] = [name for tokens in group for name in families[tokens]]
    return merged


def _braces(texts: list[str]) -> str:
    if all(text.isdecimal() and len(text) < 10 for text in texts):
        texts = sorted(texts, key=int)
        if texts == [str(int(texts[0]) + offset) for offset in range(len(texts))]:
            return f"{{{texts[0]}..{texts[-1]}}}"
    return f"{{{','.join(texts)}}}"
