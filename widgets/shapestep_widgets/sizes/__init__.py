"""The Sizes plot: the chart as SVG, and where its points are for sizes.js to point at."""

from collections.abc import Mapping
from itertools import islice
from typing import Any
from uuid import uuid4

from shapestep.dims import Dim, symbols_of
from shapestep.draw.plot import Chart, Plot
from shapestep.errors import ShapestepError
from shapestep.execute.curves import COSTS, curve_of
from shapestep.infer import Inference
from shapestep.session import SessionView
from shapestep.text import short_name, shorten

_MOST_DIMS = 300
_USUAL_ROOM = [680, 160]


def describe_sizes(session: SessionView, request: Mapping[str, Any]) -> dict[str, Any]:
    """The request has `what`, `axis`, `against` and `between`, as for `Model.plot`, and `room` in pixels.

    Parts that no longer fit the model are dropped, because a request outlives a renaming or a new file.
    """
    inference = session.inference
    symbols, choices = inference.symbolic.inputs.free_symbols, _choices(inference.symbolic)
    wanted = (request.get("what"), request.get("axis"))
    what, axis = wanted if wanted in choices else next(iter(choices))
    symbols = tuple(inference.inputs.screen_names.get(name, name) for name in symbols)
    against = request.get("against") if request.get("against") in symbols else None
    between = request.get("between") if against else None
    room = request.get("room") or _USUAL_ROOM
    shown = {
        "choices": [{"what": key[0], "axis": key[1], "label": label} for key, label in choices.items()],
        "symbols": list(symbols),
        "request": {"what": what, "axis": axis, "against": against, "between": between, "room": room},
    }
    try:
        curve = curve_of(inference, str(what), axis, against, between and (int(between[0]), int(between[1])))
    except ShapestepError as error:
        return {**shown, "problem": str(error)}
    return {**shown, "plot": _described(Plot(curve, inference), *map(int, room))}


def _choices(free: Inference) -> dict[tuple[str, int | None], str]:
    """Each formula that some dim has, under the first tensor that has it, the outputs first; then costs."""
    graph, inputs = free.module.graph, set(free.inputs.free_symbols)
    dims: dict[Dim, tuple[str, int]] = {}
    for value in (*graph.outputs, *graph.producers):
        for axis, dim in enumerate(free.shape(value) or ()):
            if dim not in dims and set() < symbols_of(dim) <= inputs:
                dims[dim] = (free.module.alias_of(value), axis)
    telling_first = sorted(dims, key=lambda dim: str(dim) in inputs)
    labels: list[tuple[tuple[str, int | None], str]] = [
        ((name, axis), f"{short_name(name, 36)}[{axis}] = {shorten(free.abbreviations.show(dim), 48)}")
        for dim in islice(telling_first, _MOST_DIMS)
        for name, axis in [dims[dim]]
    ]
    costs: dict[tuple[str, int | None], str] = {(what, None): title for what, title in COSTS.items()}
    return {**dict(labels[:1]), **costs, **dict(labels[1:])}


def _described(plot: Plot, width: int, height: int) -> dict[str, Any]:
    curve, chart = plot.curve, Chart(plot, left=62, top=16, right=width - 24, bottom=height - 20)
    current = plot.inference.inputs.sizes.get(curve.symbol)
    marker = chart.marker(current) if current is not None and current in curve.points else ""
    return {
        "title": plot.title,
        "symbol": plot.symbol,
        "current": current,
        "held": plot.held,
        "formula": shorten(plot.formula, 400),
        "legend": f"{plot.legend} {curve.quantity.note}".strip(),
        "svg": chart.markup(f"ss-hatch-{uuid4().hex}") + marker,
        "top": chart.top,
        "bottom": chart.bottom,
        "points": [
            {"size": size, "x": chart.x(size), "y": None, "text": "cannot run"}
            if value is None
            else {"size": size, "x": chart.x(size), "y": chart.y(value), "text": plot.value_text(value)}
            for size, value in curve.points.items()
        ],
    }
