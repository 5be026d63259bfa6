"""The toolbar: moving along the timeline, and the breakpoints at which that stops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from shapestep.ir import Node
from shapestep.session import Breakpoint, BreakpointKind, PassStep, Phase, Session, as_code
from shapestep.text import printable
from shapestep_widgets.workbench import Json, Workbench

MOST_TICKS = 200


def describe(bench: Workbench) -> Json:
    session = bench.session
    step = session.step
    level = session.stack[-2] if len(session.path) > 1 else session.timeline(session.phase)
    return {
        "phase": session.phase,
        "position": session.position,
        "last": session.length - 1,
        "ticks": bench.memo("ticks", level, lambda: _ticks(session)[:MOST_TICKS]),
        "within": [
            {"node": outer.node.op if outer.node else "", "scope": printable(inner.scope)}
            for outer, inner in zip(session.stack, session.stack[1:])
        ],
        "has_inside": bool(step.node and step.node.subgraphs) and session.phase != "passes",
    }


def _ticks(session: Session) -> list[Json]:
    """Marks on the scrubber: where a turn or a pass ends, and where something fails."""
    if len(session.path) > 1:
        steps = session.stack[-2].children
        return [{"at": at} for at in range(1, len(steps)) if steps[at].scope != steps[at - 1].scope]
    timeline = session.timeline(session.phase)
    if session.phase == "passes":
        return [{"at": at} for at in range(len(timeline)) if isinstance(timeline.step(at), PassStep)]
    failing = {error.node for error in session.inference.errors}
    nodes = enumerate(session.module.graph.nodes, 1) if failing else ()
    return [{"at": at, "bad": True} for at, node in nodes if node in failing]


def describe_breakpoints(bench: Workbench) -> Json:
    graph = bench.session.module.graph
    return {
        "set": [{"kind": point.kind, "target": point.target} for point in bench.session.breakpoints],
        "ops": bench.memo("ops", graph, lambda: sorted({node.op for node in graph.all_nodes()})),
    }


def move(
    bench: Workbench, how: Literal["forward", "back", "into", "out", "over", "resume", "reverse"]
) -> None:
    session = bench.session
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


def go(bench: Workbench, position: int = 0, phase: Phase | None = None) -> None:
    bench.session.go(phase, position)


def enter(bench: Workbench, phase: Phase) -> None:
    """Back to where the user last was in a phase."""
    bench.session.go(phase, bench.places.get(phase, 0))


def go_up(bench: Workbench, depth: int) -> None:
    """Out to the step whose subgraph is at this depth."""
    bench.session.go(bench.session.phase, bench.session.path[: depth + 1])


def go_to_node(bench: Workbench, node: int, phase: Phase | None = None) -> None:
    bench.session.go_to(bench.node(node), phase)
    bench.selected = None
    bench.reveals += 1


def toggle_breakpoint(bench: Workbench, kind: BreakpointKind, target: str | None = None) -> None:
    point, points = Breakpoint(kind, target), bench.session.breakpoints
    bench.session.set_breakpoints([p for p in points if p != point] if point in points else [*points, point])


# Keys can be pressed faster than the page is updated, so these two leave it to us which node is meant.


def break_here(bench: Workbench) -> None:
    if isinstance(bench.subject, Node):
        toggle_breakpoint(bench, "node", bench.subject.known_as)


def go_here(bench: Workbench) -> None:
    if isinstance(bench.selected, Node) and bench.selected in bench.session.step.graph.nodes:
        go_to_node(bench, bench.selected.id)


def code(bench: Workbench) -> str:
    return as_code(bench.session)


COMMANDS = (move, go, enter, go_up, go_to_node, toggle_breakpoint, break_here, go_here, code)
