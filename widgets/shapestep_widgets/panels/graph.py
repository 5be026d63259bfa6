"""The graph panel: the picture, which changes seldom, and the marks on it, which change at every step."""

from __future__ import annotations

from shapestep.draw import render
from shapestep.execute import InputFile
from shapestep.infer import Inference, infer
from shapestep.ir import Node
from shapestep.session import SessionView
from shapestep.text import printable, shorten
from shapestep_widgets.canvas import Metric, Mode, OtherModel
from shapestep_widgets.panels import heat
from shapestep_widgets.panels.loading import read_module
from shapestep_widgets.scene import Scene
from shapestep_widgets.view_state import Json, ViewState

MOST_MATCHES = 40


def describe_picture(view_state: ViewState) -> Json:
    scene = view_state.scene
    return {
        "svgs": scene.pictures,
        "subject": view_state.stamp("picture", scene.graphs),
        "start": scene.start,
        "is_diff": scene.is_diff,
        "title": scene.title,
    }


def describe_marks(view_state: ViewState) -> Json:
    session, canvas, scene = view_state.now, view_state.canvas, view_state.scene
    step, is_walking = session.step, session.phase != "passes" and not scene.is_diff
    failing = [step.node] if step.failure else []
    failing += [error.node for error in session.inference.errors] if is_walking else []
    return {
        "current": None if scene.is_diff else scene.box_of(step.node),
        "selected": view_state.selected and scene.box_of(view_state.selected),
        "failed": [box for node in failing if node and (box := scene.box_of(node))],
        "pending": [*scene.ahead_of(step.node)] if is_walking else [],
        "stops": view_state.memo("stops", (scene, session.breakpoints), lambda: _stops(session, scene)),
        **view_state.memo("lit", (scene, view_state.answer), lambda: _lit(view_state)),
        "heat": heat.describe(view_state),
        "step": view_state.stamp("step", (session.phase, session.path)),
        "reveals": view_state.reveals,
        "follows": canvas.follows,
        "folds_arithmetic": canvas.folds_arithmetic,
        "mode": canvas.mode if canvas.has_diff else None,
        "baseline": canvas.baseline is not None if session.phase == "passes" and not canvas.other else None,
        "other": canvas.other and canvas.other.inference.module.name,
    }


def _stops(session: SessionView, scene: Scene) -> list[str]:
    points = [point for point in session.breakpoints if point.kind in ("node", "op")]
    boxes = scene.boxes.values() if points else ()
    return [box.id for box in boxes if any(point.names(node) for node in box.nodes for point in points)]


def _lit(view_state: ViewState) -> Json:
    scene, values = view_state.scene, set(view_state.answer.lit if view_state.answer else ())
    producers = view_state.now.module.graph.producers
    boxes = {box for value in values if (box := scene.box_of(producers.get(value, value)))}
    edges = [edge for view in scene.views for edge in view.edges if not values.isdisjoint(edge.values)]
    return {"lit": sorted(boxes), "lit_edges": [[e.source, e.target] for e in edges if e.target in boxes]}


def click(view_state: ViewState, box: str | None) -> None:
    """Select what a box shows, open or fold a group, or follow a stub to where its edge comes from."""
    found = view_state.scene.boxes.get(box) if box else None
    if box is None:
        view_state.selected = None
    elif found is None or found.kind == "group":
        view_state.canvas.toggle(box)
    elif found.kind == "stub":
        source = view_state.scene.boxes[found.sources[0]]
        makers = (node for node in source.nodes if found.values[0] in node.results)
        view_state.selected = next(makers, found.values[0])
        view_state.reveals += 1
    else:
        view_state.selected = found.nodes[0] if found.nodes else found.values[0]


def reveal(view_state: ViewState, node: int) -> None:
    view_state.reveal(view_state.node(node))


def search(view_state: ViewState, text: str) -> Json:
    """The nodes whose op, name or results hold every word of the text, exact names and ops first."""
    words, graphs = text.lower().split(), (*view_state.scene.graphs, view_state.now.module.graph)

    def index() -> list[tuple[Node, str]]:
        nodes = {node.id: node for graph in graphs for node in graph.all_nodes()}.values()
        return [(n, " ".join([n.op, n.name, *(value.name for value in n.results)]).lower()) for n in nodes]

    found = [
        node for node, names in view_state.memo("index", graphs, index) if all(w in names for w in words)
    ]
    found.sort(key=lambda node: text.strip().lower() not in (node.op.lower(), node.known_as.lower()))
    return {
        "total": len(found),
        "matches": [
            {"node": node.id, "op": printable(node.op), "name": shorten(node.known_as, 120)}
            for node in found[:MOST_MATCHES]
        ],
    }


def set_following(view_state: ViewState, on: bool) -> None:
    view_state.canvas.follows = on
    view_state.canvas.follow_step()
    view_state.reveals += on


def fold_arithmetic(view_state: ViewState, on: bool) -> None:
    view_state.canvas.folds_arithmetic = on


def fold_all(view_state: ViewState) -> None:
    view_state.canvas.fold_all()


def set_mode(view_state: ViewState, mode: Mode) -> None:
    view_state.canvas.mode = mode


def set_baseline(view_state: ViewState, here: bool) -> None:
    view_state.canvas.set_baseline(here=here)


def colour_by(view_state: ViewState, metric: Metric | None) -> None:
    if metric == "time":
        view_state.now.run_all()
    view_state.canvas.heat = metric


def diff_with(view_state: ViewState, source: str | InputFile | None) -> None:
    show_other(
        view_state, None if source is None else infer(read_module(source), progress=view_state.progress)
    )


def show_other(view_state: ViewState, other: Inference | None) -> None:
    canvas = view_state.canvas
    canvas.other = OtherModel(other, view_state.now.inference) if other else None
    canvas.mode = "unified" if canvas.mode == "graph" else canvas.mode
    view_state.selected = None


def svg(view_state: ViewState) -> list[str]:
    return [render(view) for view in view_state.scene.views]


COMMANDS = (
    click,
    reveal,
    search,
    set_following,
    fold_arithmetic,
    fold_all,
    set_mode,
    set_baseline,
    colour_by,
    diff_with,
    svg,
)
