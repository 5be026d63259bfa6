"""A graph as text, one node a line, with each subgraph indented under its node."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from shapestep.ir.graph import Graph, Node
from shapestep.ir.literals import SPELT_OUT, extent_text, literal_text
from shapestep.ir.value import Value
from shapestep.markup import element, notebook_html
from shapestep.text import printable, short_name, shorten

PLAIN_NAME = r"[\w…/.]+(?::+[\w/.]+)*"
"""The names that need no quotes."""

_LONGEST_NAME, _LONGEST_ATTRIBUTE = 48, 60


class ListingText(str):
    """A listing as a string that a prompt or a notebook shows line by line, without quotes."""

    def __repr__(self) -> str:
        return self.rstrip("\n")

    def _repr_html_(self) -> str:
        return notebook_html(element("pre", self))

    def to_dict(self) -> dict[str, list[str]]:
        return {"lines": self.splitlines()}


class Listing:
    """The graph in SSA form. Lines count from 1. Names are escaped, so none can fake a line."""

    def __init__(
        self,
        graph: Graph,
        heading: Iterable[str],
        type_of: Callable[[Value], str | None],
        removed: Mapping[int | None, Sequence[Node]] | None = None,
    ) -> None:
        """`removed` has old nodes to show as comments, by the id of the node after them; None is the end."""
        self.lines = [f"# {printable(text)}" for text in heading]
        self.node_at: dict[int, Node] = {}
        self.line_of: dict[int, int] = {}
        """The line of each node, by its id."""
        self.values: dict[str, Value] = {}
        """Each value by its name in this listing, which is short and unique."""
        self._names: dict[Value, str] = {}
        self._type_of, self._removed = type_of, removed or {}
        self.first_line = len(self.lines) + 1
        self._write_graph(graph, "")

    @property
    def text(self) -> ListingText:
        return ListingText("\n".join([*self.lines, ""]))

    def _write_graph(self, graph: Graph, indent: str) -> None:
        self.lines += [f"{indent}input {self._typed(value)}" for value in graph.inputs]
        for node in graph.nodes:
            self._write_removed(node.id, indent)
            self._write_node(node, indent)
            self.line_of[node.id] = len(self.lines)
            self.node_at[len(self.lines)] = node
            for key, inner in node.subgraphs.items():
                self.lines.append(f"{indent}    graph {_quoted(key)}:")
                self._write_graph(inner, indent + " " * 8)
        if not indent:
            self._write_removed(None, indent)
        self.lines.append(f"{indent}return {', '.join(map(self._operand, graph.outputs))}")

    def _write_removed(self, before: int | None, indent: str) -> None:
        for node in self._removed.get(before, ()):
            self._write_node(node, f"{indent}# {'was' if node.id == before else 'removed'}: ")

    def _write_node(self, node: Node, prefix: str) -> None:
        operands = [self._operand(value) for value in node.inputs]
        operands += [
            f"{_quoted(key)}={_attribute(item)}"
            for key, item in node.attrs.items()
            if item is not None and not isinstance(item, Graph)
        ]
        results = ", ".join(map(self._typed, node.results)) or "_"
        is_named_apart = node.name and not any(node.name in value.name for value in node.results)
        note = f"  # {short_name(node.name, _LONGEST_NAME)}" if is_named_apart else ""
        self.lines.append(f"{prefix}{results} = {_quoted(node.op)}({', '.join(operands)}){note}")
        self.line_of.setdefault(node.id, len(self.lines))

    def _typed(self, value: Value) -> str:
        known = self._type_of(value)
        return f"{self._name(value)}: {known}" if known else self._name(value)

    def _operand(self, value: Value | None) -> str:
        if value is None:
            return "None"
        if (weights := value.constant) is None:
            return self._name(value)
        if weights.size <= SPELT_OUT and weights.dtype.kind != "O":
            return literal_text(weights)
        return f"{self._name(value)} {extent_text(weights)}"

    def _name(self, value: Value) -> str:
        if value not in self._names:
            name = short_name(value.name, _LONGEST_NAME)
            while name in self.values:
                name = f"{name}…{len(self._names)}"
            self.values[name], self._names[value] = value, _quoted(name)
        return self._names[value]


def _quoted(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) else json.dumps(printable(name), ensure_ascii=False)


def _attribute(item: object) -> str:
    text = shorten(literal_text(item), _LONGEST_ATTRIBUTE)
    return _quoted(text) if isinstance(item, str | bytes) else text
