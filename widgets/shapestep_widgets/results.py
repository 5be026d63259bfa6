"""Results that belong to the state that made them, and go when it changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

T = TypeVar("T")

Aspect: TypeAlias = Literal["sizes", "data", "passes", "other", "step"]
"""The shapes and assumptions; the feeds and the seed; the passes and skips; the second model; the cursor."""


@dataclass(frozen=True, eq=False)
class ResultKey(Generic[T]):
    title: str
    """How "Copy as code" names the result, which code does not bring back."""
    depends_on: Collection[Aspect] = ("sizes", "data", "passes", "other")


class Results:
    """`state` gives a value for each aspect that is equal for as long as that aspect has not changed."""

    def __init__(self, state: Callable[[], Mapping[Aspect, object]]) -> None:
        self._state = state
        self._kept: dict[ResultKey[Any], tuple[Any, Mapping[Aspect, object]]] = {}

    def keep(self, key: ResultKey[T], result: T, depends_on: Collection[Aspect] | None = None) -> None:
        state, aspects = self._state(), key.depends_on if depends_on is None else depends_on
        self._kept[key] = result, {aspect: state[aspect] for aspect in aspects}

    def get(self, key: ResultKey[T]) -> T | None:
        """None if there never was one, or if what it depends on has changed."""
        self.drop_stale()
        result: T | None = self._kept[key][0] if key in self._kept else None
        return result

    def drop(self, key: ResultKey[Any]) -> None:
        self._kept.pop(key, None)

    def drop_stale(self) -> None:
        state = self._state()
        for key, (_, basis) in list(self._kept.items()):
            if any(state[aspect] != token for aspect, token in basis.items()):
                del self._kept[key]

    def titles(self) -> list[str]:
        self.drop_stale()
        return [key.title for key in self._kept]
