"""A graph under construction: its nodes and names, and what inference knows of it so far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from shapestep.dims import Dim, Shape, Solver
from shapestep.errors import ShapeError, UsageError
from shapestep.infer import SymbolTable, Trace, Walk
from shapestep.ir import Graph, Module, Node, Value
from shapestep.ops import Fact


class Draft:
    """Each node is inferred as it is added. A node that fails is kept, so that it can be debugged."""

    def __init__(self, name: str, opset: int) -> None:
        self.opsets = {"onnx": opset}
        self.nodes: list[Node] = []
        self.patterns: dict[Value, Shape] = {}
        """The shape of each input and parameter."""
        self.renamed: dict[Value, str] = {}
        self.places: dict[Dim, tuple[Value, int]] = {}
        """For each formula, the first tensor and axis that have that size."""
        self.measured: dict[Dim, Value] = {}
        """The sizes that the graph computes already."""
        self._scopes: list[str] = []
        self._uses: dict[str, int] = {}
        self._failures: dict[Value, str] = {}
        empty = Graph((), (), (), name)
        self.module = Module("onnx", empty, name, self.opsets)
        self._walk = Walk(self.module, Trace(empty, Solver()), SymbolTable(()))

    @property
    def path(self) -> str:
        """The prefix of names in the current scope."""
        return self._scopes[-1] + "/" if self._scopes else ""

    def new_name(self, wanted: str) -> str:
        """A name in the current scope that nothing has yet."""
        name = stem = self.path + wanted
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name

    def exact_name(self, wanted: str) -> str:
        if not wanted or not isinstance(wanted, str):
            raise UsageError(f"{wanted!r} is no name. Give some text, such as 'x'.")
        if self.path + wanted in self._uses:
            raise UsageError(f"The name {self.path + wanted!r} is taken. Choose another, or open a scope.")
        return self.new_name(wanted)

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        self._scopes.append(self.new_name(name))
        try:
            yield
        finally:
            self._scopes.pop()

    @contextmanager
    def subgraph(self) -> Iterator[list[Node]]:
        """Collect the nodes of a body apart. What is made inside is out of reach afterwards."""
        facts = self._walk.trace.facts
        outer, count = (self.nodes, self.places, self.measured, self._walk), len(facts)
        self.nodes, self.places, self.measured = [], dict(self.places), dict(self.measured)
        # A branch may never run, so what it requires says nothing about the sizes around it.
        trace = Trace(self.module.graph, self._walk.solver.fork(), facts=facts)
        self._walk = Walk(self.module, trace, self._walk.symbols.for_trial(), learns=False)
        try:
            yield self.nodes
        finally:
            self.nodes, self.places, self.measured, self._walk = outer
            for value in list(facts)[count:]:
                if value not in self.patterns:
                    del facts[value]

    def declare(self, value: Value, fact: Fact) -> None:
        self._walk.trace.facts[value] = fact
        for axis, dim in enumerate(fact.shape or ()):
            if not isinstance(dim, int):
                self.places.setdefault(dim, (value, axis))

    def add(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attrs: Mapping[str, Any] | None = None,
        outputs: int = 1,
        dialect: str = "onnx",
    ) -> list[Value]:
        name = self.new_name(op)
        results = [Value(name if outputs == 1 else f"{name}:{index}") for index in range(outputs)]
        version = self.opsets.setdefault(dialect, 1)
        self.append(Node(op, tuple(inputs), tuple(results), attrs or {}, name, dialect, version))
        return results

    def append(self, node: Node) -> None:
        with np.errstate(all="ignore"):
            step = self._walk.infer_node(node)
        self.nodes.append(node)
        inherited = next((self._failures[value] for value in node.reads if value in self._failures), None)
        failure = inherited or (step.failure and f"{node.label} fails: {step.failure}")
        for value, fact in zip(node.outputs, step.outputs):
            if value is not None:
                self.declare(value, fact)
                if failure:
                    self._failures[value] = failure

    def sees(self, value: Value) -> bool:
        return value.constant is not None or value in self._walk.trace.facts

    def fact(self, value: Value) -> Fact:
        return self._walk.trace.fact(value)

    def shape(self, value: Value) -> Shape:
        shape = self.fact(value).shape
        if shape is None:
            why = self._failures.get(value, "its rank depends on data. Reshape it to a known rank")
            raise ShapeError(f"{value.name!r} has no shape, since {why}.")
        return shape
