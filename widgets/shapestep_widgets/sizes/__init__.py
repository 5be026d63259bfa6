"""The Sizes plot: what sizes.js draws."""

from collections.abc import Mapping
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from shapestep.dims import Dim, symbols_of
from shapestep.draw.plot import Plot
from shapestep.errors import ShapestepError
from shapestep.execute.curves import COSTS, curve_of
from shapestep.infer import Inference
from shapestep.session import Session
from shapestep.text import short_name, shorten

_MOST_DIMS = 300

_answered: WeakKeyDictionary[Inference, tuple[dict[str, Any], dict[str, Any]]] = WeakKeyDictionary()
"""The last request and its answer, which no step changes."""


def describe_sizes(session: Session, request: Mapping[str, Any]) -> dict[str, Any]:
    """The request may hold `what`, `axis`, `against` and `between`, as for `Model.plot`.

    Parts that no longer fit the model are dropped, because a request outlives a renaming or a new file.
    """
    inference = session.inference
    if inference not in _answered or _answered[inference][0] != request:
        _answered[inference] = dict(request), _answer(inference, request)
    return _answered[inference][1]


def _answer(inference: Inference, request: Mapping[str, Any]) -> dict[str, Any]:
    symbols, choices = inference.symbolic.inputs.free_symbols, _choices(inference.symbolic)
    wanted = (request.get("what"), request.get("axis"))
    what, axis = wanted if wanted in choices else next(iter(choices))
    against = request.get("against") if request.get("against") in symbols else None
    between = request.get("between") if against else None
    shown = {
        "choices": [{"what": key[0], "axis": key[1], "label": label} for key, label in choices.items()],
        "symbols": list(symbols),
        "request": {"what": what, "axis": axis, "against": against, "between": between},
    }
    try:
        curve = curve_of(inference, str(what), axis, against, between and (int(between[0]), int(between[1])))
    except ShapestepError as error:
        return {**shown, "problem": str(error)}
    return {**shown, "plot": _described(Plot(curve, inference))}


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


def _described(plot: Plot) -> dict[str, Any]:
    curve = plot.curve
    return {
        "title": plot.title,
        "symbol": curve.symbol,
        "current": plot.inference.inputs.sizes.get(curve.symbol),
        "held": plot.held,
        "formula": shorten(plot.formula, 400),
        "legend": f"{plot.legend} {curve.quantity.note}".strip(),
        "xTicks": [*map(list, plot.x_ticks.items())],
        "yTicks": [[float(value), label] for value, label in plot.y_ticks.items()],
        "points": [
            [size, None, "cannot run"] if value is None else [size, float(value), plot.value_text(value)]
            for size, value in curve.points.items()
        ],
    }
