"""A whole model file: the graph being debugged and everything around it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from shapestep.errors import unknown_name
from shapestep.ir.graph import Graph, Node
from shapestep.ir.name_patterns import is_pattern, matching
from shapestep.ir.value import Value

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Function:
    """An op that is defined by a graph."""

    instantiate: Callable[[Node], Graph]
    """A fresh body for one call, with that node's attributes filled in and one input for each of its own."""
    native: object = None


@dataclass(frozen=True, eq=False)
class Origin:
    """What a module was when it was read from a path."""

    graph: Graph
    stamps: Mapping[Path, object]
    """Tells the version of each of its files."""


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    """What a reader returns and a writer takes."""

    format: str
    """The name of its entry in `formats.FORMATS`."""
    graph: Graph
    name: str = "model"
    opsets: Mapping[str, int] = field(default_factory=dict)
    """The version of each ONNX domain, by dialect."""
    functions: Mapping[tuple[str, str], Function] = field(default_factory=dict)
    """The model's own functions, by dialect and op."""
    signature: str | None = None
    """The key of the entry point that `graph` is."""
    signatures: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The signature's names for inputs, to their tensor names."""
    output_aliases: Mapping[str, str] = field(default_factory=dict)
    conditions: tuple[str, ...] = ()
    """What the file itself demands of its input dims, as formulas over their names."""
    symbol_synonyms: Mapping[str, str] = field(default_factory=dict)
    """The exporter's names for input dims that the reader named anew, such as `s53` for `height`."""
    path: Path | None = None
    native: object = None
    origin: Origin | None = None

    @property
    def is_as_read(self) -> bool:
        """Whether loading `path` gave this very graph, and not one that was since rewritten."""
        return self.path is not None and self.origin is not None and self.origin.graph is self.graph

    def with_graph(self, graph: Graph) -> Module:
        return replace(self, graph=graph)

    def alias_of(self, value: Value) -> str:
        """The shortest name by which users know an input or an output."""
        aliases = (*self.aliases.items(), *self.output_aliases.items())
        return next((alias for alias, name in aliases if name == value.name), value.name)

    def input_named(self, name: str) -> Value:
        """An input by its tensor name or its signature alias."""
        inputs = {value.name: value for value in self.graph.inputs}
        found = inputs.get(name) or inputs.get(self.aliases.get(name, name))
        if found is None:
            raise unknown_name("input", name, map(self.alias_of, self.graph.inputs))
        return found

    def inputs_named(self, pattern: str) -> list[Value]:
        """The inputs that a name or a pattern such as `past.{0..29}.*` stands for."""
        inputs = {self.alias_of(value): value for value in self.graph.inputs}
        if not is_pattern(pattern) or pattern in self.graph.values:
            return [self.input_named(pattern)]
        return [inputs[name] for name in matching("input", pattern, inputs)]

    def by_input(self, given: Mapping[str, _T]) -> dict[Value, _T]:
        """What a user gave for names or patterns, by input. Of two entries for one input, the later wins."""
        return {value: item for pattern, item in given.items() for value in self.inputs_named(pattern)}

    def __repr__(self) -> str:
        return f"Module({self.name!r}, {self.format}, {len(self.graph.nodes)} nodes)"
