"""The graph panel: the picture, which changes seldom, and the marks on it, which change at every step."""

from __future__ import annotations

from collections.abc import Sequence

from shapestep.draw import render
from shapestep.execute import InputFile
from shapestep.infer import Inference, infer
from shapestep.ir import Node, Value
from shapestep.session import SessionView
from shapestep.text import printable
from shapestep_widgets.canvas import Display, Mode
from shapestep_widgets.panels import heat
from shapestep_widgets.panels.loading import read_module
from shapestep_widgets.scene import DiffSide, Scene
from shapestep_widgets.versions import OtherModel
from shapestep_widgets.view_state import ANSWER, Json, ViewState


def describe_picture(view_state: ViewState) -> Json:
    scene, canvas = view_state.scene, view_state.canvas
    return {
        "svgs": scene.pictures,
        "subject": view_state.stamp("picture", scene.graphs),
        "start": scene.start,
        "is_diff": scene.is_diff,
        "is_overview": not (scene.is_diff or canvas.focus or canvas.expanded),
        "title": scene.title,
    }


def describe_marks(view_state: ViewState) -> Json:
    session, canvas, scene = view_state.now, view_state.canvas, view_state.scene
    step, is_walking = session.step, session.phase != "passes" and not scene.is_diff
    failing = [step.node] if step.failure else []
    failing += [error.node for error in session.inference.errors] if is_walking else []
    lit = _lit_values(view_state)
    return {
        "current": None if scene.is_diff else scene.box_of(step.node),
        "selected": scene.box_of(view_state.selected),
        "failed": [box for node in failing if node and (box := scene.box_of(node))],
        "pending": [*scene.ahead_of(step.node)] if is_walking else [],
        "stops": view_state.memo("stops", (scene, session.breakpoints), lambda: _stops(session, scene)),
        **view_state.memo(
            "lit", (scene, lit, step.node if lit else None), lambda: _lit(scene, lit, step.node)
        ),
        "heat": heat.describe(view_state),
        "colourings": heat.choices(view_state),
        "scopes": _scopes(view_state),
        "step": view_state.stamp("step", (session.phase, session.path)),
        "reveals": view_state.reveals,
        "follows": canvas.follows,
        "folds_arithmetic": canvas.folds_arithmetic,
        "display": canvas.display,
        "mode": canvas.mode if canvas.has_diff else None,
        "baseline": canvas.baseline is not None if session.phase == "passes" and not canvas.other else None,
        "other": canvas.other and canvas.other.inference.module.name,
    }


def _stops(session: SessionView, scene: Scene) -> list[str]:
    points = [point for point in session.breakpoints if point.kind in ("node", "op")]
    boxes = scene.boxes.values() if points else ()
    return [box.id for box in boxes if any(point.names(node) for node in box.nodes for point in points)]


def _lit_values(view_state: ViewState) -> Sequence[Value]:
    """The chain of the last answer, or else that from a failing node back to its cause."""
    if (answer := view_state.results.get(ANSWER)) and answer.lit:
        return answer.lit
    # Inside a subgraph, the error is still that of the step which holds it.
    failing = [step.node for step in view_state.now.stack if step.failure]
    errors = view_state.now.inference.errors if view_state.now.step.failure else ()
    return next((error.cause for error in errors if error.node in failing), ())


def _lit(scene: Scene, lit: Sequence[Value], end: Node | None) -> Json:
    values = set(lit)
    homes = (
        scene.node_at(v) if any(v in g.producers for g in scene.graphs) else v
        for v in values
        if not v.constant
    )
    boxes = {box for home in homes if (box := scene.box_of(home))}
    edges = [edge for view in scene.views for edge in view.edges if not values.isdisjoint(edge.values)]
    targets = {*boxes, scene.box_of(end)}
    return {"lit": sorted(boxes), "lit_edges": [[e.source, e.target] for e in edges if e.target in targets]}


def _scopes(view_state: ViewState) -> list[Json] | None:
    """The name scopes around the subject; None in a diff."""
    node = view_state.subject
    if view_state.scene.is_diff:
        return None
    groups = view_state.canvas.around(node) if isinstance(node, Node) else []
    return [{"key": group.key, "title": printable(group.title)} for group in groups if group.is_scope]


