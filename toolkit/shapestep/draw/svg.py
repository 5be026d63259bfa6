"""A laid-out view as SVG.

The picture has no `id` and no `defs`, so that many can share a page. Scripts find a box or a frame by
`data-box`, and an edge by `data-source` and `data-target`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from importlib import resources

from shapestep.draw.labels import names_tooltip
from shapestep.draw.layout import DEADLINE, Point, Rect, lay_out
from shapestep.draw.metrics import PADDING, Spacing, heading, line_width, spacing_of
from shapestep.draw.view import Box, Cluster, Edge, View
from shapestep.text import escape

_MARGIN = 14
_RADIUS = 5


@functools.cache
def stylesheet() -> str:
    """The CSS for pictures. Every rule is scoped to them."""
    return resources.files("shapestep.draw").joinpath("draw.css").read_text(encoding="utf-8")


def render(
    view: View,
    *,
    deadline: float = DEADLINE,
    standalone: bool = True,
    current: str | None = None,
    failed: str | None = None,
) -> str:
    """SVG, laid out within `deadline` seconds, with the boxes `current` and `failed` marked.

    If not standalone, it needs `stylesheet()`.
    """
    layout, spacing = lay_out(view, deadline), spacing_of(view)
    marks = {
        box.id: " ss-current" * (box.id == current) + " ss-failed" * (box.id == failed) for box in view.boxes
    }
    corners = [
        (r.x + dx, r.y + dy) for r in layout.places.values() for dx, dy in ((0, 0), (r.width, r.height))
    ]
    xs, ys = zip((0, 0), *corners, *(point for route in layout.routes.values() for point in route))
    above = 26 if view.caption else 0
    left, top = math.floor(min(xs)) - _MARGIN, math.floor(min(ys)) - _MARGIN - above
    width = math.ceil(max(max(xs) - left, line_width(view.caption) + _MARGIN)) + _MARGIN
    height = math.ceil(max(ys) - top) + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="ss-picture tex2jax_ignore mathjax_ignore" role="img"'
        f' width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<style>{stylesheet()}</style>" if standalone else "",
        f'<rect class="ss-paper" width="{width}" height="{height}"/>',
        _text("ss-caption", _MARGIN, _MARGIN + 8, view.caption) if view.caption else "",
        f'<g transform="translate({-left} {-top})">',
        *(_frame(frame, layout.places[frame.id]) for frame in view.frames if frame.id in layout.places),
        *(_edge(edge, layout.routes[edge.source, edge.target]) for edge in view.edges),
        *("".join(_box(box, layout.places[box.id], spacing, marks[box.id])) for box in view.boxes),
        "</g></svg>",
    ]
    return "\n".join(filter(None, parts))


def _text(classes: str, x: float, y: float, text: str) -> str:
    return f'<text class="{classes}" x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'


def _rect(classes: str, place: Rect, *, grow: float = 0, shift: float = 0, radius: float = _RADIUS) -> str:
    width, height = place.width + 2 * grow, place.height + 2 * grow
    return (
        f'<rect class="{classes}" x="{shift - grow:g}" y="{shift - grow:g}"'
        f' width="{width:.0f}" height="{height:.0f}" rx="{radius + grow:g}"/>'
    )


def _opening(classes: str, box_id: str, place: Rect) -> str:
    # A page scrolls to what has the focus, which takes a report to its failure without a script.
    focus = ' tabindex="-1" autofocus=""' if "ss-failed" in classes else ""
    return (
        f'<g class="{classes}" data-box="{box_id}" transform="translate({place.x:.0f} {place.y:.0f})"{focus}>'
    )


def _frame(frame: Cluster, place: Rect) -> str:
    title = _text("ss-title", PADDING, 15, f"▾ {frame.title}")
    return f"{_opening('ss-frame', frame.id, place)}{_rect('ss-area', place)}{title}</g>"


def _box(box: Box, place: Rect, spacing: Spacing, marks: str) -> Iterator[str]:
    classes = f"ss-box ss-{box.kind} ss-family-{box.family} ss-{box.status}{marks}"
    yield _opening(classes, box.id, place)
    yield f"<title>{escape(box.tooltip or box.title)}</title>"
    radius = {"input": 11, "output": 11, "stub": 9}.get(box.kind, _RADIUS)
    yield _rect("ss-halo", place, grow=4, radius=radius)
    if box.kind == "group":
        yield _rect("ss-stack", place, shift=3)
    elif box.status == "changed":
        yield _rect("ss-outline", place, grow=2.5, radius=radius)
    yield _rect("ss-body", place, radius=radius)
    if box.kind in ("node", "group"):
        yield _band(place, spacing.header) if box.lines else _rect("ss-band", place)
    yield _rect("ss-outline", place, radius=radius)
    yield _text("ss-title", PADDING, 13 if box.kind == "stub" else spacing.header // 2 + 4, heading(box))
    for index, line in enumerate(box.lines, 1):
        yield _text(f"ss-{line.role}", PADDING, spacing.header + index * spacing.line, line.text)
    yield "</g>"


def _band(place: Rect, height: int) -> str:
    r = _RADIUS
    outline = f"M0 {height}V{r}q0 -{r} {r} -{r}H{place.width - r:.0f}q{r} 0 {r} {r}V{height}z"
    return f'<path class="ss-band" d="{outline}"/>'


def _edge(edge: Edge, route: Sequence[Point]) -> str:
    start, *curves = (f"{x:.1f} {y:.1f}" for x, y in route)
    x, y = route[-1]
    from_x, from_y = next((p for p in reversed(route) if math.dist(p, (x, y)) > 3), (x, y - 1))
    angle = math.degrees(math.atan2(y - from_y, x - from_x))
    return (
        f'<g class="ss-edge ss-{edge.status}" data-source="{edge.source}" data-target="{edge.target}">'
        f"<title>{escape(names_tooltip(edge.values))}</title>"
        f'<path class="ss-wire" d="M{start}C{" ".join(curves)}"/>'
        f'<path class="ss-arrow" d="M0 0l-7 3v-6z" transform="translate({x:.1f} {y:.1f}) '
        f'rotate({angle:.0f})"/></g>'
    )
