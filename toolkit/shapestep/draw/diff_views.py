"""The view of a diff: what differs, its neighbours, and the rest folded."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from shapestep.draw.folding import frames_around, group_box, port_boxes
from shapestep.draw.labels import SHAPE, node_box
from shapestep.draw.outline import Group, Outline, Part
from shapestep.draw.view import BUDGET, DETAILED, Box, Describe, Edge, Line, Status, Style, View
from shapestep.draw.wiring import FAN_OUT, Wire, merged, wired
from shapestep.heap import collector_paused
from shapestep.ir import Graph, Node, Value
from shapestep.ir.diff import Diff, paired_ports
from shapestep.ops import operand_name
from shapestep.text import TOOLTIP, counted, shorten

Side: TypeAlias = Literal["unified", "before", "after"]
_End: TypeAlias = int | tuple[Literal["input", "output"], Value]
"""One end of a connection: a node's position in the merged order, or an input or output of the graph."""
_Placed: TypeAlias = tuple[Part, tuple[Group, ...]]
"""A node's position or a folded group, with the open groups around it."""

REVEALED = 8
"""How many nodes show at each end of an unchanged stretch when it is expanded."""


@collector_paused()
def diff_view(
    diff: Diff,
    describe: Describe,
    *,
    side: Side = "unified",
    expanded: Collection[str] = (),
    collapsed: Collection[str] = (),
    focus: Node | None = None,
    style: Style = DETAILED,
    budget: int = BUDGET,
) -> View:
    """`describe` is asked about values of both graphs. A diff too large to show folds by name scope.

    `focus` is shown with its neighbours, as if it differed.
    """
    both = _Merged(diff, describe, side, style)
    focused = None if focus is None else both.position.get(focus)
    both.core.update(() if focused is None else [focused])
    room = budget * 3 // 5
    parts: list[_Placed] = [(position, ()) for position in range(len(both.nodes))]
    outline = Outline([])
    if len(both.with_context(both.core)) > room:
        outline, first = Outline(both.nodes), min(both.core) if focused is None else focused
        opened = outline.overview | outline.page_keys(first, room) | {g.key for g in outline.around(first)}
        parts = [*both.telling(outline.visible(opened.union(expanded).difference(collapsed)))]
    placed = [*both.excerpts(parts, outline, expanded)]
    frames = frames_around(outline, ((box.id, around) for box, around in placed), expanded)
    return wired(*both.connected([box for box, _ in placed]), frames, style, diff.summary)


