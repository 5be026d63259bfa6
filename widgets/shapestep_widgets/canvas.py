"""Which scene the graph panel shows, given the step and the user's choices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from shapestep.draw import Enclosure, Side, Style, diff_view, enclosures, graph_view, view_key
from shapestep.ir import Node, Value
from shapestep.ir.diff import Diff, diff_graphs
from shapestep.rewriting import RewriteLog
from shapestep.session import PassStep, RewriteStep, SessionView
from shapestep_widgets.scene import DiffSide, GraphVersion, Scene
from shapestep_widgets.versions import (
    OtherModel,
    loaded_version,
    main_version,
    pair_versions,
    rewritten_version,
    shapes_key,
    step_version,
    version_before,
    version_describer,
)

Mode: TypeAlias = Literal["unified", "split", "graph"]
Display: TypeAlias = Literal["picture", "both", "text"]


@dataclass(frozen=True)
class Baseline:
    """A point among the rewrites, against which every other is shown."""

    log: RewriteLog
    count: int


class Canvas:
    def __init__(self, session: SessionView) -> None:
        self.session = session
        self.follows = True
        self.folds_arithmetic = False
        self.mode: Mode = "unified"
        self.display: Display = "picture"
        self.heat: str | None = None
        self.other: OtherModel | None = None
        self.focus: Node | None = session.step.node
        """The node that is kept unfolded. Without one, the picture is the whole model, folded."""
        self.is_focus_chosen = False
        """Whether the user asked for the focus. Only then does a diff unfold it."""
        self.expanded: set[str] = set()
        self.collapsed: set[str] = set()
        self._baseline: Baseline | None = None
        self._subject: object = None
        self._drawn: tuple[tuple[object, ...], Scene] | None = None

    @property
    def baseline(self) -> Baseline | None:
        step, baseline = self.session.step, self._baseline
        is_current = self.session.phase == "passes" and not (step.failure and self.session.length == 1)
        return baseline if baseline and is_current and baseline.log is self.session.log else None

    def set_baseline(self, count: int | None) -> None:
        self._baseline = None if count is None else Baseline(self.session.log, count)

    @property
    def has_diff(self) -> bool:
        return bool(self.other or self.baseline) or isinstance(self.session.step, RewriteStep | PassStep)

    @property
    def shows_diff(self) -> bool:
        return self.has_diff and self.mode != "graph"

    def versions(self, side: DiffSide | None = None) -> list[GraphVersion]:
        """Where to look for a node or a tensor: in the picture, on this side first, and then around it."""
        session, drawn = self.session, self.scene().versions
        is_first_model = self.other is not None and side is None
        ordered = drawn[::-1] if side == "before" or is_first_model else drawn
        return [*ordered, step_version(session), main_version(session), loaded_version(session.inference)]

    def follow_step(self) -> None:
        self.set_focus(self.session.step.node if self.follows else self.focus)

    def set_focus(self, node: Node | None, *, is_chosen: bool = False) -> None:
        self.focus, self.is_focus_chosen = node, is_chosen
        if node and self.collapsed and not self.shows_diff:
            self.collapsed -= {group.key for group in self.around(node)}
        elif is_chosen:
            self.collapsed = set()

    def around(self, node: Node) -> list[Enclosure]:
        graph = self.session.step.graph
        return enclosures(graph, node, fold_shape_arithmetic=self.folds_arithmetic, style=self._style)

    def toggle(self, group: str) -> None:
        """Open a folded group, or fold an open one."""
        if group in self.scene().boxes:
            self.collapsed.discard(group)
            self.expanded.add(group)
        else:
            self.expanded.discard(group)
            self.collapsed.add(group)

    def fold_all(self) -> None:
        self.expanded, self.collapsed = set(), set()
        self.set_focus(None)

    def scene(self) -> Scene:
        session, step = self.session, self.session.step
        if not self.shows_diff:
            return self._graph_scene()
        if other := self.other:
            title = f"{session.module.name} → {other.inference.module.name}"
            return self._diff_scene(other, lambda: pair_versions(session, other), title, other.diff)
        if baseline := self.baseline:
            log, (first, last) = baseline.log, sorted((baseline.count, session.rewrites_done))
            return self._diff_scene(
                (log, first, last),
                lambda: (rewritten_version(log, last), rewritten_version(log, first)),
                f"Rewrites {log.rewrites[first].number} to {log.rewrites[last - 1].number}"
                if last > first
                else "This is the baseline. Step on.",
            )
        assert isinstance(step, RewriteStep | PassStep)
        return self._diff_scene(
            (step.log, session.path), lambda: (step_version(session), version_before(step)), ""
        )

    @property
    def _style(self) -> Style:
        own, other = self.session.module, self.other.inference.module if self.other else None

        def alias_of(value: Value) -> str:
            is_others = other is not None and other.graph.values.get(value.name) is value
            return (other if other and is_others else own).alias_of(value)

        return Style(is_compact=True, alias_of=alias_of)

    def _graph_scene(self) -> Scene:
        session, graph = self.session, self.session.step.graph
        self._look_at((graph, self.folds_arithmetic))
        folding: dict[str, Any] = {
            "focus": self.focus,
            "expanded": self.expanded,
            "collapsed": self.collapsed,
            "fold_shape_arithmetic": self.folds_arithmetic,
            "style": self._style,
        }

        def draw() -> Scene:
            version = step_version(session)
            return Scene((graph_view(graph, version_describer(version), **folding),), (version,))

        return self._cached((graph, view_key(graph, **folding), session.inference, shapes_key(session)), draw)

    def _diff_scene(
        self,
        subject: object,
        make_versions: Callable[[], tuple[GraphVersion, GraphVersion]],
        title: str,
        known_diff: Diff | None = None,
    ) -> Scene:
        self._look_at(subject)
        sides: tuple[Side, ...] = ("before", "after") if self.mode == "split" else ("unified",)
        folding: dict[str, Any] = {
            "focus": self.focus if self.is_focus_chosen else None,
            "expanded": frozenset(self.expanded),
            "collapsed": frozenset(self.collapsed),
        }

        def draw() -> Scene:
            # Folding again keeps the graphs, by which the browser knows that it is the same picture.
            old = self._drawn[1] if self._drawn and self._drawn[0][0] == (subject, inference) else None
            after, before = old.versions if old else make_versions()
            diff = (old and old.diff) or known_diff or diff_graphs(before.graph, after.graph)
            describe = version_describer(after, before)
            views = (diff_view(diff, describe, side=side, style=self._style, **folding) for side in sides)
            caption = f"{title}   {diff.summary}".strip()
            return Scene(tuple(replace(view, caption="") for view in views), (after, before), caption, diff)

        inference = self.session.inference
        return self._cached(((subject, inference), sides, folding), draw)

    def _look_at(self, subject: object) -> None:
        """The ids of groups mean something in one graph or diff only."""
        if subject != self._subject:
            self._subject, self.expanded, self.collapsed = subject, set(), set()

    def _cached(self, key: tuple[object, ...], draw: Callable[[], Scene]) -> Scene:
        if self._drawn is None or self._drawn[0] != key:
            self._drawn = key, draw()
        return self._drawn[1]
