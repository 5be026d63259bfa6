"""One drawing: a graph or a diff, laid out once and then only marked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from shapestep.draw import Box, View, render
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Fact


@dataclass(frozen=True, eq=False)
class Scene:
    views: tuple[View, ...]
    """One, or the two sides of a diff."""
    graphs: tuple[Graph, ...]
    """The graph; for a diff, the later version and then the earlier."""
    fact: Callable[[Value], Fact]
    title: str = ""

    @property
    def is_diff(self) -> bool:
        return len(self.graphs) > 1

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
        """The box that shows a node, or an input or output of the graph."""
        if isinstance(item, Node):
            return next(filter(None, (view.box_of(item) for view in self.views)), None)
        return next(
            (box.id for box in self.boxes.values() if box.kind != "stub" and item in box.values), None
        )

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
