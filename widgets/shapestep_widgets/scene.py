"""One drawing: a graph or a diff, laid out once and then only marked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from shapestep.draw import Box, View, render
from shapestep.infer import Inference, Trace
from shapestep.ir import Graph, Node, Value
from shapestep.ir.diff import Diff
from shapestep.ops import Fact

DiffSide: TypeAlias = Literal["before", "after"]


@dataclass(frozen=True, eq=False)
class GraphVersion:
    """A graph on view, and the model that it is a part of."""

    graph: Graph
    label: str
    """Tells the user whose shapes and values these are: "as loaded", "after rewrite 19"."""
    fact: Callable[[Value], Fact]
    loaded: Inference
    """The model as it was read: the session's own, or the other one of a diff."""
    rewrites: int = 0
    """How many rewrites lie between that model and this graph."""
    inner: Trace | None = None
    """The inference of this use of the graph, if it is a subgraph under Shapes."""

    def holds(self, item: Node | Value) -> bool:
        if isinstance(item, Value):
            return self.graph.values.get(item.name) is item
        return item in self.graph.nodes


@dataclass(frozen=True, eq=False)
class Scene:
    views: tuple[View, ...]
    """One, or the two sides of a diff."""
    versions: tuple[GraphVersion, ...]
    """The graph; for a diff, the later version and then the earlier."""
    title: str = ""
    diff: Diff | None = None

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return tuple(version.graph for version in self.versions)

    @property
    def is_diff(self) -> bool:
        return self.diff is not None

    @cached_property
    def pictures(self) -> list[str]:
        return [render(view, standalone=False) for view in self.views]

    @cached_property
    def boxes(self) -> Mapping[str, Box]:
        return {box.id: box for view in self.views for box in view.boxes}

    @cached_property
    def start(self) -> str | None:
        """Where to look first: at the top, or in a diff at the first change that every side shows."""
        shared = [box for box in self.boxes.values() if all(box.id in view.by_id for view in self.views)]
        edges = (edge for view in self.views for edge in view.edges if edge.status != "same")
        rewired = {edge.target for edge in edges}
        telling = (
            box for box in shared if box.kind != "stub" and (box.status != "same" or box.id in rewired)
        )
        return next((box.id for box in (*telling, *shared)), None)

    def box_of(self, item: Node | Value | None) -> str | None:
        """The box that shows a node or a tensor. A weight is drawn in the first node that reads it."""
        if item is None:
            return None
        if isinstance(item, Node):
            return next(filter(None, (view.box_of(item) for view in self.views)), None)
        ports = (box.id for box in self.boxes.values() if box.kind != "stub" and item in box.values)
        return next(ports, None) or self.box_of(self.node_at(item))

    def node_at(self, value: Value) -> Node | None:
        """The node that makes a tensor, or else the first that reads it."""
        makers = (graph.producers[value] for graph in self.graphs if value in graph.producers)
        readers = (graph.consumers[value][0] for graph in self.graphs if value in graph.consumers)
        return next(makers, None) or next(readers, None)

    def ahead_of(self, node: Node | None) -> Iterator[str]:
        """The boxes that a walk has not reached when it stands at this node, or before the first."""
        reached = self._positions.get(node.id, -1) if node else -1
        return (box for box, first in self._first_positions.items() if first > reached)

    @cached_property
    def _positions(self) -> Mapping[int, int]:
        return {node.id: position for position, node in enumerate(self.graphs[0].nodes)}

    @cached_property
    def _first_positions(self) -> Mapping[str, int]:
        producers = self.graphs[0].producers

        def makers(box: Box) -> list[Node]:
            if box.kind == "output":
                return [producers[value] for value in box.values if value in producers]
            return [*box.nodes[:1]]

        return {
            box.id: min(self._positions[node.id] for node in nodes)
            for box in self.boxes.values()
            if (nodes := makers(box))
        }
