"""The debugger itself. The widget, the CLI and the debug adapter are thin clients of this."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from numpy.typing import ArrayLike

from shapestep.errors import RunError, ShapeError, unknown_name
from shapestep.execute import Feeds, FeedsLike, Stepper, gather_feeds, supplied_values
from shapestep.infer import DimLike, Inference, Inputs, ShapeLike, infer
from shapestep.ir import Module, Node, Value
from shapestep.ops import Datum
from shapestep.passes import PASSES, PassChoice, choose_passes
from shapestep.progress import Progress, unwatched
from shapestep.rewriting import Rewrite, RewriteLog, RuleOutcome, Verification, ask_passes, verify
from shapestep.session.breakpoints import Breakpoint, BreakpointKind
from shapestep.session.cursor import Cursor
from shapestep.session.locking import locked
from shapestep.session.run_steps import ExecutionStep
from shapestep.session.steps import PHASES, PassStep, Phase, RewriteStep, Step
from shapestep.session.timelines import PassesTimeline, RunTimeline, Timeline
from shapestep.session.work import PassOptions, RunOptions, Work


class Session:
    """One timeline through inference, the passes and a run, with a cursor on it.

    Every move returns the step that it lands on. If a call fails or is interrupted, nothing has changed.
    """

    def __init__(self, inference: Inference) -> None:
        self.progress: Progress = unwatched
        """Told how long work is getting on, and able to cancel it."""
        self.lock = threading.RLock()
        """Held during every move and change, since a widget works in a thread beside the notebook's cells."""
        self.breakpoints: tuple[Breakpoint, ...] = (Breakpoint("error"),)
        self.stopped_by: Breakpoint | None = None
        """The breakpoint at which the last move stopped, if it did."""
        self._observers: list[Callable[[], None]] = []
        self._work = Work(inference)
        self._cursor = self._cursor_in(self._work, "shapes", [0])
        self._detour: tuple[Cursor, Cursor] | None = None
        """Where an invalid size took the user, and from where, so that a valid one takes them back."""

    # Where we are

    @property
    def inference(self) -> Inference:
        return self._work.inference

    @property
    def inputs(self) -> Inputs:
        return self.inference.inputs

    @property
    def module(self) -> Module:
        return self.inference.module

    @property
    def pass_options(self) -> PassOptions:
        return self._work.pass_options

    @property
    def run_options(self) -> RunOptions:
        return self._work.run_options

    @property
    def phase(self) -> Phase:
        return self._cursor.phase

    @property
    def step(self) -> Step:
        return self._cursor.step

    @property
    def stack(self) -> tuple[Step, ...]:
        """The step in the main graph, then the one in each subgraph that has been entered."""
        return self._cursor.stack

    @property
    def path(self) -> tuple[int, ...]:
        """The position of each step of the stack."""
        return self._cursor.path

    @property
    def position(self) -> int:
        return self._cursor.path[-1]

    @property
    def length(self) -> int:
        """The number of steps at this level."""
        return self._cursor.length

    @property
    def rewrites_done(self) -> int:
        """How many rewrites lie behind the cursor; none outside the passes."""
        step = self.step
        if isinstance(step, RewriteStep | PassStep):
            return step.index + 1 if isinstance(step, RewriteStep) else step.sweep.stop
        return len(self.log.rewrites) if self.phase == "passes" and self.position else 0

    @locked
    def timeline(self, phase: Phase) -> Timeline:
        return self._work.timeline(phase, self._report)

    def has_worked_on(self, phase: Phase) -> bool:
        """Whether asking about a phase costs nothing any more."""
        return phase in self._work.timelines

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
        holder = next((n for n in self.module.graph.nodes if n is node or node in _nodes_inside(n)), node)
        position = start.timeline.position_of(holder) or 0
        if holder is node:
            return self._land(start.moved_to(position))
        inner = start.moved_to(position - 1).onwards(1, lambda step: node in _nodes_inside(step.node))
        return self._land(next(c for c in inner if c.step.node in (node, holder) or c.step.failure))

    def go_to_rewrite(self, rewrite: Rewrite) -> Step:
        return self.go("passes", self._position_of(rewrite))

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
        """Over a whole pass, or over one turn of a loop; elsewhere one step."""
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

    def break_on(self, kind: BreakpointKind, target: str | None = None) -> Breakpoint:
        """Stop at a named "node", "op" or "pass", or at any "error", "nan", "lost" or "changed" shape."""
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

    def set_breakpoints(self, breakpoints: Iterable[Breakpoint]) -> None:
        self.breakpoints = tuple(dict.fromkeys(breakpoints))
        self._notify()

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
        """Look at other sizes. Feeds and replaced tensors that no longer fit are let go."""
        options = replace(self.run_options, feeds=self._feeds_that_fit(inputs), supplied={})
        return self._switch(self._work.with_inputs(inputs, options, self._report))

    @locked
    def feed(
        self, feeds: FeedsLike = None, *, seed: int | None = None, sample_rate: int | None = None
    ) -> Step:
        """Run on these arrays or files, at their shapes. Without any, go back to generated inputs."""
        new = gather_feeds(replace(self.inputs, values={}), feeds, sample_rate)
        inputs = self.inputs.override(shapes=new.shapes) if new.shapes else self.inputs
        kept = Feeds() if feeds is None else self._feeds_that_fit(inputs)
        seed = self.run_options.seed if seed is None else seed
        options = RunOptions(kept.updated(new), seed, budget=self.run_options.budget)
        if inputs.shapes == self.inputs.shapes and inputs.values.keys() == self.inputs.values.keys():
            return self._switch(self._work.with_run_options(options))
        return self._switch(self._work.with_inputs(inputs, options, self._report))

    @locked
    def replace_tensors(self, tensors: Mapping[str, ArrayLike]) -> Step:
        """Run with these intermediate tensors in place of what their nodes compute; {} undoes it."""
        options = replace(self.run_options, supplied=supplied_values(self.inference, tensors))
        return self._switch(self._work.with_run_options(options))

    @locked
    def set_memory_budget(self, budget: int) -> Step:
        """The bytes of tensors kept for stepping back. Beyond them, tensors are recomputed."""
        return self._switch(self._work.with_run_options(replace(self.run_options, budget=budget)))

    @locked
    def set_passes(
        self,
        passes: PassChoice = None,
        *,
        skip: Iterable[int] = (),
        stop_after: int | None = None,
    ) -> Step:
        """Choose and order the passes, as for `Model.optimize`."""
        options = PassOptions(tuple(choose_passes(passes)), frozenset(skip), stop_after)
        return self._switch(self._work.with_pass_options(options))

    # Questions

    def node(self, name: str | Node) -> Node:
        """A node by its name or its result's, in the graph on view or else in the model as loaded."""
        if isinstance(name, Node):
            return name
        nodes = [*self.step.graph.nodes, *self.module.graph.all_nodes()]
        by_name = {value.name: node for node in reversed(nodes) for value in node.results}
        by_name.update({node.name: node for node in reversed(nodes)})
        if name not in by_name:
            raise unknown_name("node", name, dict.fromkeys(node.name for node in nodes))
        return by_name[name]

    @locked
    def tensor(self, name: str | Value) -> Datum:
        """The contents of any tensor in this session's run. It runs as far as that takes."""
        step = self.step
        if isinstance(step, ExecutionStep):
            local = step.graph.values.get(name) if isinstance(name, str) else name
            return step.datum(local or self.inference.value(name))
        return self.stepper.datum(self.inference.value(name))

    @property
    def stepper(self) -> Stepper:
        timeline = self.timeline("run")
        if not isinstance(timeline, RunTimeline):
            raise RunError(timeline.step(0).reason)
        return timeline.stepper

    @property
    def log(self) -> RewriteLog:
        timeline = self.timeline("passes")
        if not isinstance(timeline, PassesTimeline):
            raise ShapeError(timeline.step(0).reason)
        return timeline.log

    def story_of(self, node: str | Node) -> list[tuple[str, Rewrite]]:
        """The rewrites that "made", "changed" or "removed" a node."""
        return list(self.log.story_of(self.node(node)))

    @locked
    def verify(self, *, tolerance: float | None = None) -> Verification:
        """As `Optimization.verify`. If a rewrite changes a result, the cursor goes to it."""
        result = verify(self.log, seed=self.run_options.seed, tolerance=tolerance, progress=self._report)
        if result.fault is not None:
            self.go_to_rewrite(result.fault.rewrite)
        return result

    @locked
    def why_not(self, node: str | Node, passes: PassChoice = None) -> list[RuleOutcome]:
        """What each rule makes of a node, in the graph as it is at this step."""
        inference, wanted = self.inference, self.node(node)
        if self.rewrites_done:
            module = self.log.module_after(self.rewrites_done)
            inference = infer(module, self.inputs.settled(module), self._report)
        current = next((each for each in inference.module.graph.all_nodes() if each.id == wanted.id), wanted)
        chosen = self.pass_options.passes if passes is None else choose_passes(passes)
        return list(ask_passes(inference, current, chosen))

    def __repr__(self) -> str:
        return f"{self.phase} {self.position}/{self.length - 1}  {self.step!r}"

    # Internals

    def _report(self, task: str, done: int, total: int) -> None:
        self.progress(task, done, total)

    def _cursor_in(self, work: Work, phase: Phase, path: Sequence[int]) -> Cursor:
        timeline = work.timeline(phase, self._report)
        return Cursor.at(phase, timeline, [path[0] + len(timeline) * (path[0] < 0), *path[1:]])

    def _feeds_that_fit(self, inputs: Inputs) -> Feeds:
        feeds, before, after = self.run_options.feeds, self.inputs.shapes, inputs.shapes
        return feeds.only([value for value in feeds.data if after[value.name] == before[value.name]])

    def _position_of(self, rewrite: Rewrite) -> int:
        steps = enumerate(self.timeline("passes"))
        return next(at for at, step in steps if isinstance(step, RewriteStep) and step.rewrite is rewrite)

    def _next_phase(self, direction: int) -> Cursor:
        index = PHASES.index(self.phase) + direction
        if not 0 <= index < len(PHASES):
            return self._cursor
        return self._cursor_in(self._work, PHASES[index], [0 if direction > 0 else -1])

    def _hits(self, point: Breakpoint, cursor: Cursor) -> bool:
        if point.kind == "pass":  # Only at the first rewrite of the pass's turn.
            before = cursor.neighbour(-1)
            return point.stops_at(cursor.step) and not (before and point.stops_at(before.step))
        return point.stops_at(cursor.step)

    def _switch(self, work: Work) -> Step:
        """Move to new work, at the same place in it."""
        was_led_here = self._detour is not None and self._detour[0] is self._cursor
        place = self._detour[1] if self._detour and was_led_here else self._cursor
        failing = next(iter(work.inference.errors), None) if work.inference is not self.inference else None
        if failing is None:
            cursor, detour = self._cursor_in(work, place.phase, _same_place(place, work, self._report)), None
        else:
            position = failing.node and work.timeline("shapes", self._report).position_of(failing.node)
            cursor = self._cursor_in(work, "shapes", [position if isinstance(position, int) else 0])
            detour = (cursor, place)
        self._work, self._detour = work, detour
        return self._land(cursor)

    def _land(self, cursor: Cursor, stopped_by: Breakpoint | None = None) -> Step:
        self._cursor, self.stopped_by = cursor, stopped_by
        self._notify()
        return cursor.step

    def _notify(self) -> None:
        for observer in list(self._observers):
            observer()


def _same_place(place: Cursor, work: Work, progress: Progress) -> Sequence[int]:
    """Nodes keep their positions. Rewrites do not, so look for the same pass, best at the same node."""
    step = place.step
    if not isinstance(step, RewriteStep | PassStep):
        return place.path
    steps = enumerate(work.timeline("passes", progress))
    in_pass = [(at, s) for at, s in steps if isinstance(s, type(step)) and s.pass_name == step.pass_name]
    same_node = (at for at, other in in_pass if other.node and step.node and other.node.id == step.node.id)
    return [next(same_node, in_pass[0][0] if in_pass else place.path[0])]


def _nodes_inside(node: Node | None) -> Iterator[Node]:
    for graph in node.subgraphs.values() if node else ():
        yield from graph.all_nodes()
