"""What the debugger knows beyond its session: the selection, the canvas and the results."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from shapestep.errors import UsageError
from shapestep.infer import Inputs
from shapestep.ir import Module, Node, Value
from shapestep.progress import Progress, unwatched
from shapestep.rewriting import Pass
from shapestep.session import Phase, Session, SessionView
from shapestep_widgets.blocks import Json as Json
from shapestep_widgets.canvas import Canvas
from shapestep_widgets.results import Aspect, ResultKey, Results
from shapestep_widgets.scene import DiffSide, GraphVersion, Scene

T = TypeVar("T")

_stamps = itertools.count(1)


@dataclass(frozen=True)
class Answer:
    """The reply to a question such as "why is this dim 6?". The inspector shows it until the next change."""

    title: str
    rows: Sequence[Json] = ()
    """Each has `text`, and may have `formula`, `detail`, `offer`, and a `node` or a `rewrite` to go to."""
    summary: str = ""
    is_bad: bool = False
    lit: Sequence[Value] = ()
    """The values to light up in the graph."""
    again: Callable[[SessionView], Answer] | None = None
    """Asks the same at other sizes. An answer without it is dropped when they change."""


ANSWER = ResultKey[Answer]("the answer in the inspector", ("sizes", "data", "passes", "other", "step"))


class ViewState:
    """Commands act on `session`. Panels draw from `now`, a snapshot of it that no other thread can move."""

    def __init__(self, session: Session, progress: Progress = unwatched) -> None:
        self.session, self.now = session, session.snapshot()
        self.progress = progress
        self.canvas = Canvas(self.now)
        self.results = Results(self._aspects)
        self.selected: Node | Value | None = None
        """What the inspector shows in place of the step's own node, until the next move."""
        self.side: DiffSide | None = None
        """The side of a diff on which the user chose it."""
        self.pinned: tuple[str, DiffSide | None] | None = None
        """The tensor on view, if it does not follow the selection."""
        self.sample_rate: int | None = None
        self.against: str | None = None
        """What the Report tab looks for, if the user has chosen."""
        self.is_private = False
        self.choices: Json = {}
        """What the user has chosen in a tool, as plain data, under keys of the tool's own."""
        self.pass_order: list[Pass] = []
        """Remembers where the passes that are switched off belong."""
        self.places: dict[Phase, tuple[int, ...]] = {session.phase: session.path}
        self.uploads: set[str] = set()
        """The names of the models and feeds that are in no file here."""
        self.parent: ViewState | None = None
        """The way back from a model that was made in the debugger."""
        self.origin = ""
        """How it came from its parent, in a sentence."""
        self.is_made = False
        """Whether it is a new model, which the user may want to save."""
        self.reveals = 0
        """Counts the requests to scroll the selection into view."""
        self._memos: dict[str, tuple[object, Any]] = {}

    def derived(self, inputs: Inputs, kind: str) -> ViewState:
        """The view state for a model made from this one, such as a "reduced" one, with a way back.

        It keeps the passes, the breakpoints, and the feeds of the inputs that are still there.
        """
        now, inputs = self.now, self.renamed(inputs, kind)
        session = Session(now.inference.at(inputs, self.progress))
        with suppress(UsageError):  # An input of the same name has another type.
            session.take_feeds(now.run_options.only_for(inputs.module))
        session.take_passes(now)
        session.set_breakpoints(now.breakpoints)
        child = ViewState(session, self.progress)
        child.parent, child.uploads = self, {*self.uploads, inputs.module.name}
        child.origin, child.is_made = f"{inputs.module.name} was made in the debugger.", True
        return child

    @staticmethod
    def renamed(inputs: Inputs, kind: str) -> Inputs:
        """A made model under a name of its own, and without the path of the file that it is not."""
        module = inputs.module
        stem = file_stem(module).removesuffix(f".{kind}")
        return replace(inputs, module=replace(module, name=f"{stem}.{kind}.{module.format}", path=None))

    @property
    def scene(self) -> Scene:
        return self.canvas.scene()

    @property
    def subject(self) -> Node | Value | None:
        return self.selected or self.now.step.node

    @property
    def version(self) -> GraphVersion:
        """The graph that the subject belongs to."""
        subject = self.subject
        if subject is self.now.step.node and not self.canvas.has_diff:  # The usual case needs no search.
            return self.scene.versions[0]
        versions = self.canvas.versions(self.side)
        return next((each for each in versions if subject and each.holds(subject)), versions[0])

    def node(self, node_id: int) -> Node:
        """The node that the browser means, as the picture has it if it is there."""
        graphs = (version.graph for version in self.canvas.versions(self.side))
        found = next((node for graph in graphs for node in graph.all_nodes() if node.id == node_id), None)
        if found is None:
            raise UsageError("That node is not in the graph at this step.")
        return found

    def reveal(self, item: Node | Value, near: Node | None = None) -> None:
        """Select something and bring it into view, going to its subgraph if it is in another.

        `near` is the node beside which a tensor is drawn, unless that is an input or an output.
        """
        node = item if isinstance(item, Node) else near
        if not self._is_drawn(node or item):
            self.canvas.mode = "graph" if self.canvas.other else self.canvas.mode
            self._go_near(node)
            if node and not self._is_drawn(node):  # Its branch does not run. The step is now its holder.
                return
        self.selected, self.side = item, None
        self.canvas.set_focus(node or self.canvas.focus, is_chosen=node is not None)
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
        before, answer = self.now, self.results.get(ANSWER)
        now = self.now = self.canvas.session = self.session.snapshot()
        self.results.drop_stale()
        is_rewritten = now.phase == "passes" or (now.phase == "run" and now.runs_optimized)
        is_remade = now.timeline(now.phase) is not before.timeline(before.phase)
        if _place(before) != _place(now) or (is_rewritten and is_remade):
            self.selected = self.side = None
            self.places[now.phase] = now.path
            self.canvas.follow_step()
        elif (
            answer
            and answer.again
            and not self.results.get(ANSWER)
            and now.inputs.patterns == before.inputs.patterns
        ):
            with suppress(UsageError):  # At other contents of an input, the axis may be unknown.
                self.results.keep(ANSWER, answer.again(now))

    def _aspects(self) -> Mapping[Aspect, object]:
        now = self.now
        return {
            "sizes": now.inference,
            "data": now.run_options,
            "passes": now.pass_options,
            "other": self.canvas.other,
            "step": _place(now),
        }

    def _is_drawn(self, item: Node | Value) -> bool:
        return any(version.holds(item) for version in self.scene.versions)

    def _go_near(self, node: Node | None) -> None:
        """To a step that draws the node, or the main graph. A branch that did not run is in Shapes."""
        session = self.session
        if node is None:
            session.go(*(("shapes", 0) if session.phase == "passes" else (session.phase, session.path[0])))
            return
        if session.phase == "run":
            with suppress(UsageError):
                session.go_to(node, "run")
        if not self._is_drawn(node):
            session.go_to(node, "shapes")


def file_stem(module: Module) -> str:
    """Only an upload has its suffix in its name. Any other dot, as in `net-v1.5`, is part of it."""
    return module.name.removesuffix(f".{module.format}")


def _place(session: SessionView) -> object:
    return session.phase, session.path, session.runs_optimized
