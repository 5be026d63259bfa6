"""Joining boxes with edges, and cutting those that would tangle the picture or stall its layout."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from shapestep.draw.labels import NAME, compacted, names_tooltip
from shapestep.draw.view import Box, Cluster, Edge, Line, Status, Style, View
from shapestep.ir import Value
from shapestep.text import short_name

LONGEST = 36
"""The most rows that an edge may cross. A residual connection around attention is about 30."""
NEAR = 3
"""An edge over this few rows is never cut for its length."""
TOTAL_LENGTH = 700
"""Graphviz's time grows quickly with the rows that all edges cross together."""
FAN_OUT = 6


class Wire(NamedTuple):
    source: str
    target: str
    value: Value
    status: Status = "same"


def merged(links: Iterable[Wire]) -> list[Edge]:
    """One edge for each pair of boxes."""
    pairs: dict[tuple[str, str], list[Wire]] = defaultdict(list)
    for link in links:
        if link.source != link.target:
            pairs[link.source, link.target].append(link)
    return [
        Edge(*pair, tuple(dict.fromkeys(link.value for link in bundle)), _shared(bundle))
        for pair, bundle in pairs.items()
    ]


def _shared(bundle: Sequence[Wire | Edge]) -> Status:
    return bundle[0].status if all(one.status == bundle[0].status for one in bundle) else "same"


def rows_of(boxes: Sequence[Box], edges: Sequence[Edge]) -> dict[str, int]:
    """Roughly the row in which each box will be."""
    order = {box.id: index for index, box in enumerate(boxes)}
    targets: dict[str, list[str]] = defaultdict(list)
    fan_in: Counter[str] = Counter()
    for edge in edges:
        if order[edge.source] < order[edge.target]:
            targets[edge.source].append(edge.target)
            fan_in[edge.target] += 1
    rows = dict.fromkeys(order, 0)
    for source in order:
        for target in targets[source]:
            rows[target] = max(rows[target], rows[source] + 1)
    for source in reversed(order):
        if targets[source] and len(targets[source]) >= fan_in[source]:
            rows[source] = min(rows[target] for target in targets[source]) - 1
    return rows


def wired(
    boxes: Sequence[Box], edges: Sequence[Edge], frames: Sequence[Cluster], style: Style, caption: str = ""
) -> View:
    """The view in which each box's cut edges come from one stub beside it."""
    cut = _to_cut(boxes, edges)
    arriving: dict[str, list[Edge]] = defaultdict(list)
    for edge in cut:
        arriving[edge.target].append(edge)
    leaving = Counter(edge.source for edge in cut)
    by_id = {box.id: box for box in boxes}
    kept = [edge for edge in edges if edge not in cut]
    shown: list[Box] = []
    for box in boxes:
        if bundle := arriving.get(box.id):
            shown.append(stub := _stub(bundle, by_id[bundle[0].source]))
            kept.append(Edge(stub.id, box.id, stub.values, stub.status))
        box = compacted(box) if style.is_compact else box
        if leaving[box.id] and style.is_compact:
            box = replace(box, title=f"{box.title} ↘")
        elif leaving[box.id]:
            box = replace(box, lines=(*box.lines, Line("note", f"↘ feeds {leaving[box.id]:,} far below")))
        shown.append(box)
    framed = [replace(f, boxes=(*f.boxes, *(f"to-{b}" for b in f.boxes if b in arriving))) for f in frames]
    return View(tuple(shown), tuple(kept), tuple(framed), caption, style.is_compact)


def _stub(bundle: Sequence[Edge], source: Box) -> Box:
    values = tuple(value for edge in bundle for value in edge.values)
    name = source.nodes[0].known_as if source.kind == "node" else source.title
    title = f"↘ {short_name(name, NAME - 4)}" + (f" +{len(bundle) - 1}" if len(bundle) > 1 else "")
    return Box(
        f"to-{bundle[0].target}",
        "stub",
        title,
        tooltip=names_tooltip(values),
        status=_shared(bundle),
        values=values,
        sources=tuple(edge.source for edge in bundle),
    )


def _to_cut(boxes: Sequence[Box], edges: Sequence[Edge]) -> dict[Edge, None]:
    rows = rows_of(boxes, edges)
    lengths = {edge: abs(rows[edge.target] - rows[edge.source]) for edge in edges}
    fan_out = Counter(edge.source for edge in edges)
    kept: Counter[str] = Counter()
    cut: dict[Edge, None] = {}
    total = 0
    for edge in sorted(edges, key=lengths.__getitem__):
        length = lengths[edge]
        is_long = length > LONGEST or total + length > TOTAL_LENGTH
        is_one_of_many = fan_out[edge.source] > FAN_OUT and kept[edge.source] > 0
        if (length > NEAR and (is_long or is_one_of_many)) or (length > 1 and kept[edge.source] >= FAN_OUT):
            cut[edge] = None
        else:
            kept[edge.source] += 1
            total += length - 1
    return cut
