"""Boxes for what is folded: groups of nodes, crowds of inputs or outputs, and the frames of open groups."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Literal

from shapestep.draw.labels import LINE, NAME, port_box
from shapestep.draw.outline import Group, Outline, Part
from shapestep.draw.view import Box, Cluster, Describe, Line, Style
from shapestep.ir import Node, Value
from shapestep.ops import kind_of
from shapestep.text import TOOLTIP, counted, shorten

PORTS = 12
"""The most boxes for a graph's inputs, and for its outputs."""
_COMPACT_PORTS = 4
"""More than these in a row make a whole model too small to read."""


def title_of(group: Group, nodes: Sequence[Node]) -> str:
    if group.kind == "sizes":
        return "shape arithmetic"
    if group.kind == "run":
        ends = dict.fromkeys(_end_name(group, nodes, end) for end in (0, -1))
        return " … ".join(shorten(name, NAME // len(ends)) for name in ends)
    path = "/".join(group.path[-2:])
    return shorten(path if len(path) <= NAME else group.path[-1], NAME)


def _end_name(part: Part, nodes: Sequence[Node], end: int) -> str:
    """The name of the scope or the node at one end of a run."""
    if isinstance(part, Group):
        return part.path[-1] if part.kind == "scope" else _end_name(part.parts[end], nodes, end)
    op, name = nodes[part].op, nodes[part].known_as.partition(";")[0].rpartition("/")[2].removeprefix("node_")
    return op if not name or name.isdigit() or len(op) <= NAME // 2 < len(name) else name


def group_box(group: Group, outline: Outline, nodes: Sequence[Node]) -> Box:
    """`nodes` are all that the box stands for."""
    ops = Counter(node.op for node in nodes if node.op != "Constant").most_common()
    layers = {node.op for node in nodes if kind_of(node).category == "layer"}
    telling = sorted(ops, key=lambda entry: entry[0] not in layers)[:3]
    summary = ", ".join(f"{count:,} {op}" for op, count in telling)
    while len(summary) > LINE and len(telling) > 1:
        telling.pop()
        summary = ", ".join(f"{count:,} {op}" for op, count in telling)
    lines = Line("name", counted(len(nodes), "node")), Line("operand", shorten(summary, LINE))
    tooltip = [shorten("/".join(group.path), TOOLTIP), *(f"{n:,} {shorten(op, NAME)}" for op, n in ops[:12])]
    return Box(
        group.key,
        "group",
        title_of(group, outline.nodes),
        lines[:1] if group.kind == "sizes" else lines,
        "\n".join(tooltip).strip(),
        "measure" if group.kind == "sizes" else "other",
        nodes=tuple(nodes),
    )


def port_boxes(
    kind: Literal["input", "output"],
    values: Sequence[Value],
    describe: Describe,
    peer: Callable[[Value], Hashable],
    style: Style,
) -> list[Box]:
    """A box for each value. If they are many, those with the same `peer` share one, and so do the last."""
    crowds: dict[Hashable, list[Value]] = defaultdict(list)
    are_many = len(values) > (_COMPACT_PORTS if style.is_compact else PORTS)
    for value in values:
        crowds[peer(value) if are_many else value].append(value)
    bundles = list(crowds.values())
    if len(bundles) > PORTS:
        bundles[PORTS - 1 :] = [[value for bundle in bundles[PORTS - 1 :] for value in bundle]]
    index = {value: position for position, value in enumerate(values)}
    return [port_box(f"{kind}-{index[bundle[0]]}", kind, bundle, describe, style) for bundle in bundles]


def frames_around(
    outline: Outline, placed: Iterable[tuple[str, Sequence[Group]]], keys: Collection[str]
) -> list[Cluster]:
    """Frames for the groups with these keys, given each box's id and the open groups around it."""
    members: dict[tuple[Group, str | None], list[str]] = {}
    for box_id, around in placed:
        parent, inside = None, []
        for group in around:
            if group.key in keys:
                inside = members.setdefault((group, parent), [])
                parent = group.key
        inside.append(box_id)
    return [
        Cluster(group.key, title_of(group, outline.nodes), up, tuple(ids))
        for (group, up), ids in members.items()
    ]
