"""The toolbar: moving along the timeline, and the breakpoints at which that stops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from shapestep.ir import Node
from shapestep.session import Breakpoint, BreakpointKind, PassStep, Phase, RewriteStep, SessionView
from shapestep.text import printable
from shapestep_widgets.view_state import Json, ViewState

MOST_TICKS = 200


def describe(view_state: ViewState) -> Json:
    session = view_state.now
    step = session.step
    level = session.stack[-2] if len(session.path) > 1 else session.timeline(session.phase)
    return {
        "phase": session.phase,
        "position": session.position,
        "last": session.length - 1,
        "ticks": view_state.memo("ticks", level, lambda: _ticks(session)[:MOST_TICKS]),
        "within": [
            {"node": outer.node.op if outer.node else "", "scope": printable(inner.scope)}
            for outer, inner in zip(session.stack, session.stack[1:])
        ],
        "can_leave": len(session.path) > 1 or isinstance(step, RewriteStep),
        "has_inside": bool(step.node and step.node.subgraphs) and session.phase != "passes",
    }


def _ticks(session: SessionView) -> list[Json]:
    """Marks on the scrubber: where an iteration or a pass ends, and where something fails."""
    if len(session.path) > 1:
        steps = session.stack[-2].children
        return [{"at": at} for at in range(1, len(steps)) if steps[at].scope != steps[at - 1].scope]
    timeline = session.timeline(session.phase)
    if session.phase == "passes":
        return [{"at": at} for at in range(len(timeline)) if isinstance(timeline.step(at), PassStep)]
    failing = {error.node for error in session.inference.errors}
    nodes = enumerate(session.module.graph.nodes, 1) if failing else ()
    return [{"at": at, "bad": True} for at, node in nodes if node in failing]


def describe_breakpoints(view_state: ViewState) -> Json:
    graph = view_state.now.module.graph
    return {
        "set": [{"kind": point.kind, "target": point.target} for point in view_state.now.breakpoints],
        "ops": view_state.memo("ops", graph, lambda: sorted({node.op for node in graph.all_nodes()})),
    }


def move(
    view_state: ViewState, how: Literal["forward", "back", "into", "out", "over", "resume", "reverse"]
) -> None:
    session = view_state.session
    moves: dict[str, Callable[[], object]] = {
        "forward": session.forward,
        "back": session.back,
        "into": session.into,
        "out": session.out,
        "over": session.over,
        "resume": session.resume,
        "reverse": lambda: session.resume(backwards=True),
    }
    moves[how]()


def go(view_state: ViewState, position: int = 0, phase: Phase | None = None) -> None:
    view_state.session.go(phase, position)


def enter(view_state: ViewState, phase: Phase) -> None:
    """Back to where the user last was in a phase."""
    view_state.session.go(phase, view_state.places.get(phase, 0))


def go_up(view_state: ViewState, depth: int) -> None:
    """Out to the step whose subgraph is at this depth."""
    view_state.session.go(view_state.session.phase, view_state.session.path[: depth + 1])


def go_to_node(view_state: ViewState, node: int, phase: Phase | None = None) -> None:
    view_state.session.go_to(view_state.node(node), phase)
    view_state.selected = view_state.side = None
    view_state.canvas.set_focus(view_state.now.step.node)
    view_state.reveals += 1


def toggle_breakpoint(view_state: ViewState, kind: BreakpointKind, target: str | None = None) -> None:
    point, points = Breakpoint(kind, target), view_state.session.breakpoints
    if kind == "op" and point not in points:
        view_state.session.break_on(kind, target)  # It was typed, and may be misspelt.
    else:
        view_state.session.set_breakpoints(
            [p for p in points if p != point] if point in points else [*points, point]
        )


# Keys can be pressed faster than the page is updated, so these two leave it to us which node is meant.


def break_here(view_state: ViewState) -> None:
    if isinstance(view_state.subject, Node):
        toggle_breakpoint(view_state, "node", view_state.subject.known_as)


def go_here(view_state: ViewState) -> None:
    if isinstance(view_state.selected, Node) and view_state.selected in view_state.now.step.graph.nodes:
        go_to_node(view_state, view_state.selected.id)


COMMANDS = (move, go, enter, go_up, go_to_node, toggle_breakpoint, break_here, go_here)
