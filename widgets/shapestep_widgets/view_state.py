"""What the debugger knows beyond its session: the selection, the canvas and the last answer."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from shapestep import Model
from shapestep.compare.finding import Finding
from shapestep.errors import UsageError
from shapestep.ir import Node, Value
from shapestep.progress import Progress, unwatched
from shapestep.report.reduction import Reduction
from shapestep.rewriting import Pass
from shapestep.session import Phase, Session, SessionView
from shapestep_widgets.canvas import Canvas
from shapestep_widgets.scene import Scene

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")

_stamps = itertools.count(1)


@dataclass(frozen=True)
class Answer:
    """The reply to a question such as "why is this dim 6?". The inspector shows it until the next move."""

    title: str
    rows: Sequence[Json] = ()
    """Each has `text`, and may have `formula`, `detail`, and a `node` or a `rewrite` to go to."""
    summary: str = ""
    is_bad: bool = False
    lit: Sequence[Value] = ()
    """The values to light up in the graph."""
    again: Callable[[SessionView], Answer] | None = None
    """Asks the same at other sizes. An answer without it is dropped when they change."""


@dataclass(frozen=True)
class Diagnosis:
    """What the Report tab last found."""

    text: str
    is_bad: bool
    finding: Finding | None = None
    reduction: Reduction[Model] | None = None


class ViewState:
    """Commands act on `session`. Panels draw from `now`, a snapshot of it that no other thread can move."""

    def __init__(self, session: Session, progress: Progress, changed: Callable[[], None]) -> None:
        self.session, self.now = session, session.snapshot()
        self.progress = session.progress = progress
        self.canvas = Canvas(self.now)
        self.selected: Node | Value | None = None
        """What the inspector shows in place of the step's own node, until the next move."""
        self.pinned: Value | None = None
        """The tensor on view, if it does not follow the selection."""
        self.answer: Answer | None = None
        self.diagnosis: Diagnosis | None = None
        self.sample_rate: int | None = None
        self.pass_order: list[Pass] = []
        """Remembers where the passes that are switched off belong."""
        self.places: dict[Phase, tuple[int, ...]] = {session.phase: session.path}
        self.reveals = 0
        """Counts the requests to scroll the selection into view."""
        self._memos: dict[str, tuple[object, Any]] = {}
        self._stop_observing = session.observe(changed)

    def close(self) -> None:
        self._stop_observing()
        self.session.progress = unwatched

    @property
    def scene(self) -> Scene:
        return self.canvas.scene()

    @property
    def subject(self) -> Node | Value | None:
        return self.selected or self.now.step.node

    def node(self, node_id: int) -> Node:
        """The node that the browser means, as the picture has it if it is there."""
        graphs = (*self.scene.graphs, self.now.module.graph)
        found = next((node for graph in graphs for node in graph.all_nodes() if node.id == node_id), None)
        if found is None:
            raise UsageError("That node is not in the graph at this step.")
        return found

    def reveal(self, node: Node) -> None:
        """Select a node and bring it into view, going to its subgraph if it is in another."""
        if not any(node in graph.nodes for graph in self.scene.graphs):
            self.session.go_to(node, "run" if self.session.phase == "run" else "shapes")
        self.selected = self.canvas.focus = node
        self.reveals += 1

    def memo(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """The last result under this name, if its key is still the same."""
        if name not in self._memos or self._memos[name][0] != key:
            self._memos[name] = key, compute()
        result: T = self._memos[name][1]
        return result

    def stamp(self, name: str, key: object) -> int:
        """A number that changes when the key does, which tells the browser to ask again."""
        return self.memo(f"{name} stamp", key, _stamps.__next__)

    def catch_up(self) -> None:
        """Take a new snapshot of the session, and drop what held only for the old one."""
        place, inference = (self.now.phase, self.now.path), self.now.inference
        session = self.now = self.canvas.session = self.session.snapshot()
        if place != (session.phase, session.path):
            self.selected = self.answer = None
            self.places[session.phase] = session.path
            self.canvas.follow_step()
        if inference is not session.inference and self.answer:
            again, self.answer = self.answer.again, None
            self.answer = (
                again(session) if again and session.inputs.patterns == inference.inputs.patterns else None
            )
