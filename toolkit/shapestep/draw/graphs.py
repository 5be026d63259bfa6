"""The view of one graph, folded to a size that can be read."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from shapestep.draw.arithmetic import gather_shape_arithmetic
from shapestep.draw.folding import frames_around, group_box, port_boxes, title_of
from shapestep.draw.labels import literal_of, node_box, shape_lines
from shapestep.draw.outline import AT_A_GLANCE, Group, Outline, Part
from shapestep.draw.view import BUDGET, DETAILED, Box, Describe, Edge, Style, View
from shapestep.draw.wiring import Wire, merged, wired
from shapestep.ir import Graph, Node, Value


class ViewKey(NamedTuple):
    """Equal keys give the same boxes and edges for the same graph."""

    fold_shape_arithmetic: bool
    opened: frozenset[str]
    framed: frozenset[str]


class _Plan:
    """What all views of a graph share. It holds no reference to the graph, which is its key in a weak map."""

    def __init__(self, graph: Graph, fold_shape_arithmetic: bool, is_compact: bool) -> None:
        outputs = set(graph.outputs)
        constants = (node for node in graph.nodes if literal_of(node) is not None)
        self.inlined = {
            value: node
            for node in constants
            if (value := node.results[0]) not in outputs
            and value in graph.consumers
            and value in graph.consumers[value][0].inputs
        }
        self.guests: dict[Node, list[Node]] = defaultdict(list)
        for value, constant in self.inlined.items():
            self.guests[graph.consumers[value][0]].append(constant)
        hidden = set(self.inlined.values())
        nodes = [node for node in graph.nodes if node not in hidden]
        nodes, chains = gather_shape_arithmetic(nodes, self.inlined) if fold_shape_arithmetic else (nodes, [])
        self.outline = Outline(nodes, chains)
        if is_compact and len(nodes) > 2 * AT_A_GLANCE:
            self.outline.tighten()
        self.unfolded_size = len(nodes) - sum(len(chain) - 1 for chain in chains)
        self.position = {n.id: index for index, node in enumerate(nodes) for n in self.with_guests([node])}

    def with_guests(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        """The nodes, then the Constant nodes that are written inside them."""
        return (*nodes, *(guest for node in nodes for guest in self.guests.get(node, ())))

    def box(self, part: Part, describe: Describe) -> Box:
        if isinstance(part, Group):
            return group_box(part, self.outline, self.with_guests(self.outline.nodes[part.start : part.stop]))
        node = self.outline.nodes[part]
        return replace(node_box(node, describe, self.inlined), nodes=self.with_guests([node]))


_plans: weakref.WeakKeyDictionary[Graph, dict[tuple[bool, bool], _Plan]] = weakref.WeakKeyDictionary()


def _plan(graph: Graph, fold_shape_arithmetic: bool, style: Style) -> _Plan:
    plans, key = _plans.setdefault(graph, {}), (fold_shape_arithmetic, style.is_compact)
    if key not in plans:
        plans[key] = _Plan(graph, *key)
    return plans[key]


def view_key(
    graph: Graph,
    *,
    focus: Node | None = None,
    expanded: Collection[str] = (),
    collapsed: Collection[str] = (),
    fold_shape_arithmetic: bool = False,
    style: Style = DETAILED,
    budget: int = BUDGET,
) -> ViewKey:
    """What `graph_view` would show, found without building it. Most neighbouring focuses share a key."""
    plan = _plan(graph, fold_shape_arithmetic, style)
    outline, position = plan.outline, plan.position.get(focus.id) if focus else None
    # A compact view without a focus is the whole model at a glance.
    fits = plan.unfolded_size <= (2 * AT_A_GLANCE if style.is_compact and position is None else budget)
    opened = (outline.root.keys if fits else outline.overview).union(expanded)
    framed = set(expanded)
    if position is not None:
        room = budget * 3 // 5
        opened |= outline.page_keys(position, room)
        opened |= {group.key for group in outline.around(position)}
        if not fits:
            framed.add(outline.page(position, room).key)
    opened = opened.difference(collapsed)
    return ViewKey(fold_shape_arithmetic, opened, opened & framed)


def graph_view(
    graph: Graph,
    describe: Describe,
    *,
    focus: Node | None = None,
    expanded: Collection[str] = (),
    collapsed: Collection[str] = (),
    fold_shape_arithmetic: bool = False,
    style: Style = DETAILED,
    budget: int = BUDGET,
) -> View:
    """A graph in about `budget` boxes at most, stubs aside, unless `expanded` asks for more.

    `focus` is unfolded, unless `collapsed` hides it. Both sets hold ids of group boxes and of frames.
    """
    key = view_key(
        graph,
        focus=focus,
        expanded=expanded,
        collapsed=collapsed,
        fold_shape_arithmetic=fold_shape_arithmetic,
        style=style,
        budget=budget,
    )
    plan = _plan(graph, fold_shape_arithmetic, style)
    placed = [(plan.box(part, describe), around) for part, around in plan.outline.visible(key.opened)]
    boxes, edges = _connected(graph, [box for box, _ in placed], plan.inlined, describe, style)
    frames = frames_around(plan.outline, ((box.id, around) for box, around in placed), key.framed)
    return wired(_with_group_shapes(boxes, edges, describe), edges, frames, style)


class Enclosure(NamedTuple):
    """A group that holds a node."""

    key: str
    title: str
    is_scope: bool


def enclosures(graph: Graph, node: Node, *, fold_shape_arithmetic: bool, style: Style) -> list[Enclosure]:
    """The groups around a node, outermost first."""
    plan = _plan(graph, fold_shape_arithmetic, style)
    position = plan.position.get(node.id)
    groups = [] if position is None else plan.outline.around(position)[1:]
    return [
        Enclosure(
            g.key, g.path[-1] if g.kind == "scope" else title_of(g, plan.outline.nodes), g.kind == "scope"
        )
        for g in groups
    ]


def _connected(
    graph: Graph, boxes: list[Box], inlined: Collection[Value], describe: Describe, style: Style
) -> tuple[list[Box], list[Edge]]:
    """The boxes with the graph's inputs and outputs around them, and the edges between them all."""
    home = {value: box.id for box in boxes for node in box.nodes for value in node.outputs if value}
    reads = [
        (box.id, value)
        for box in boxes
        for node in box.nodes
        for value in node.reads
        if home.get(value) != box.id and value not in inlined
    ]
    first_reader = {value: reader for reader, value in reversed(reads)}
    given = [*graph.inputs, *(v for v in first_reader if v not in home and not (v.constant or v.is_state))]
    inputs = port_boxes("input", list(dict.fromkeys(given)), describe, first_reader.get, style)
    outputs = port_boxes("output", list(dict.fromkeys(graph.outputs)), describe, home.get, style)
    home.update((value, box.id) for box in inputs for value in box.values)
    reads += [(box.id, value) for box in outputs for value in box.values]
    return [*inputs, *boxes, *outputs], merged(Wire(home[v], reader, v) for reader, v in reads if v in home)


def _with_group_shapes(boxes: Sequence[Box], edges: Sequence[Edge], describe: Describe) -> list[Box]:
    """A folded group shows the shape of the last value that leaves it."""
    leaving = {value for edge in edges for value in edge.values}

    def with_shape(box: Box) -> Box:
        last = next((v for node in reversed(box.nodes) for v in node.results if v in leaving), None)
        return replace(box, lines=(*box.lines, *shape_lines([last], describe))) if last else box

    return [with_shape(box) if box.kind == "group" else box for box in boxes]