class _Merged:
    """Both graphs as one list of nodes, in which a matched pair has one position."""

    def __init__(self, diff: Diff, describe: Describe, side: Side, style: Style) -> None:
        self.diff, self.describe, self.side, self.style = diff, describe, side, style
        self.earlier = {new: old for old, new in diff.nodes.items() if old is not new}
        self.nodes = _interleaved(diff)
        self.position = {node: index for index, node in enumerate(self.nodes)}
        self.position.update((old, self.position[new]) for new, old in self.earlier.items())
        self.status: dict[Node, Status] = {}
        self.status.update((node, "removed") for node in diff.removed)
        self.status.update((node, "added") for node in diff.added)
        self.status.update((node, "changed") for node in diff.changed)
        inputs = paired_ports(diff.before.inputs, diff.after.inputs)
        outputs = paired_ports(diff.before.outputs, diff.after.outputs)
        self.own_ports = {new: old for old, new in (inputs | outputs).items()} if side == "before" else {}
        """A pair of inputs or outputs goes by its later value, and the earlier side shows the earlier."""
        old = self._connections(diff.before, inputs, outputs)
        new = self._connections(diff.after, {}, {})
        self.connections: list[tuple[_End, _End, Value, Status]] = [
            (*ends, value, "same" if ends in old else "added") for ends, value in new.items()
        ]
        self.connections += [(*ends, value, "removed") for ends, value in old.items() if ends not in new]
        self.core = {self.position[node] for node in (*self.status, *diff.rewired)}
        """The positions of the nodes that differ, or that feed an output which they did not."""
        self.core.update(
            source
            for source, target, _, status in self.connections
            if status != "same" and isinstance(source, int) and isinstance(target, tuple)
        )

    def _connections(
        self, graph: Graph, inputs: dict[Value, Value], outputs: dict[Value, Value]
    ) -> dict[tuple[_End, _End], Value]:
        source: dict[Value, _End] = {value: ("input", inputs.get(value, value)) for value in graph.inputs}
        found: dict[tuple[_End, _End], Value] = {}
        for node in graph.nodes:
            here = self.position[node]
            for value in node.reads if node.attrs else node.inputs:
                if value in source:
                    found[source[value], here] = value
                elif value and not (value.constant or value.is_state):
                    found[("input", value), here] = value
            for output in node.outputs:
                if output is not None:
                    source[output] = here
        for value in graph.outputs:
            if value in source:
                found[source[value], ("output", outputs.get(value, value))] = value
        return found

    def with_context(self, core: set[int]) -> set[int]:
        """These positions and their neighbours."""
        shown = set(core)
        readers: Counter[_End] = Counter()
        for source, target, _, _ in self.connections:
            if source in core:
                readers[source] += 1
            if target in core or (source in core and readers[source] <= FAN_OUT):
                shown.update(end for end in (source, target) if isinstance(end, int))
        return shown

    def telling(self, parts: Iterable[_Placed]) -> Iterator[_Placed]:
        """The parts without the groups in which nothing differs, whose nodes join the stretches around."""
        for part, around in parts:
            if isinstance(part, Group) and self.core.isdisjoint(inside := range(part.start, part.stop)):
                yield from ((position, around) for position in inside)
            else:
                yield part, around

    def excerpts(
        self, parts: Sequence[_Placed], outline: Outline, expanded: Collection[str]
    ) -> Iterator[tuple[Box, tuple[Group, ...]]]:
        """Boxes for what differs and its context, and one for each stretch between, as in a diff of text."""
        shown = self.with_context(self.core.intersection(part for part, _ in parts))
        shown.update(_revealed(expanded))
        for is_shown, run in itertools.groupby(parts, lambda p: isinstance(p[0], Group) or p[0] in shown):
            if not is_shown:
                yield self._stretch_box([part for part, _ in run if isinstance(part, int)]), ()
                continue
            for part, around in run:
                box = self._group_box(part, outline) if isinstance(part, Group) else self._node_box(part)
                if self._is_on_side(box.status):
                    yield box, around

    def _stretch_box(self, positions: Sequence[int]) -> Box:
        start, stop = positions[0], positions[-1] + 1
        title, nodes = counted(stop - start, "unchanged node"), self._versions(self.nodes[start:stop])
        return Box(f"same-{start}-{stop}", "group", title, family="context", nodes=nodes)

    def _versions(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return (*nodes, *filter(None, map(self.earlier.get, nodes)))

    def _node_box(self, position: int) -> Box:
        node = self.nodes[position]
        box = node_box(self.earlier.get(node, node) if self.side == "before" else node, self.describe, {})
        differences = self.diff.describe(node, operand_name)
        lines = [Line("change", shorten(text, SHAPE)) for text in differences[:4]]
        return replace(
            box,
            id=f"n{node.id}",
            lines=(*box.lines, *lines, *([Line("change", "…")] if differences[4:] else [])),
            tooltip="\n".join([box.tooltip, *(shorten(text, TOOLTIP) for text in differences[:20])]),
            family="context",
            status=self.status.get(node, "same"),
            nodes=self._versions([node]),
        )

    def _group_box(self, group: Group, outline: Outline) -> Box:
        nodes = self.nodes[group.start : group.stop]
        counts = Counter(self.status.get(node, "same") for node in nodes)
        marks: dict[Status, str] = {"removed": "−", "added": "+", "changed": "~"}
        tally = "  ".join(f"{mark}{counts[status]:,}" for status, mark in marks.items() if counts[status])
        box = group_box(group, outline, nodes)
        return replace(
            box,
            lines=(*box.lines, Line("change", tally or "connections differ")),
            family="context",
            status=next(iter(counts)) if len(counts) == 1 else "changed",
            nodes=self._versions(nodes),
        )

    def _is_on_side(self, status: Status) -> bool:
        return (self.side, status) not in (("before", "added"), ("after", "removed"))

    def connected(self, boxes: list[Box]) -> tuple[list[Box], list[Edge]]:
        """The boxes of this side with the inputs and outputs that matter, and the edges between them."""
        home: dict[_End, str] = {self.position[node]: box.id for box in boxes for node in box.nodes}
        folds = {box.id for box in boxes if box.id.startswith("same-")}
        # Nearly all connections lie inside one folded stretch.
        crossing = (c for c in self.connections if home.get(c[0], 0) != home.get(c[1], 1))
        connections = [c for c in crossing if self._is_on_side(c[3])]
        peers = {
            port: home[node]
            for source, target, _, _ in connections
            for port, node in ((source, target), (target, source))
            if isinstance(port, tuple) and node in home and home[node] not in folds
        }

        def ports(kind: Literal["input", "output"]) -> list[Box]:
            values = {self.own_ports.get(v, v): v for port_kind, v in peers if port_kind == kind}
            made = port_boxes(
                kind, [*values], self.describe, lambda own: peers[kind, values[own]], self.style
            )
            home.update(((kind, values[own]), box.id) for box in made for own in box.values)
            return made

        boxes = [*ports("input"), *boxes, *ports("output")]
        links = (
            Wire(home[s], home[t], v, status) for s, t, v, status in connections if s in home and t in home
        )
        return boxes, _thinned(merged(links), boxes, folds)


def _interleaved(diff: Diff) -> list[Node]:
    """The nodes of `after`, with each removed node after the survivors that it followed."""
    position = {node: index for index, node in enumerate(diff.after.nodes)}
    following: dict[int, list[Node]] = defaultdict(list)
    anchor = -1
    for node in diff.before.nodes:
        if node in diff.nodes:
            anchor = max(anchor, position[diff.nodes[node]])
        else:
            following[anchor].append(node)
    nodes = following[-1]
    for index, node in enumerate(diff.after.nodes):
        nodes += (node, *following.get(index, ()))
    return nodes


def _revealed(expanded: Collection[str]) -> Iterator[int]:
    for key in expanded:
        if found := re.fullmatch(r"same-(\d+)-(\d+)", key):
            stretch = range(int(found[1]), int(found[2]))
            yield from (*stretch[:REVEALED], *stretch[-REVEALED:])


def _thinned(edges: Sequence[Edge], boxes: Sequence[Box], folds: Collection[str]) -> list[Edge]:
    """An unchanged stretch keeps only its nearest edge in and its nearest edge out: the rest is noise."""
    order = {box.id: index for index, box in enumerate(boxes)}
    nearest: dict[tuple[str, bool], Edge] = {}
    for edge in sorted(edges, key=lambda edge: abs(order[edge.target] - order[edge.source])):
        nearest.setdefault((edge.source, True), edge)
        nearest.setdefault((edge.target, False), edge)
    needed = {edge for (end, _), edge in nearest.items() if end in folds}
    return [edge for edge in edges if edge in needed or not (edge.source in folds or edge.target in folds)]
