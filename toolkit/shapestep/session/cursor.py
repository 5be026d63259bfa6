"""A place in a timeline, and the moves from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from shapestep.session.steps import PassStep, Phase, Step
from shapestep.session.timelines import Timeline


@dataclass(frozen=True, eq=False)
class Cursor:
    """`path` is a position in the timeline, then one among the children of each step entered."""

    phase: Phase
    timeline: Timeline
    path: tuple[int, ...]
    stack: tuple[Step, ...]

    @classmethod
    def at(cls, phase: Phase, timeline: Timeline, path: Sequence[int]) -> Cursor:
        """The cursor at a path, or as close to it as there are steps."""
        position = timeline.reach(path[0])
        cursor = cls(phase, timeline, (position,), (timeline.step(position),))
        for index in path[1:] if position == path[0] else ():
            if not cursor.step.children:
                break
            cursor = cursor.inside(index)
        return cursor

    @property
    def step(self) -> Step:
        return self.stack[-1]

    @property
    def length(self) -> int:
        """The number of steps at the cursor's own level."""
        return len(self.stack[-2].children) if len(self.stack) > 1 else len(self.timeline)

    def inside(self, index: int = 0) -> Cursor:
        children = self.step.children
        index = max(0, min(index, len(children) - 1))
        return replace(self, path=(*self.path, index), stack=(*self.stack, children[index]))

    def outside(self) -> Cursor:
        return replace(self, path=self.path[:-1], stack=self.stack[:-1]) if len(self.path) > 1 else self

    def moved_to(self, position: int) -> Cursor:
        """Another step at the same level."""
        if len(self.path) > 1:
            return self.outside().inside(position)
        return Cursor.at(self.phase, self.timeline, [position])

    def neighbour(self, direction: int) -> Cursor | None:
        """The next or previous step, leaving a subgraph at its ends; None at the ends of the phase."""
        moved = self.moved_to(self.path[-1] + direction)
        if moved.path != self.path:
            return moved
        return self.outside() if len(self.path) > 1 else None

    def past_group(self) -> Cursor | None:
        """The end of this pass, or the start of the next iteration or branch; else just the next step."""
        cursor = self.neighbour(1)
        while cursor and len(cursor.path) == len(self.path) and self._is_in_group(cursor.step):
            following = cursor.neighbour(1)
            if following is None:
                break
            cursor = following
        return cursor

    def _is_in_group(self, step: Step) -> bool:
        if self.phase == "passes":
            return not isinstance(step, PassStep)
        return len(self.path) > 1 and step.scope == self.step.scope

    def onwards(self, direction: int, enters: Callable[[Step], bool]) -> Iterator[Cursor]:
        """Every step from here to one end of the phase. An entered step comes after those inside it."""
        cursor = self
        if direction < 0 and enters(cursor.step) and cursor.step.children:
            cursor = cursor.inside(len(cursor.step.children))
            yield cursor
        while (following := cursor.neighbour(direction)) is not None:
            is_leaving = len(following.path) < len(cursor.path)
            cursor = following
            while direction > 0 and not is_leaving and enters(cursor.step) and cursor.step.children:
                cursor = cursor.inside()
            if direction > 0 or not is_leaving:
                yield cursor
            while direction < 0 and not is_leaving and enters(cursor.step) and cursor.step.children:
                cursor = cursor.inside(len(cursor.step.children))
                yield cursor
