"""Where boxes and edges go. Graphviz sees only sizes and numbers, never a model's text."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from shapestep.draw.engine import LayoutFailed, run_dot
from shapestep.draw.metrics import box_size, spacing_of, title_width
from shapestep.draw.view import Cluster, View
from shapestep.draw.wiring import rows_of

DEADLINE = 5.0
_POINTS_PER_INCH = 72
_GAP = 26
_HASTY = {"nslimit": "1", "nslimit1": "1", "mclimit": "0.1", "splines": "line"}

Point: TypeAlias = tuple[float, float]


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    places: dict[str, Rect]
    """Of boxes and frames, by id."""
    routes: dict[tuple[str, str], list[Point]]
    """For each edge, a start and then three points for each cubic curve."""


def lay_out(view: View, deadline: float = DEADLINE) -> Layout:
    """The best layout to be had in this many seconds: Graphviz's, a hasty one of its, or plain rows."""
    for hasty, share in ((False, 0.65), (True, 0.35)):
        try:
            return _laid_out(_Job(to_dot(view, hasty=hasty), deadline * share))
        except LayoutFailed:
            continue
    return _in_rows(view)


def to_dot(view: View, *, hasty: bool = False) -> str:
    import graphviz

    spacing = spacing_of(view)
    gaps = {"ranksep": spacing.between_rows, "nodesep": spacing.between_columns}
    dot = graphviz.Digraph(
        graph_attr={
            **{key: f"{gap / _POINTS_PER_INCH:.2f}" for key, gap in gaps.items()},
            **(_HASTY if hasty else {}),
        },
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowhead": "none"},
    )
    for box in view.boxes:
        width, height = (f"{size / _POINTS_PER_INCH:.4f}" for size in box_size(box, spacing))
        dot.node(box.id, width=width, height=height)

    def cluster(frame: Cluster) -> graphviz.Digraph:
        # The label only reserves room for the title, which is drawn later.
        room = "x" * round(title_width(f"▾ {frame.title}") / 6)
        inner = graphviz.Digraph(f"cluster{frame.id}", graph_attr={"label": room, "fontsize": "12"})
        for box_id in frame.boxes:
            inner.node(box_id)
        for child in view.frames:
            if child.parent == frame.id:
                inner.subgraph(cluster(child))
        return inner

    for frame in () if hasty else view.frames:
        if frame.parent is None:
            dot.subgraph(cluster(frame))
    for edge in view.edges:
        # Heavier edges run straighter, and a stub should not pull its reader aside.
        dot.edge(edge.source, edge.target, weight="1" if view.by_id[edge.source].kind == "stub" else "2")
    return str(dot.source)


@dataclass(frozen=True)
class _Job:
    source: str
    seconds: float = field(compare=False)


@functools.lru_cache(maxsize=64)
def _laid_out(job: _Job) -> Layout:
    result = json.loads(run_dot(job.source, job.seconds))
    top = float(result["bb"].split(",")[3])

    def point(text: str) -> Point:
        x, y = text.split(",")
        return float(x), top - float(y)

    places, names = {}, {}
    for item in result.get("objects", ()):
        names[item["_gvid"]] = name = item["name"]
        if "pos" in item:
            x, y = point(item["pos"])
            width, height = (float(item[key]) * _POINTS_PER_INCH for key in ("width", "height"))
            places[name] = Rect(x - width / 2, y - height / 2, width, height)
        elif "bb" in item:
            left, low, right, high = map(float, item["bb"].split(","))
            places[name.removeprefix("cluster")] = Rect(left, top - high, right - left, high - low)
    routes = {}
    for edge in result.get("edges", ()):
        source, target = names[edge["tail"]], names[edge["head"]]
        points = [*map(point, edge.get("pos", "").split())]  # Graphviz may fail to route an edge.
        routes[source, target] = points or _direct(places[source], places[target])
    return Layout(places, routes)


def _in_rows(view: View) -> Layout:
    """The last resort, in linear time."""
    rows, spacing = defaultdict(list), spacing_of(view)
    row_of = rows_of(view.boxes, view.edges)
    for box in view.boxes:
        rows[row_of[box.id]].append((box.id, *box_size(box, spacing)))
    widths = {row: sum(width + _GAP for _, width, _ in boxes) for row, boxes in rows.items()}
    widest = max(widths.values(), default=0)
    places, y = {}, 0
    for row in sorted(rows):
        x = (widest - widths[row]) / 2
        for box_id, width, height in rows[row]:
            places[box_id] = Rect(x, y, width, height)
            x += width + _GAP
        y += max(height for _, _, height in rows[row]) + _GAP
    return Layout(
        places, {(e.source, e.target): _direct(places[e.source], places[e.target]) for e in view.edges}
    )


def _direct(source: Rect, target: Rect) -> list[Point]:
    start, end = (
        (source.x + source.width / 2, source.y + source.height),
        (target.x + target.width / 2, target.y),
    )
    return [start, (start[0], start[1] + _GAP / 2), (end[0], end[1] - _GAP / 2), end]
