"""Colouring the boxes by the time, FLOPs or bytes of their nodes."""

from __future__ import annotations

from collections.abc import Sequence

from shapestep.dims import substitute, total
from shapestep.execute import NodeCost, Runner, bytes_of, bytes_text, flops_of
from shapestep.infer.failures import sizes_text
from shapestep.session import SessionView
from shapestep_widgets.canvas import Metric
from shapestep_widgets.panels.phases import started_stepper
from shapestep_widgets.scene import Scene
from shapestep_widgets.view_state import Json, ViewState


def describe(view_state: ViewState) -> Json | None:
    session, metric, scene = view_state.now, view_state.canvas.heat, view_state.scene
    if metric is None:
        return None
    if scene.graphs != (session.module.graph,):
        return {"metric": metric, "boxes": {}, "note": "only in the main graph, as loaded"}
    stepper = started_stepper(session)
    costs = stepper.costs if stepper else []
    key = (metric, session.inference, session.run_options)
    predicted, note = view_state.memo("predicted", key, lambda: _predicted(session, metric))
    return view_state.memo(
        "heat", (key, scene, len(costs)), lambda: _shades(scene, metric, predicted, costs, note)
    )


def _predicted(session: SessionView, metric: Metric) -> tuple[dict[int, float], str]:
    """What formulas say of each node at the sizes of the run, and a note on those sizes."""
    if metric == "time":
        return {}, ""
    setting = Runner(session.inference).setting(session.run_options.feeds, session.run_options.seed)
    trace, amounts = setting.inference.trace, dict[int, float]()
    for step in trace.steps:
        formula = flops_of(trace, step) if metric == "flops" else total(map(bytes_of, step.outputs))
        if isinstance(amount := substitute(formula, setting.sizes), int):
            amounts[step.node.id] = amount
    sizes = {**session.inputs.sizes, **setting.sizes}
    return amounts, f" at {sizes_text(sizes)}" if sizes else ""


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
