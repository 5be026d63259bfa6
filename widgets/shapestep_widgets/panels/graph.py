"""The graph panel: the picture, which changes seldom, and the marks on it, which change at every step."""

from __future__ import annotations

from shapestep.draw import render
from shapestep.execute import InputFile
from shapestep.infer import Inference, infer
from shapestep.ir import Node
from shapestep.session import Session
from shapestep.text import printable, shorten
from shapestep_widgets.canvas import Metric, Mode, OtherModel
from shapestep_widgets.panels import heat
from shapestep_widgets.panels.loading import read_module
from shapestep_widgets.scene import Scene
from shapestep_widgets.workbench import Json, Workbench

MOST_MATCHES = 40


def describe_picture(bench: Workbench) -> Json:
    scene = bench.scene
    return {
        "svgs": scene.pictures,
        "subject": bench.stamp("picture", scene.graphs),
        "start": scene.start,
        "is_diff": scene.is_diff,
        "title": scene.title,
    }


def describe_marks(bench: Workbench) -> Json:
    session, canvas, scene = bench.session, bench.canvas, bench.scene
    step, is_walking = session.step, session.phase != "passes" and not scene.is_diff
    failing = [step.node] if step.failure else []
    failing += [error.node for error in session.inference.errors] if is_walking else []
    return {
        "current": None if scene.is_diff else scene.box_of(step.node),
        "selected": bench.selected and scene.box_of(bench.selected),
        "failed": [box for node in failing if node and (box := scene.box_of(node))],
        "pending": [*scene.ahead_of(step.node)] if is_walking else [],
        "stops": bench.memo("stops", (scene, session.breakpoints), lambda: _stops(session, scene)),
        **bench.memo("lit", (scene, bench.answer), lambda: _lit(bench)),
        "heat": heat.describe(bench),
        "step": bench.stamp("step", (session.phase, session.path)),
        "reveals": bench.reveals,
        "follows": canvas.follows,
        "folds_arithmetic": canvas.folds_arithmetic,
        "mode": canvas.mode if canvas.has_diff else None,
        "baseline": canvas.baseline is not None if session.phase == "passes" and not canvas.other else None,
        "other": canvas.other and canvas.other.inference.module.name,
    }


def _stops(session: Session, scene: Scene) -> list[str]:
    points = [point for point in session.breakpoints if point.kind in ("node", "op")]
    boxes = scene.boxes.values() if points else ()
    return [box.id for box in boxes if any(point.names(node) for node in box.nodes for point in points)]


def _lit(bench: Workbench) -> Json:
    scene, values = bench.scene, set(bench.answer.lit if bench.answer else ())
    producers = bench.session.module.graph.producers
    boxes = {box for value in values if (box := scene.box_of(producers.get(value, value)))}
    edges = [edge for view in scene.views for edge in view.edges if not values.isdisjoint(edge.values)]
    return {"lit": sorted(boxes), "lit_edges": [[e.source, e.target] for e in edges if e.target in boxes]}


def click(bench: Workbench, box: str | None) -> None:
    """Select what a box shows, open or fold a group, or follow a stub to where its edge comes from."""
    found = bench.scene.boxes.get(box) if box else None
    if box is None:
        bench.selected = None
    elif found is None or found.kind == "group":
        bench.canvas.toggle(box)
    elif found.kind == "stub":
        source = bench.scene.boxes[found.sources[0]]
        makers = (node for node in source.nodes if found.values[0] in node.results)
        bench.selected = next(makers, found.values[0])
        bench.reveals += 1
    else:
        bench.selected = found.nodes[0] if found.nodes else found.values[0]


def reveal(bench: Workbench, node: int) -> None:
    bench.reveal(bench.node(node))


def search(bench: Workbench, text: str) -> Json:
    """The nodes whose op, name or results hold every word of the text, exact names and ops first."""
    words, graphs = text.lower().split(), (*bench.scene.graphs, bench.session.module.graph)

    def index() -> list[tuple[Node, str]]:
        nodes = {node.id: node for graph in graphs for node in graph.all_nodes()}.values()
        return [(n, " ".join([n.op, n.name, *(value.name for value in n.results)]).lower()) for n in nodes]

    found = [node for node, names in bench.memo("index", graphs, index) if all(w in names for w in words)]
    found.sort(key=lambda node: text.strip().lower() not in (node.op.lower(), node.known_as.lower()))
    return {
        "total": len(found),
        "matches": [
            {"node": node.id, "op": printable(node.op), "name": shorten(node.known_as, 120)}
            for node in found[:MOST_MATCHES]
        ],
    }


def set_following(bench: Workbench, on: bool) -> None:
    bench.canvas.follows = on
    bench.canvas.follow_step()
    bench.reveals += on


def fold_arithmetic(bench: Workbench, on: bool) -> None:
    bench.canvas.folds_arithmetic = on


def fold_all(bench: Workbench) -> None:
    bench.canvas.fold_all()


def set_mode(bench: Workbench, mode: Mode) -> None:
    bench.canvas.mode = mode


def set_baseline(bench: Workbench, here: bool) -> None:
    bench.canvas.set_baseline(here=here)


def colour_by(bench: Workbench, metric: Metric | None) -> None:
    if metric == "time":
        bench.session.stepper.run_through(len(bench.session.module.graph.nodes) - 1)
    bench.canvas.heat = metric


def diff_with(bench: Workbench, source: str | InputFile | None) -> None:
    show_other(bench, None if source is None else infer(read_module(source), progress=bench.progress))


def show_other(bench: Workbench, other: Inference | None) -> None:
    canvas = bench.canvas
    canvas.other = OtherModel(other, bench.session.inference) if other else None
    canvas.mode = "unified" if canvas.mode == "graph" else canvas.mode
    bench.selected = None


def svg(bench: Workbench) -> list[str]:
    return [render(view) for view in bench.scene.views]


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
