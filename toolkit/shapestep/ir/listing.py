"""A graph as text, one node a line, with each subgraph indented under its node."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from shapestep.ir import Graph, Node, Value
from shapestep.ir.literals import SPELT_OUT, literal_text
from shapestep.text import printable, short_name, shorten

PLAIN_NAME = r"[\w…/.]+(?::+[\w/.]+)*"
"""The names that need no quotes."""

_LONGEST_NAME, _LONGEST_ATTRIBUTE = 48, 60


class Listing:
    """Lines count from 1. A model's text cannot start a line of its own."""

    def __init__(
        self,
        graph: Graph,
        heading: Iterable[str],
        type_of: Callable[[Value], str | None],
        removed: Mapping[int | None, Sequence[Node]] | None = None,
    ) -> None:
        """`removed` has nodes to show as comments, by the id of the node after them; None is the end."""
        self.lines = [f"# {printable(text)}" for text in heading]
        self.node_at: dict[int, Node] = {}
        self.line_of: dict[int, int] = {}
        """By node id."""
        self.values: dict[str, Value] = {}
        """By the names that stand here, which are short and unique."""
        self._names: dict[Value, str] = {}
        self._type_of, self._removed = type_of, removed or {}
        self.first_line = len(self.lines) + 1
        self._write_graph(graph, "")

    @property
    def text(self) -> str:
        return "\n".join([*self.lines, ""])

    def _write_graph(self, graph: Graph, indent: str) -> None:
        self.lines += [f"{indent}input {self._typed(value)}" for value in graph.inputs]
        for node in graph.nodes:
            self._write_removed(node.id, indent)
            self._write_node(node, indent)
            self.node_at[len(self.lines)] = node
            for key, inner in node.subgraphs.items():
                self.lines.append(f"{indent}    graph {_quoted(key)}:")
                self._write_graph(inner, indent + " " * 8)
        if not indent:
            self._write_removed(None, indent)
        self.lines.append(f"{indent}return {', '.join(map(self._operand, graph.outputs))}")

    def _write_removed(self, before: int | None, indent: str) -> None:
        for node in self._removed.get(before, ()):
            self._write_node(node, f"{indent}# removed: ")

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
        return f"{self._name(value)} ⟨{'×'.join(map(str, weights.shape))}⟩"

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
