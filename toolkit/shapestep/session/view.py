"""A session's state, and the read-only view of it that front ends draw from."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from shapestep.errors import RunError, ShapeError, unknown_name
from shapestep.execute import Stepper
from shapestep.infer import Inference, Inputs
from shapestep.ir import Module, Node, Value
from shapestep.ops import Datum
from shapestep.passes import PassChoice, choose_passes
from shapestep.progress import Progress
from shapestep.rewriting import Rewrite, RewriteKey, RewriteLog, RuleOutcome, ask_passes
from shapestep.session.breakpoints import Breakpoint
from shapestep.session.cursor import Cursor
from shapestep.session.run_steps import ExecutionStep
from shapestep.session.runs import RunOptions
from shapestep.session.steps import PassStep, Phase, RewriteStep, Step
from shapestep.session.timelines import PassesTimeline, RunTimeline, Timeline
from shapestep.session.work import PassOptions, Work

Self = TypeVar("Self", bound="SessionView")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def locked(
    method: Callable[Concatenate[Self, Arguments], Result],
) -> Callable[Concatenate[Self, Arguments], Result]:
    """One thread at a time, since a widget works in a thread beside the notebook's cells."""

    @functools.wraps(method)
    def alone(self: Self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with self._lock:
            return method(self, *args, **kwargs)

    return alone


@dataclass(frozen=True, eq=False)
class SessionState:
    work: Work
    cursor: Cursor
    breakpoints: tuple[Breakpoint, ...] = (Breakpoint("error"),)
    stopped_by: Breakpoint | None = None
    detour: tuple[Cursor, Cursor] | None = None
    """Where an invalid size took the user, and from where, so that a valid one takes them back."""


class SessionView:
    """All that can be read of a session. Only work done on demand, such as running a node, takes the lock."""

    def __init__(self, state: SessionState, lock: threading.RLock, progress: Progress) -> None:
        self._state, self._lock = state, lock
        self.progress = progress
        """Told how long work is getting on, and able to cancel it."""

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
    def runs_optimized(self) -> bool:
        return self._work.runs_optimized

    @property
    def notices(self) -> list[str]:
        """What the user should know about feeds that do not fit the sizes."""
        return [text for _, text in self.run_options.notices(self.inputs)]

    @locked
    def skips(self) -> frozenset[int | RewriteKey]:
        """What to give `set_passes` to skip the same rewrites under other passes."""
        return self._work.lasting_skips(self._report)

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
    def breakpoints(self) -> tuple[Breakpoint, ...]:
        return self._state.breakpoints

    @property
    def stopped_by(self) -> Breakpoint | None:
        """The breakpoint at which the last move stopped, if it did."""
        return self._state.stopped_by

    @property
    def rewrites_done(self) -> int:
        """How many rewrites lie behind the cursor; none outside the passes."""
        step = self.step
        if isinstance(step, RewriteStep | PassStep):
            return step.index + 1 if isinstance(step, RewriteStep) else step.sweep.stop
        return len(self.log.rewrites) if self.phase == "passes" and self.position else 0

    def timeline(self, phase: Phase) -> Timeline:
        if self.has_worked_on(phase):
            return self._work.timelines[phase]
        with self._lock:
            return self._work.timeline(phase, self._report)

    def has_worked_on(self, phase: Phase) -> bool:
        """Whether asking about a phase costs nothing any more."""
        return phase in self._work.timelines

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
        step, inference = self.step, self.stepper.setting.inference
        if isinstance(step, ExecutionStep):
            local = step.graph.values.get(name) if isinstance(name, str) else name
            return step.datum(local or inference.value(name))
        return self.stepper.datum(inference.value(name))

    @locked
    def tensor_in(self, inference: Inference, value: Value) -> Datum:
        """The contents of a tensor of any model, such as a rewritten one, on this session's inputs."""
        return self._work.run_of(inference, self._report).datum(value)

    @locked
    def inference_after(self, count: int | None = None) -> Inference:
        """The model after this many rewrites; by default after all."""
        timeline = self._passes
        return timeline.inference_after(len(timeline.log.rewrites) if count is None else count, self._report)

    @locked
    def run_all(self) -> None:
        """Run every node, without moving the cursor."""
        self.stepper.run_through(len(self.stepper.plan.ops) - 1)

    @property
    def stepper(self) -> Stepper:
        timeline = self.timeline("run")
        if not isinstance(timeline, RunTimeline):
            raise RunError(timeline.step(0).reason)
        return timeline.stepper

    @property
    def log(self) -> RewriteLog:
        return self._passes.log

    @property
    def _passes(self) -> PassesTimeline:
        timeline = self.timeline("passes")
        if not isinstance(timeline, PassesTimeline):
            raise ShapeError(timeline.step(0).reason)
        return timeline

    def story_of(self, node: str | Node) -> list[tuple[str, Rewrite]]:
        """The rewrites that "made", "changed" or "removed" a node."""
        return list(self.log.story_of(self.node(node)))

    @locked
    def why_not(self, node: str | Node, passes: PassChoice = None) -> list[RuleOutcome]:
        """What each rule makes of a node, in the graph as it is at this step."""
        inference = self.inference_after(self.rewrites_done) if self.rewrites_done else self.inference
        wanted = self.node(node)
        current = next((each for each in inference.module.graph.all_nodes() if each.id == wanted.id), wanted)
        chosen = self.pass_options.passes if passes is None else choose_passes(passes)
        return list(ask_passes(inference, current, chosen))

    def __repr__(self) -> str:
        return f"{self.phase} {self.position}/{self.length - 1}  {self.step!r}"

    @property
    def _work(self) -> Work:
        return self._state.work

    @property
    def _cursor(self) -> Cursor:
        return self._state.cursor

    def _report(self, task: str, done: int, total: int) -> None:
        self.progress(task, done, total)