def click(view_state: ViewState, box: str | None, side: DiffSide | None = None) -> None:
    """Select what a box shows, open or fold a group, or follow a stub to where its edge comes from."""
    scene = view_state.scene
    found = scene.boxes.get(box) if box else None
    if box is None:
        view_state.selected = view_state.side = None
        return
    if found is None or found.kind == "group":
        view_state.canvas.toggle(box)
        return
    if found.kind == "stub":
        source = scene.boxes[found.sources[0]]
        items: Sequence[Node | Value] = [
            n for n in source.nodes if found.values[0] in n.results
        ] or found.values
        view_state.reveals += 1
    else:
        items = found.nodes or found.values
    versions = scene.versions[::-1] if side == "before" else scene.versions
    held = ((item, version) for version in versions for item in items if version.holds(item))
    view_state.selected, version = next(held, (items[0], versions[0]))
    view_state.side = None if not scene.is_diff else "after" if version is scene.versions[0] else "before"


def back_to_step(view_state: ViewState) -> None:
    view_state.selected = view_state.side = None
    view_state.canvas.set_focus(view_state.now.step.node)
    view_state.reveals += 1


def show_scope(view_state: ViewState, key: str) -> None:
    """Show one scope around the subject, with the groups inside it folded."""
    canvas, node = view_state.canvas, view_state.subject
    keys = [group.key for group in canvas.around(node)] if isinstance(node, Node) else []
    if key in keys:
        depth = keys.index(key) + 1
        canvas.fold_all()
        canvas.expanded, canvas.collapsed = set(keys[:depth]), set(keys[depth : depth + 1])
        view_state.reveals += 1


def open_subgraph(view_state: ViewState, node: int) -> None:
    """Step to the first node of a subgraph, and show all of that subgraph, folded."""
    view_state.reveal(view_state.node(node))
    view_state.selected = None
    view_state.canvas.fold_all()


def set_following(view_state: ViewState, on: bool) -> None:
    view_state.canvas.follows = on
    if on:
        back_to_step(view_state)


def fold_arithmetic(view_state: ViewState, on: bool) -> None:
    view_state.canvas.folds_arithmetic = on


def fold_all(view_state: ViewState) -> None:
    view_state.canvas.fold_all()
    view_state.reveals += 1


def set_mode(view_state: ViewState, mode: Mode) -> None:
    view_state.canvas.mode = mode
    _keep_selection_in_view(view_state)


def set_display(view_state: ViewState, display: Display) -> None:
    view_state.canvas.display = display
    view_state.reveals += 1


def set_baseline(view_state: ViewState, here: bool) -> None:
    view_state.canvas.set_baseline(view_state.now.rewrites_done if here else None)
    _keep_selection_in_view(view_state)


def _keep_selection_in_view(view_state: ViewState) -> None:
    """After a change of picture, unfold what is selected, or drop it if the new picture lacks it."""
    item, scene = view_state.selected, view_state.scene
    if item is None or not any(version.holds(item) for version in scene.versions):
        view_state.selected = view_state.side = None
        view_state.canvas.follow_step()
        return
    view_state.side = view_state.side if scene.is_diff else None
    view_state.canvas.set_focus(item if isinstance(item, Node) else scene.node_at(item), is_chosen=True)


def diff_with(view_state: ViewState, source: str | InputFile | None) -> None:
    show_other(
        view_state, None if source is None else infer(read_module(source), progress=view_state.progress)
    )
    if isinstance(source, InputFile):
        view_state.uploads.add(source.name)


def show_other(view_state: ViewState, other: Inference | None) -> None:
    canvas = view_state.canvas
    canvas.other = OtherModel(other, view_state.now.inference) if other else None
    canvas.mode = "unified" if canvas.mode == "graph" else canvas.mode
    view_state.pinned = view_state.pinned and (view_state.pinned[0], None)
    back_to_step(view_state)


def svg(view_state: ViewState) -> list[str]:
    return [render(view) for view in view_state.scene.views]


COMMANDS = (
    click,
    back_to_step,
    show_scope,
    open_subgraph,
    set_following,
    fold_arithmetic,
    fold_all,
    set_mode,
    set_display,
    set_baseline,
    diff_with,
    svg,
)
