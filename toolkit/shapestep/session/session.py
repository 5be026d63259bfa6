"""The debugger itself. The widget, the CLI and the debug adapter are thin clients of this."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from numpy.typing import ArrayLike

from shapestep.errors import UsageError, unknown_name
from shapestep.execute import Feeds, FeedsLike, gather_feeds, supplied_values
from shapestep.infer import DimLike, Inference, Inputs, ShapeLike
from shapestep.ir import Node
from shapestep.passes import PASSES, PassChoice, choose_passes
from shapestep.progress import unwatched
from shapestep.rewriting import Rewrite, RewriteKey, Verification, verify
from shapestep.session.breakpoints import Breakpoint, BreakpointKind
from shapestep.session.cursor import Cursor
from shapestep.session.places import same_place
from shapestep.session.runs import RunOptions
from shapestep.session.steps import PHASES, Phase, RewriteStep, Step
from shapestep.session.view import SessionState, SessionView, locked
from shapestep.session.work import PassOptions, Work


class Session(SessionView):
    """One timeline through inference, the passes and a run, with a cursor on it.

    Every move returns the step that it lands on. If a call fails or is interrupted, nothing has changed.
    The session alone owns its state: each call takes its private lock and replaces the state whole.
    """

    def __init__(self, inference: Inference) -> None:
        work = Work(inference)
        cursor = Cursor.at("shapes", work.timeline("shapes", unwatched), [0])
        super().__init__(SessionState(work, cursor), threading.RLock(), unwatched)
        self._observers: list[Callable[[], None]] = []

    def snapshot(self) -> SessionView:
        """The session as it is now. Later moves and changes, from any thread, do not show in it."""
        return SessionView(self._state, self._lock, self._report)

    def observe(self, observer: Callable[[], None]) -> Callable[[], None]:
        """Call `observer` after every change, until the returned function is called."""
        self._observers.append(observer)
        return lambda: self._observers.remove(observer)

    # Moving

    @locked
    def go(self, phase: Phase | None = None, position: int | Sequence[int] = 0) -> Step:
        """Jump to a step of a phase, or of the current level if none is named. -1 is the last step."""
        path = [position] if isinstance(position, int) else list(position)
        if phase is None and len(path) == 1:
            return self._land(self._cursor.moved_to(path[0] + self.length * (path[0] < 0)))
        if phase not in (None, *PHASES):
            raise unknown_name("phase", str(phase), PHASES)
        return self._land(self._cursor_in(self._work, phase or self.phase, path))

    @locked
    def go_to(self, node: str | Node, phase: Phase | None = None) -> Step:
        """Jump to a node, or to the one that makes a tensor. Among the passes, to its first rewrite."""
        phase, node = phase or self.phase, self.node(node)
        if phase == "passes":
            first = next((rewrite for _, rewrite in self.story_of(node)), None)
            here = self.path[0] if self.phase == phase else 0
            return self.go(phase, here if first is None else self._position_of(first))
        start = self._cursor_in(self._work, phase, [0])
        if (graph := start.step.graph) is not self.module.graph:
            wanted = node
            if (copy := next((n for n in graph.all_nodes() if n.id == wanted.id), None)) is None:
                raise UsageError(f"The passes remove {node.label}. Run the loaded model to reach it.")
            node = copy
        holder = next((n for n in graph.nodes if n is node or node in _nodes_inside(n)), node)
        position = start.timeline.position_of(holder) or 0
        if holder is node:
            return self._land(start.moved_to(position))
        inner = start.moved_to(position - 1).onwards(1, lambda step: node in _nodes_inside(step.node))
        return self._land(next(c for c in inner if c.step.node in (node, holder) or c.step.failure))

    @locked
    def go_to_rewrite(self, rewrite: Rewrite) -> Step:
        return self.go("passes", self._position_of(rewrite))

    @locked
    def go_like(self, other: SessionView) -> Step:
        """Jump to the node or the rewrite at which a session on another export of the model stands."""
        return self.go(other.phase, same_place(other._cursor, self.timeline(other.phase)))

    @locked
    def forward(self) -> Step:
        """One step on, into the next phase at the end of this one."""
        return self._land(self._cursor.neighbour(1) or self._next_phase(1))

    @locked
    def back(self) -> Step:
        return self._land(self._cursor.neighbour(-1) or self._next_phase(-1))

    @locked
    def into(self) -> Step:
        """Enter this node's subgraphs; at a node without any, step forward."""
        return self._land(self._cursor.inside()) if self.step.children else self.forward()

    @locked
    def out(self) -> Step:
        """Leave a subgraph; among rewrites, finish the pass."""
        return self.over() if isinstance(self.step, RewriteStep) else self._land(self._cursor.outside())

    @locked
    def over(self) -> Step:
        """Over a whole pass, or over one iteration of a loop; elsewhere one step."""
        return self._land(self._cursor.past_group() or self._next_phase(1))

    @locked
    def resume(self, *, backwards: bool = False) -> Step:
        """Go on to the next breakpoint, or to the end of the phase."""
        direction = -1 if backwards else 1
        cursor = start = self._cursor if self._cursor.neighbour(direction) else self._next_phase(direction)
        named = [point for point in self.breakpoints if point.kind in ("node", "op")]

        def enters(step: Step) -> bool:
            return any(point.names(inner) for point in named for inner in _nodes_inside(step.node))

        crossed = [start] if start.phase != self.phase else []
        for cursor in chain(crossed, start.onwards(direction, enters)):
            if hit := next((point for point in self.breakpoints if self._hits(point, cursor)), None):
                return self._land(cursor, hit)
        return self._land(cursor)

    # Breakpoints

    @locked
    def break_on(self, kind: BreakpointKind, target: str | None = None) -> Breakpoint:
        """Stop at a named "node", "op" or "pass", or at any "error", "nan", "inf", "lost" or "changed"."""
        point = Breakpoint(kind, target)
        if kind == "node":
            point = Breakpoint(kind, self.node(target or "").known_as)
        elif target is not None:
            passes = {*PASSES, *(each.name for each in self.pass_options.passes)}
            known = passes if kind == "pass" else {node.op for node in self.module.graph.all_nodes()}
            if target not in known:
                raise unknown_name(kind, target, sorted(known))
        self.set_breakpoints([*self.breakpoints, point])
        return point

    @locked
    def set_breakpoints(self, breakpoints: Iterable[Breakpoint]) -> None:
        self._commit(replace(self._state, breakpoints=tuple(dict.fromkeys(breakpoints))))

    # Changing what is debugged

    @locked
    def override(
        self,
        shapes: Mapping[str, ShapeLike] | None = None,
        dims: Mapping[str, DimLike] | None = None,
        assume: Iterable[str] | str | None = None,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> Step:
        """As `Model.override`. The cursor keeps its place, unless the model now fails: then it goes there."""
        return self.set_inputs(self.inputs.override(shapes, dims, assume, values))

    @locked
    def set_inputs(self, inputs: Inputs) -> Step:
        """Look at other sizes. Feeds that do not fit them are set aside, and replaced tensors dropped."""
        return self._switch(self._work.with_inputs(inputs, self.run_options.fitted_to(inputs), self._report))

    @locked
    def feed(
        self, feeds: FeedsLike | Feeds = None, *, seed: int | None = None, sample_rate: int | None = None
    ) -> Step:
        """Run on these arrays or files, at their shapes. Without any, go back to generated inputs."""
        new = gather_feeds(replace(self.inputs, values={}), feeds, sample_rate)
        inputs = self.inputs.override(shapes=new.shapes) if new.shapes else self.inputs
        kept = Feeds() if feeds is None else self.run_options.all_feeds
        seed = self.run_options.seed if seed is None else seed
        options = RunOptions(kept.updated(new), seed, budget=self.run_options.budget).fitted_to(inputs)
        if inputs.shapes == self.inputs.shapes and inputs.values.keys() == self.inputs.values.keys():
            return self._switch(self._work.with_run_options(options))
        return self._switch(self._work.with_inputs(inputs, options, self._report))

    @locked
    def take_feeds(self, options: RunOptions) -> Step:
        """Run on what a session on another export of the model was fed. The sizes stay as they are."""
        return self._switch(self._work.with_run_options(options.moved_to(self.inputs)))

    @locked
    def take_passes(self, other: SessionView) -> Step:
        """Use the passes and the skips of a session on another version of the model."""
        options = other.pass_options
        skip = other.skips() if other.has_worked_on("passes") else options.skip
        return self.set_passes(options.passes, skip=skip, stop_after=options.stop_after)

    @locked
    def replace_tensors(self, tensors: Mapping[str, ArrayLike]) -> Step:
        """Run with these intermediate tensors in place of what their nodes compute; {} undoes it."""
        options = replace(self.run_options, supplied=supplied_values(self.inference, tensors))
        return self._switch(self._work.with_run_options(options))

    @locked
    def run_optimized(self, optimized: bool = True) -> Step:
        """Make the run execute the result of the passes, or the loaded model again, on the same inputs."""
        return self._switch(self._work.running(optimized=optimized))

    @locked
    def set_memory_budget(self, budget: int) -> Step:
        """The bytes of tensors kept for stepping back. Beyond them, tensors are recomputed."""
        return self._switch(self._work.with_run_options(replace(self.run_options, budget=budget)))

    @locked
    def set_passes(
        self,
        passes: PassChoice = None,
        *,
        skip: Iterable[int | RewriteKey] = (),
        stop_after: int | None = None,
    ) -> Step:
        """Choose and order the passes, as for `Model.optimize`. A skip then follows its rewrite."""
        options = PassOptions(tuple(choose_passes(passes)), frozenset(skip), stop_after)
        return self._switch(self._work.with_pass_options(options))

    @locked
    def verify(self, *, tolerance: float | None = None) -> Verification:
        """As `Optimization.verify`. If a rewrite changes a result, the cursor goes to it."""
        result = verify(self.log, seed=self.run_options.seed, tolerance=tolerance, progress=self._report)
        if result.fault is not None:
            self.go_to_rewrite(result.fault.rewrite)
        return result

    # Internals

    def _cursor_in(self, work: Work, phase: Phase, path: Sequence[int]) -> Cursor:
        timeline = work.timeline(phase, self._report)
        return Cursor.at(phase, timeline, [path[0] + len(timeline) * (path[0] < 0), *path[1:]])

    def _position_of(self, rewrite: Rewrite) -> int:
        steps = enumerate(self.timeline("passes"))
        return next(at for at, step in steps if isinstance(step, RewriteStep) and step.rewrite is rewrite)

    def _next_phase(self, direction: int) -> Cursor:
        index = PHASES.index(self.phase) + direction
        if not 0 <= index < len(PHASES):
            return self._cursor
        return self._cursor_in(self._work, PHASES[index], [0 if direction > 0 else -1])

    def _hits(self, point: Breakpoint, cursor: Cursor) -> bool:
        if point.kind == "pass":  # Only at the first rewrite of the pass's sweep.
            before = cursor.neighbour(-1)
            return point.stops_at(cursor.step) and not (before and point.stops_at(before.step))
        return point.stops_at(cursor.step)

    def _switch(self, work: Work) -> Step:
        """Move to new work, at the same place in it."""
        detour = self._state.detour
        place = detour[1] if detour and detour[0] is self._cursor else self._cursor
        failing = next(iter(work.inference.errors), None) if work.inference is not self.inference else None
        if failing is None:
            path = same_place(place, work.timeline(place.phase, self._report))
            cursor, detour = self._cursor_in(work, place.phase, path), None
        else:
            position = failing.node and work.timeline("shapes", self._report).position_of(failing.node)
            cursor = self._cursor_in(work, "shapes", [position if isinstance(position, int) else 0])
            detour = (cursor, place)
        return self._commit(replace(self._state, work=work, cursor=cursor, stopped_by=None, detour=detour))

    def _land(self, cursor: Cursor, stopped_by: Breakpoint | None = None) -> Step:
        return self._commit(replace(self._state, cursor=cursor, stopped_by=stopped_by))

    def _commit(self, state: SessionState) -> Step:
        """The only place where the state changes."""
        self._state = state
        for observer in list(self._observers):
            observer()
        return state.cursor.step


def _nodes_inside(node: Node | None) -> Iterator[Node]:
    for graph in node.subgraphs.values() if node else ():
        yield from graph.all_nodes()
