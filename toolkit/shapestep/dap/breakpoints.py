"""Line, function and exception breakpoints, translated to the session's breakpoints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from shapestep.dap.listing_files import LineIndex
from shapestep.dap.sources import Sources
from shapestep.errors import UsageError, unknown_name
from shapestep.ir import Node
from shapestep.passes import PASSES
from shapestep.session import Breakpoint, BreakpointKind, Session, Step

FILTERS: dict[BreakpointKind, tuple[str, str]] = {
    "error": ("Shape errors", "A node that cannot work at these sizes, or a pass or a kernel that fails."),
    "nan": ("NaN", "A node whose result holds one, in the run."),
    "inf": ("Inf", "A node whose result holds an infinity, in the run."),
    "lost": ("Lost shapes", "A shape that stops being a formula of the input sizes."),
    "changed": ("Changed shapes", "A result whose shape is not that of the node's first input."),
}


@dataclass(frozen=True)
class AtNode(Breakpoint):
    """Stops at one node, in any listing. It goes by id, since names can repeat."""

    node_id: int = -1

    def names(self, node: Node) -> bool:
        return node.id == self.node_id


@dataclass(frozen=True)
class WhenAsked(Breakpoint):
    """Stops at any step, once the user has asked for a pause."""

    is_asked: Callable[[], bool] = field(default=bool)

    def stops_at(self, step: Step) -> bool:
        return self.is_asked()


def on_line(sources: Sources, index: LineIndex, line: int) -> tuple[int, Breakpoint]:
    """The breakpoint for the first node at or after a line, and the line of that node."""
    for at, key in index.nodes:
        if at >= line and key.occurrence is None:
            return at, Breakpoint("node", key.name)
        if at >= line:
            return at, AtNode("node", key.name, sources.node_id(key))
    raise UsageError("There is no node on or after this line.")


def by_name(session: Session, name: str) -> Breakpoint:
    """A pass, an op, or a node by its own name or its result's."""
    nodes = [*session.module.graph.all_nodes(), *session.step.graph.nodes]
    passes = [*PASSES, *(each.name for each in session.pass_options.passes)]
    ops = sorted({node.op for node in nodes})
    if name in passes or name in ops:
        return Breakpoint("pass" if name in passes else "op", name)
    try:
        node = session.node(name)
    except UsageError:
        raise unknown_name("op, pass or node", name, [*ops, *passes, *(n.name for n in nodes)]) from None
    return AtNode("node", node.name, node.id)


def on_events(filters: Iterable[str]) -> Sequence[Breakpoint]:
    points = {str(kind): Breakpoint(kind) for kind in FILTERS}
    try:
        return [points[name] for name in filters]
    except KeyError as error:
        raise unknown_name("exception filter", error.args[0], points) from None
