"""What a picture shows, apart from any model format, layout engine or image format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from shapestep.ir import Node, Value

Describe: TypeAlias = Callable[[Value], str]
"""Gives the text for a value's type and shape. It may be empty, or have several lines."""

Status: TypeAlias = Literal["same", "removed", "added", "changed"]

BUDGET = 200
"""About as many boxes as Graphviz lays out at once and a person can find their way in."""


@dataclass(frozen=True)
class Style:
    """How boxes are worded."""

    is_compact: bool = False
    """Only op and shape, for a picture beside an inspector that has the rest."""
    alias_of: Callable[[Value], str] = lambda value: value.name
    """The name by which users know an input or an output."""


DETAILED = Style()


class Line(NamedTuple):
    role: Literal["name", "operand", "shape", "note", "change"]
    text: str


@dataclass(frozen=True, slots=True)
class Box:
    id: str
    """Letters, digits and dashes, never model text. A group's id is its key in `expanded` and `collapsed`."""
    kind: Literal["node", "input", "output", "group", "stub"]
    title: str
    lines: tuple[Line, ...] = ()
    tooltip: str = ""
    family: str = "other"
    status: Status = "same"
    nodes: tuple[Node, ...] = ()
    """A group's nodes; or a node, then the Constant nodes written inside it or its earlier version."""
    values: tuple[Value, ...] = ()
    """What an input, an output or a stub stands for."""
    sources: tuple[str, ...] = ()
    """For a stub: the boxes that its edges really come from."""


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    values: tuple[Value, ...]
    status: Status = "same"


@dataclass(frozen=True, slots=True)
class Cluster:
    """An open group: an outline around its boxes, under the id that it has when folded."""

    id: str
    title: str
    parent: str | None
    boxes: tuple[str, ...]
    """Those directly inside, and not in a frame within this one."""


@dataclass(frozen=True, eq=False, repr=False)
class View:
    boxes: tuple[Box, ...]
    """From the inputs to the outputs."""
    edges: tuple[Edge, ...]
    frames: tuple[Cluster, ...] = ()
    """Each after the one that holds it."""
    caption: str = ""
    is_compact: bool = False

    @cached_property
    def by_id(self) -> Mapping[str, Box]:
        return {box.id: box for box in self.boxes}

    def box_of(self, node: Node) -> str | None:
        """The id of the box that shows a node or an edited copy of it; its group's, if it is folded."""
        return self._box_ids.get(node.id)

    @cached_property
    def _box_ids(self) -> Mapping[int, str]:
        return {node.id: box.id for box in self.boxes for node in box.nodes}

    def __repr__(self) -> str:
        return f"View({len(self.boxes)} boxes, {len(self.edges)} edges)"
