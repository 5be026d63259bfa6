"""Finding nodes, inputs, outputs and weights by name, wherever they are folded or nested."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from shapestep.errors import UsageError
from shapestep.ir import Graph, Module, Node, Value
from shapestep.text import printable, shorten
from shapestep_widgets.view_state import Json, ViewState

MOST_MATCHES = 40


@dataclass(frozen=True, eq=False)
class _Entry:
    kind: str
    """An op, or "Input", "Output" or "Weight"."""
    names: tuple[str, ...]
    """The one to show, then all others."""
    node: Node | None
    tensor: Value | None = None
    place: str = ""

    @cached_property
    def source(self) -> str:
        return str(self.node.source or "") if self.node and not self.tensor else ""

    @cached_property
    def text(self) -> str:
        return " ".join([self.kind, *self.names, self.source]).lower()

    def rank(self, query: str) -> tuple[int, bool]:
        """Whole names, then ops, parts of names and beginnings. Weights come last in each."""
        names = [name.lower() for name in self.names]
        parts = [part for name in names for part in re.split(r"[/.:;]", name)]
        tests = (
            query in names,
            self.tensor is None and self.kind.lower() in (query, *query.split()),
            query in parts,
            any(each.startswith(query) for each in (self.kind.lower(), *names, *parts)),
            True,
        )
        return tests.index(True), self.kind == "Weight"


def _entries(graph: Graph, module: Module, place: str = "") -> Iterator[_Entry]:
    for kind, values in (("Input", graph.inputs), ("Output", graph.outputs)) if not place else ():
        yield from (_Entry(kind, (module.alias_of(value), value.name), None, value) for value in values)
    for node in graph.nodes:
        yield _Entry(node.op, (node.known_as, *(value.name for value in node.results)), node, place=place)
        weights = (value for value in node.inputs if value is not None and value.constant is not None)
        yield from (_Entry("Weight", (value.name,), node, value, place) for value in weights)
        for key, inner in node.subgraphs.items():
            yield from _entries(inner, module, f"in {key}")


def _index(view_state: ViewState) -> Sequence[_Entry]:
    """What is drawn, then the rest of the model."""
    versions = view_state.canvas.versions()

    def build() -> list[_Entry]:
        unique: dict[object, _Entry] = {}
        for graph, module in {version.graph: version.loaded.module for version in versions}.items():
            owner = "" if module is view_state.now.module else f"in {module.name}"
            # Only the first model has a timeline on which to step into a subgraph.
            for entry in (each for each in _entries(graph, module) if not (owner and each.place)):
                key = entry.kind, entry.tensor or (entry.node and entry.node.id)
                unique.setdefault(key, replace(entry, place=owner) if owner else entry)
        return list(unique.values())

    return view_state.memo("index", [version.graph for version in versions], build)


def search(view_state: ViewState, text: str) -> Json:
    """Whatever holds every word of the text, the best match first."""
    query = text.strip().lower()
    words = query.split()
    found = [entry for entry in _index(view_state) if all(word in entry.text for word in words)]
    found.sort(key=lambda entry: entry.rank(query))
    return {
        "total": len(found),
        "matches": [
            {
                "kind": printable(entry.kind),
                "name": shorten(entry.names[0], 120),
                "place": printable(entry.place),
                "source": entry.source,
                "target": {
                    "node": entry.node and entry.node.id,
                    "tensor": entry.tensor and entry.tensor.name,
                },
            }
            for entry in found[:MOST_MATCHES]
        ],
    }


def reveal(view_state: ViewState, node: int | None = None, tensor: str | None = None) -> None:
    """Select a node, one of its operands, or with no node an input or an output, and bring it into view."""
    found = None if node is None else view_state.node(node)
    graphs = (version.graph for version in view_state.canvas.versions())
    values = found.inputs if found else (value for g in graphs for value in (*g.inputs, *g.outputs))
    item = (
        found if tensor is None else next((value for value in values if value and value.name == tensor), None)
    )
    if item is None:
        raise UsageError("That tensor is not in the graph at this step.")
    view_state.reveal(item, found)
    if found and view_state.selected is not item:
        raise UsageError(
            f"{found.label} is in a subgraph that does not run at these inputs. "
            "Change or clear the flag or the size that decides it."
        )


COMMANDS = (search, reveal)
