"""Which scene the graph panel shows, given the step and the user's choices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from shapestep.draw import Describe, Side, describer, diff_view, graph_view, pair_describer, view_key
from shapestep.infer import Inference
from shapestep.ir import Node, Value
from shapestep.ir.diff import Diff, diff_graphs
from shapestep.ir.matching import match_graphs
from shapestep.ops import Fact
from shapestep.rewriting import RewriteLog
from shapestep.session import ExecutionStep, InferStep, PassStep, RewriteStep, SessionView, Step
from shapestep_widgets.scene import Scene

Mode: TypeAlias = Literal["unified", "split", "graph"]
Metric: TypeAlias = Literal["time", "flops", "bytes"]


@dataclass(frozen=True)
class Baseline:
    """A point among the rewrites, against which every other is shown."""

    log: RewriteLog
    count: int


@dataclass(frozen=True, eq=False)
class OtherModel:
    """A second model, against which the first is shown."""

    inference: Inference
    first: Inference

    @cached_property
    def diff(self) -> Diff:
        return match_graphs(self.first.module.graph, self.inference.module.graph)

    def fact(self, value: Value, otherwise: Inference) -> Fact:
        graph = self.inference.module.graph
        return (self.inference if value in graph.producers or value in graph.inputs else otherwise).fact(
            value
        )


class Canvas:
    def __init__(self, session: SessionView) -> None:
        self.session = session
        self.follows = True
        self.folds_arithmetic = False
        self.mode: Mode = "unified"
        self.heat: Metric | None = None
        self.other: OtherModel | None = None
        self.focus: Node | None = session.step.node
        """The node that is kept unfolded."""
        self._baseline: Baseline | None = None
        self._expanded: set[str] = set()
        self._collapsed: set[str] = set()
        self._subject: object = None
        self._drawn: tuple[object, Scene] | None = None

    @property
    def baseline(self) -> Baseline | None:
        step, baseline = self.session.step, self._baseline
        is_current = self.session.phase == "passes" and not (step.failure and self.session.length == 1)
        return baseline if baseline and is_current and baseline.log is self.session.log else None

    def set_baseline(self, *, here: bool) -> None:
        self._baseline = Baseline(self.session.log, self.session.rewrites_done) if here else None

    @property
    def has_diff(self) -> bool:
        return bool(self.other or self.baseline) or isinstance(self.session.step, RewriteStep | PassStep)

    def follow_step(self) -> None:
        if self.follows:
            self.focus = self.session.step.node

    def toggle(self, group: str) -> None:
        """Open a folded group, or fold an open one."""
        scene = self.scene()
        if group in scene.boxes:
            self._collapsed.discard(group)
            self._expanded.add(group)
            return
        self._expanded.discard(group)
        self._collapsed.add(group)
        if group not in self.scene().boxes:  # The focus holds it open.
            self.focus = None

    def fold_all(self) -> None:
        self._expanded, self._collapsed, self.focus = set(), set(), None

    def scene(self) -> Scene:
        session = self.session
        step = session.step
        if self.mode == "graph" or not self.has_diff:
            return self._graph_scene(step)
        if other := self.other:
            inference = session.inference
            return self._diff_scene(
                other,
                lambda: other.diff,
                pair_describer(inference, other.inference),
                lambda value: other.fact(value, inference),
                f"{session.module.name} → {other.inference.module.name}",
            )
        log = session.log
        describe = describer(log.fact, session.inference.abbreviations)
        if baseline := self.baseline:
            first, last = sorted((baseline.count, self.session.rewrites_done))
            return self._diff_scene(
                (log, first, last),
                lambda: diff_graphs(log.graph_after(first), log.graph_after(last)),
                describe,
                log.fact,
                f"Rewrites {first + 1} to {last}" if last > first else "This is the baseline. Step on.",
            )
        assert isinstance(step, RewriteStep | PassStep)
        return self._diff_scene(step, lambda: diff_graphs(step.before, step.graph), describe, log.fact, "")

    def _graph_scene(self, step: Step) -> Scene:
        graph, inference = step.graph, self.session.inference
        self._look_at((graph, self.folds_arithmetic))
        focus, expanded, collapsed, folds = self.focus, self._expanded, self._collapsed, self.folds_arithmetic
        key = view_key(
            graph, focus=focus, expanded=expanded, collapsed=collapsed, fold_shape_arithmetic=folds
        )

        def draw() -> Scene:
            describe = describer(step.fact, inference.abbreviations)
            view = graph_view(
                graph,
                describe,
                focus=focus,
                expanded=expanded,
                collapsed=collapsed,
                fold_shape_arithmetic=folds,
            )
            return Scene((view,), (graph,), step.fact)

        return self._cached((graph, key, inference, self._source_of_facts(step)), draw)

    def _source_of_facts(self, step: Step) -> object:
        """Steps for which this is equal give the same shapes to the same graph."""
        if len(self.session.path) == 1:
            return None
        if isinstance(step, InferStep):
            return step.trace
        # Each iteration of a loop has its own shapes, and its first step already knows them all.
        return (self.session.stack[-2], step.scope) if isinstance(step, ExecutionStep) else step

    def _diff_scene(
        self,
        subject: object,
        make_diff: Callable[[], Diff],
        describe: Describe,
        fact: Callable[[Value], Fact],
        title: str,
    ) -> Scene:
        self._look_at(subject)
        sides: tuple[Side, ...] = ("before", "after") if self.mode == "split" else ("unified",)
        expanded, collapsed = frozenset(self._expanded), frozenset(self._collapsed)

        def draw() -> Scene:
            diff = make_diff()
            views = (diff_view(diff, describe, side=s, expanded=expanded, collapsed=collapsed) for s in sides)
            caption = f"{title}   {diff.summary}".strip()
            return Scene(
                tuple(replace(v, caption="") for v in views), (diff.after, diff.before), fact, caption
            )

        return self._cached((subject, sides, expanded, collapsed, self.session.inference), draw)

    def _look_at(self, subject: object) -> None:
        """The ids of groups mean something in one graph or diff only."""
        if subject != self._subject:
            self._subject, self._expanded, self._collapsed = subject, set(), set()

    def _cached(self, key: object, draw: Callable[[], Scene]) -> Scene:
        if self._drawn is None or self._drawn[0] != key:
            self._drawn = key, draw()
        return self._drawn[1]
