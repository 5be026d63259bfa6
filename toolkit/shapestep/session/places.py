"""Finding the cursor's place again in a timeline that was made anew."""

from collections.abc import Hashable, Sequence

from shapestep.session.cursor import Cursor
from shapestep.session.steps import PassStep, RewriteStep, Step
from shapestep.session.timelines import Timeline


def same_place(cursor: Cursor, timeline: Timeline) -> Sequence[int]:
    """The path of the same node or rewrite. If that has gone, of the next one that is still there."""
    old, position = cursor.timeline, cursor.path[0]
    if not position or (cursor.phase != "passes" and timeline.step(0).graph is cursor.stack[0].graph):
        return cursor.path
    positions = {_identity(step): at for at, step in reversed([*enumerate(timeline)])}
    if (same := positions.get(_identity(cursor.stack[0]))) is not None:
        return [same, *cursor.path[1:]]
    later = (positions.get(_identity(old.step(at))) for at in range(position + 1, len(old)))
    return [next((at for at in later if at is not None), len(timeline) - 1)]


def _identity(step: Step) -> Hashable:
    if isinstance(step, RewriteStep):
        return step.rewrite.key or step.title
    if isinstance(step, PassStep):
        return step.pass_name, step.sweep.round
    # A rewrite may replace a node, but it keeps the name of the result.
    return next((value.name for value in step.node.results), step.title) if step.node else step.title
