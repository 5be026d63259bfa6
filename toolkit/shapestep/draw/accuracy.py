"""Pictures of an accuracy analysis: error against depth, and a tensor beside its twin."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from shapestep.compare.accuracy.result import LayerAccuracy
from shapestep.compare.tolerance import mask_fills
from shapestep.markup import element
from shapestep_kernels.arrays import Array

_WIDTH = 430
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, _WIDTH - 10, 22, 100
_BEST_DB, _WORST_DB = 60, -10
_GREY, _BLUE, _ORANGE, _PURPLE = "#7d8590", "#1f86c7", "#d55e00", "#9b30c9"
_PANEL_WIDTH, _PANEL_HEIGHT = 134, 76
_MOST_COLUMNS, _MOST_ROWS, _SHADES = 49, 28, 8


def depth_plot(
    layers: Sequence[LayerAccuracy], culprits: Sequence[LayerAccuracy], chosen: str | None
) -> Markup:
    """The SQNR along the run as a line, and that of each layer alone as dots. Worse is higher."""
    ordered = sorted(layers, key=lambda layer: layer.depth)

    def x(layer: LayerAccuracy) -> float:
        return _LEFT + 6 + (_RIGHT - _LEFT - 12) * layer.depth / max(len(ordered) - 1, 1)

    def y(decibels: float) -> float:
        share = (min(max(decibels, _WORST_DB), _BEST_DB) - _WORST_DB) / (_BEST_DB - _WORST_DB)
        return _TOP + (_BOTTOM - _TOP) * share

    def dot(layer: LayerAccuracy, radius: float, **style: str) -> Markup:
        title = element("title", f"{layer.node or layer.tensor}: {layer.local_sqnr_db:z.1f} dB alone")
        place = {"cx": f"{x(layer):.1f}", "cy": f"{y(layer.local_sqnr_db):.1f}", "r": str(radius)}
        return element("circle", title, **place, **style)

    marks = [
        _text(_LEFT, 12, "— in the whole run", fill=_BLUE),
        _text(_LEFT + 130, 12, "● layer alone", fill=_GREY),
    ]
    marks += [_text(_LEFT + 225, 12, "● felt by the outputs", fill=_ORANGE)]
    for decibels in range(0, _BEST_DB + 1, 20):
        marks.append(element("path", class_="ss-plot-grid", d=f"M{_LEFT} {y(decibels):.1f}H{_RIGHT}"))
        marks.append(_text(_LEFT - 5, y(decibels) + 4, f"{decibels} dB", text_anchor="end"))
    marks += [_text(_LEFT, _BOTTOM + 15, "inputs"), _text(_RIGHT, _BOTTOM + 15, "outputs", text_anchor="end")]
    # Masks and tables are exact all along, and would pull the line down at each of them.
    points = " ".join(
        f"{x(each):.1f},{y(each.sqnr_db):.1f}" for each in ordered if each.sqnr_db < 2 * _BEST_DB
    )
    marks.append(element("polyline", points=points, fill="none", stroke=_BLUE, stroke_width="1.5"))
    marks += (dot(layer, 1.8, fill=_GREY) for layer in ordered if layer.local_sqnr_db < _BEST_DB)
    marks += (dot(layer, 3.5, fill=_ORANGE) for layer in culprits)
    marks += (dot(each, 6.5, fill="none", stroke="currentColor") for each in ordered if each.tensor == chosen)
    return _svg(marks, _BOTTOM + 20)


def twin_picture(exact: Array, actual: Array) -> tuple[Markup, str]:
    """Heat maps of a tensor, its twin and their difference, and words for the slice that they show."""
    if exact.shape != actual.shape or not exact.size:
        return (
            Markup(),
            f"The shapes are {list(exact.shape)} and {list(actual.shape)}: there is nothing to overlay.",
        )
    shape = [size for size in exact.shape if size > 1]
    planes = [x.reshape(-1, *[1, 1, *shape][-2:]).astype(float) for x in (exact, actual)]
    if (fills := mask_fills(planes[0])) is not None:
        planes = [np.where(fills, 0, plane) for plane in planes]
    with np.errstate(all="ignore"):
        errors = np.where(planes[0] == planes[1], 0, planes[1] - planes[0])
        worst = int(np.nan_to_num(np.square(errors), nan=np.inf).sum(axis=(1, 2)).argmax())
    first, second, error = planes[0][worst], planes[1][worst], errors[worst]
    panels = [
        ("reference", first, _peak(first)),
        ("twin", second, _peak(first)),
        ("difference", error, _peak(error)),
    ]
    marks: list[Markup] = []
    for place, (title, plane, peak) in enumerate(panels):
        left = place * (_PANEL_WIDTH + 14)
        marks += [_text(left, 12, f"{title}, ±{peak:.3g}"), *_heat_map(plane, peak, left)]
    index = ", ".join(map(str, np.unravel_index(worst, shape[:-2]))) if shape[2:] else ""
    words = (
        f"The slice [{index}, :, :] of {shape}, which differs most"
        if index
        else f"All of {list(exact.shape)}"
    )
    key = "Orange is above zero, blue below, and purple NaN or Inf." + " Masked places are blank." * (
        fills is not None
    )
    return _svg(marks, _PANEL_HEIGHT + 22), f"{words}. {key}"


def _peak(plane: Array) -> float:
    return float(np.abs(plane[np.isfinite(plane)]).max(initial=0))


def _heat_map(plane: Array, peak: float, left: int) -> list[Markup]:
    cells = _shrunk(_shrunk(plane, _MOST_ROWS).T, _MOST_COLUMNS).T
    height, width = _PANEL_HEIGHT / len(cells), _PANEL_WIDTH / cells.shape[1]
    # The root keeps ordinary values visible beside an outlier.
    strength = np.sqrt(np.minimum(np.abs(np.nan_to_num(cells)) / (peak or 1), 1))
    shades = np.where(np.isfinite(cells), np.sign(cells) * np.ceil(strength * _SHADES), _SHADES + 1)
    marks = []
    for shade in filter(None, np.unique(shades)):
        boxes = (
            f"M{left + column * width:.1f} {18 + row * height:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}z"
            for row, column in np.argwhere(shades == shade)
        )
        colour = _PURPLE if shade > _SHADES else _ORANGE if shade > 0 else _BLUE
        marks.append(
            element("path", d="".join(boxes), fill=colour, fill_opacity=f"{abs(shade) / _SHADES:.2f}")
        )
    frame = f"M{left} 18h{_PANEL_WIDTH}v{_PANEL_HEIGHT}h{-_PANEL_WIDTH}z"
    return [*marks, element("path", class_="ss-plot-grid", d=frame, fill="none")]


def _shrunk(plane: Array, most: int) -> Array:
    """At most this many rows, each keeping the element of its group that is furthest from zero."""
    group = math.ceil(len(plane) / most)
    grouped = np.pad(plane, [(0, -len(plane) % group), (0, 0)]).reshape(-1, group, plane.shape[1])
    return np.take_along_axis(grouped, np.abs(grouped).argmax(axis=1)[:, None], axis=1)[:, 0]


def _text(x: float, y: float, words: str, fill: str = "currentColor", **style: str) -> Markup:
    return element("text", words, x=f"{x:.1f}", y=f"{y:.1f}", style=f"fill:{fill};font-size:11px", **style)


def _svg(marks: Sequence[Markup], height: int) -> Markup:
    return element("svg", *marks, width=str(_WIDTH), viewBox=f"0 0 {_WIDTH} {height}")
