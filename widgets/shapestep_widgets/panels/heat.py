"""Colouring the boxes by the time, FLOPs or bytes of their nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from shapestep.dims import substitute, total
from shapestep.execute import NodeCost, Runner, Stepper, bytes_of, bytes_text, flops_of
from shapestep.infer.failures import sizes_text
from shapestep.infer.naming import renamed
from shapestep.session import SessionView
from shapestep_widgets.extension import Shading, all_tools
from shapestep_widgets.panels.phases import started_stepper
from shapestep_widgets.scene import Scene
from shapestep_widgets.view_state import Json, ViewState

Metric: TypeAlias = Literal["time", "flops", "bytes"]
_METRICS: Mapping[Metric, str] = {"time": "time", "flops": "FLOPs", "bytes": "bytes"}


def choices(view_state: ViewState) -> dict[str, str]:
    labels = [("", "op"), *_METRICS.items(), *((name, s.label) for name, s in _shadings(view_state).items())]
    return {name: f"Colour by {label}" for name, label in labels}


def _shadings(view_state: ViewState) -> dict[str, Shading]:
    offered = ((name, tool.shading and tool.shading(view_state)) for name, tool in all_tools().items())
    return {name: shading for name, shading in offered if shading}


def describe(view_state: ViewState) -> Json | None:
    session, name, scene = view_state.now, view_state.canvas.heat, view_state.scene
    metric = next((each for each in _METRICS if each == name), None)
    if metric is None:
        shading = _shadings(view_state).get(name) if name else None
        return (
            {"metric": name, "boxes": _strongest(scene, shading), "note": shading.note} if shading else None
        )
    if scene.is_diff or len(session.path) > 1 or (session.phase == "passes" and session.position):
        return {"metric": metric, "boxes": {}, "note": "only in the main graph, under Shapes and Run"}
    stepper = started_stepper(session)
    stepper = stepper if stepper and stepper.plan.graph is scene.graphs[0] else None
    costs = stepper.costs if stepper else []
    key = (metric, session.inference, session.run_options, scene.graphs[0])
    predicted, note = view_state.memo("predicted", key, lambda: _predicted(session, stepper, metric))
    return view_state.memo(
        "heat", (key, scene, len(costs)), lambda: _shades(scene, metric, predicted, costs, note)
    )


def _strongest(scene: Scene, shading: Shading) -> Json:
    shades = {
        box.id: [shading.nodes[n.id] for n in box.nodes if n.id in shading.nodes]
        for box in scene.boxes.values()
    }
    return {box: max(found) for box, found in shades.items() if found}


def _predicted(session: SessionView, stepper: Stepper | None, metric: Metric) -> tuple[dict[int, float], str]:
    """What formulas say of each node at the sizes of the run, and a note on those sizes."""
    if metric == "time":
        return {}, ""
    options = session.run_options
    setting = stepper.setting if stepper else Runner(session.inference).setting(options.feeds, options.seed)
    trace, amounts = setting.inference.trace, dict[int, float]()
    for step in trace.steps:
        formula = flops_of(trace, step) if metric == "flops" else total(map(bytes_of, step.outputs))
        if isinstance(amount := substitute(formula, setting.sizes), int):
            amounts[step.node.id] = amount
    sizes = {**session.inputs.sizes, **setting.sizes}
    return amounts, f" at {renamed(sizes_text(sizes), session.inputs.screen_names)}" if sizes else ""


def _shades(
    scene: Scene, metric: Metric, predicted: dict[int, float], costs: Sequence[NodeCost], note: str
) -> Json:
    measured = {c.node.id: {"time": c.seconds, "flops": c.flops, "bytes": c.bytes}[metric] for c in costs}
    amounts = predicted | measured
    sums = {box.id: sum(amounts.get(node.id, 0) for node in box.nodes) for box in scene.boxes.values()}
    most, unknown = max(sums.values(), default=0), len(scene.graphs[0].nodes) - len(amounts)
    lacking = f"; {unknown:,} nodes count once they have run" if unknown else ""
    return {
        "metric": metric,
        "boxes": {
            box: [amount / most, amount_text(amount, metric)] for box, amount in sums.items() if amount
        },
        "note": f"{amount_text(sum(amounts.values()), metric)} in all{note}{lacking}",
    }


def amount_text(amount: float, metric: Metric) -> str:
    if metric == "time":
        return f"{amount:.2f} s" if amount >= 1 else f"{amount * 1000:.2f} ms"
    if metric == "bytes":
        return bytes_text(amount)
    power = min((len(f"{amount:.0f}") - 1) // 3, 5)
    return f"{amount / 1000**power:.{int(power > 0)}f} {['', 'k', 'M', 'G', 'T', 'P'][power]}FLOPs"


def colour_by(view_state: ViewState, metric: str | None) -> None:
    if metric == "time":
        view_state.now.run_all()
    view_state.canvas.heat = metric


COMMANDS = (colour_by,)
