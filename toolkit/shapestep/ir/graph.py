"""Nodes and graphs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from shapestep.ir.frozen import quick_constructor
from shapestep.ir.source import SourceLocation
from shapestep.ir.value import Value
from shapestep.text import printable


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    """One op in its own dialect. Nodes compare by identity.

    An absent optional input or output is None. An attribute is a number, a string, `Weights`,
    a `Graph`, or a tuple of those; a subgraph uses the values around it directly.
    """

    op: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value | None, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    dialect: str = "onnx"
    """`onnx`, another ONNX domain such as `com.microsoft`, `lite`, `lite.custom` or `aten`."""
    version: int = 0
    """The dialect's opset in this model, or a TFLite op's own version."""
    made_by: str = ""
    """The rewrite rule that made this node; empty if it came from the file."""
    native: object = None
    """The format's own record, so that fields we do not model survive a save."""
    id: int = field(default_factory=itertools.count().__next__)
    """Shared by a node and its edited copies, which is how a diff tells changed from replaced."""
    source: SourceLocation | None = None
    """The line of Python that the node was traced from, if the exporter recorded it."""

    @property
    def label(self) -> str:
        """How messages name this node."""
        return f"{printable(self.op)} {self.name!r}" if self.name else printable(self.op)

    def with_line(self, message: str) -> str:
        """A message about this node, with its source line beneath if it has one."""
        return f"{message}\n  {self.source}" if self.source else message

    @property
    def known_as(self) -> str:
        """The node's name, or else that of its first result."""
        return self.name or next((value.name for value in self.results), "")

    def input(self, index: int) -> Value:
        """An input that is known to be present."""
        return _present(self.inputs[index], self)

    def output(self, index: int = 0) -> Value:
        """An output that is known to be present."""
        return _present(self.outputs[index], self)

    @property
    def results(self) -> list[Value]:
        """The outputs that are present."""
        return [*filter(None, self.outputs)]

    @property
    def reads(self) -> list[Value]:
        """Everything the node depends on: its inputs, and what its subgraphs take from around it."""
        values = [*filter(None, self.inputs)]
        for attribute in self.attrs.values():
            if isinstance(attribute, Graph):
                values.extend(attribute.captures)
        return values

    @property
    def subgraphs(self) -> dict[str, Graph]:
        if not self.attrs:
            return {}
        return {key: graph for key, graph in self.attrs.items() if isinstance(graph, Graph)}

    def with_attr(self, key: str, attribute: object) -> Node:
        return replace(self, attrs={**self.attrs, key: attribute})

    def substituted(self, values: Mapping[Value, Value]) -> Node:
        """A copy with some values swapped for others, in its subgraphs too."""
        subgraphs = {key: graph.substituted(values) for key, graph in self.subgraphs.items()}
        return new_node(  # Several times as fast as `replace`, and every rewrite comes through here.
            self.op,
            tuple([value and values.get(value, value) for value in self.inputs]),
            tuple([value and values.get(value, value) for value in self.outputs]),
            {**self.attrs, **subgraphs} if subgraphs else self.attrs,
            self.name,
            self.dialect,
            self.version,
            self.made_by,
            self.native,
            self.id,
            self.source,
        )

    def __repr__(self) -> str:
        return f"Node({self.label})"


new_node = quick_constructor(Node)


def _present(value: Value | None, node: Node) -> Value:
    if value is None:
        raise IndexError(f"{node.label} lacks an operand that it needs")
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Nodes in SSA form and topological order. A constant is a value that no node defines."""

    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    name: str = ""
    native: object = None

    @cached_property
    def producers(self) -> Mapping[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs if value is not None}

    @cached_property
    def consumers(self) -> Mapping[Value, list[Node]]:
        """The nodes that read each value, once each. A value that none reads is absent."""
        readers: dict[Value, list[Node]] = {}
        for node in self.nodes:
            for value in dict.fromkeys(node.reads):
                readers.setdefault(value, []).append(node)
        return readers

    @cached_property
    def values(self) -> Mapping[str, Value]:
        """Every value that this graph defines or uses, by name."""
        used = itertools.chain(self.consumers, self.producers, self.outputs, self.inputs)
        return {value.name: value for value in used}

    @cached_property
    def captures(self) -> tuple[Value, ...]:
        """The free variables of a subgraph: the values that it reads from outer graphs, except constants."""
        own = {*self.inputs, *self.producers}
        used = dict.fromkeys(itertools.chain(self.consumers, self.outputs))
        return tuple(v for v in used if v not in own and v.constant is None and not v.is_state)

    def all_nodes(self) -> Iterator[Node]:
        """The nodes of this graph and of every subgraph."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs.values():
                yield from graph.all_nodes()

    def all_graphs(self) -> Iterator[Graph]:
        """This graph and every subgraph."""
        yield self
        for node in self.all_nodes():
            yield from node.subgraphs.values()

    def ancestors(self, values: Iterable[Value]) -> tuple[Node, ...]:
        """The nodes that these values depend on, in topological order."""
        needed: set[Node] = set()
        worklist = list(values)
        while worklist:
            node = self.producers.get(worklist.pop())
            if node is not None and node not in needed:
                needed.add(node)
                worklist.extend(node.reads)
        return tuple(node for node in self.nodes if node in needed)

    def substituted(self, values: Mapping[Value, Value]) -> Graph:
        """A copy with some values swapped for others. Nodes that touch none of them are shared."""

        def touches(node: Node) -> bool:
            return bool(node.subgraphs) or any(v in values for v in (*node.inputs, *node.outputs))

        return replace(
            self,
            nodes=tuple(node.substituted(values) if touches(node) else node for node in self.nodes),
            inputs=tuple(values.get(value, value) for value in self.inputs),
            outputs=tuple(values.get(value, value) for value in self.outputs),
        )

    def __repr__(self) -> str:
        return f"Graph({self.name!r}, {len(self.nodes)} nodes)"
