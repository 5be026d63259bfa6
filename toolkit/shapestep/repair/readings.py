"""What a baked number may have stood for, and conflict-directed backjumping over those choices."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shapestep.dims import Dim, symbols_of
from shapestep.ir import Node


class Reading(NamedTuple):
    """One meaning of some numbers. All readings of them agree at the exported size."""

    text: str
    sizes: tuple[Dim, ...]
    is_plausible: bool = True
    """If not, it is taken only when later nodes, a second export or the user rule out the others."""
    detail: Any = None
    """Whatever else the rule needs to carry it out."""
    needs_evidence: bool = False
    """If so, it is not enough that the others fail. A second export or the user must pick it."""


@dataclass(eq=False)
class ChoicePoint:
    """A place that has several readings, and how far the search has got through them."""

    name: str
    position: int
    """Of its node in the graph."""
    subject: str
    readings: Sequence[Reading]
    pattern: Hashable
    """Equal for the same place in each of a model's repeated blocks."""
    is_guess: bool
    """False if every reading that fits the later nodes computes the same."""
    untried: list[int]
    """The first is the one in force."""
    culprits: set[ChoicePoint] = field(default_factory=set)
    """The earlier choices that had a part in ruling out readings of this one."""

    @property
    def reading(self) -> Reading:
        return self.readings[self.untried[0]]

    @property
    def symbols(self) -> set[str]:
        return {name for reading in self.readings for size in reading.sizes for name in symbols_of(size)}


class Conflict(Exception):
    """A node does not work at other sizes, given the readings so far."""

    def __init__(
        self, node: Node | None, why: str, culprits: Iterable[ChoicePoint] = (), *, is_tie: bool = False
    ) -> None:
        super().__init__(why)
        self.node, self.why, self.culprits = node, why, set(culprits)
        self.is_tie = is_tie
        """Whether it would work if two of the freed dims changed together."""


class ChoiceStack:
    """The choices in force, in the order in which they were made."""

    def __init__(self, forced: Mapping[str, int], fallbacks: Mapping[str, int] | None = None) -> None:
        """`forced` fixes readings by name. If `fallbacks` is given, no other implausible one is tried."""
        self.made: dict[str, ChoicePoint] = {}
        self._forced, self._fallbacks = forced, fallbacks
        self._latest: dict[Hashable, int] = {}

    def push(self, choice: ChoicePoint) -> ChoicePoint:
        """Make a choice. When a node is read again, its earlier choices stand."""
        if choice.name in self.made:
            return self.made[choice.name]
        readings, usual = choice.readings, self._latest.get(choice.pattern)
        order = sorted(range(len(readings)), key=lambda at: (not readings[at].is_plausible, at != usual))
        order = [at for at in order if not readings[at].needs_evidence]
        if self._fallbacks is not None:
            order = [
                at for at in order if readings[at].is_plausible or self._fallbacks.get(choice.name) == at
            ]
        forced = self._forced.get(choice.name)
        choice.untried = [forced] if forced is not None and forced < len(readings) else order or [0]
        self.made[choice.name] = choice
        self._latest[choice.pattern] = choice.untried[0]
        return choice

    def backjump(self, culprits: set[ChoicePoint]) -> int | None:
        """Give the latest culprit its next reading, and return its position. None if none has one left."""
        while self.made:
            _, choice = self.made.popitem()
            if choice not in culprits:
                continue
            choice.culprits |= culprits - {choice}
            del choice.untried[0]
            if choice.untried:
                self.made[choice.name] = choice
                self._latest[choice.pattern] = choice.untried[0]
                return choice.position
            culprits = choice.culprits
        return None
