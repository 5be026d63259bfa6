"""Cutting some nodes out of a model as a model of their own, with the dims at the cut still symbolic."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shapestep.compare.case import Case
from shapestep.dims import Dim, Expr, Shape, identifier, substitute, symbol, symbols_of
from shapestep.infer import Inputs
from shapestep.infer.naming import declared_shapes
from shapestep.ir import Declared, Graph, Module, Node, Value
from shapestep.ops import Datum, Fact


class Cutter:
    """Makes parts of one case. A tensor that a part reads from outside becomes its input."""

    def __init__(self, case: Case, tensors: Mapping[Value, Datum]) -> None:
        self.case, self.graph = case, case.graph
        self.tensors = tensors
        """The contents that the new inputs are fed. Without any they are made from the seed."""
        self._trace = case.inference.symbolic.trace

    def fact(self, value: Value) -> Fact:
        # Not the settled fact: that is simplified under requirements which these sizes may break.
        return self._trace.fact(value)

    def closed(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        """These nodes and the shape arithmetic that they need, which a constant would freeze."""
        kept = set(nodes)
        pending = list(kept)
        while pending:
            for value in pending.pop().reads:
                source = self.graph.producers.get(value)
                if source is not None and source not in kept and not self._can_cut(value):
                    kept.add(source)
                    pending.append(source)
        return tuple(node for node in self.graph.nodes if node in kept)

    def frontier(self, nodes: Collection[Node]) -> list[Value]:
        """What the nodes read and do not make, the model's own inputs first."""
        read = Graph(tuple(nodes), (), ()).captures
        own = set(read).intersection(self.graph.inputs)
        return [*(value for value in self.graph.inputs if value in own), *(v for v in read if v not in own)]

    def ends(self, nodes: Sequence[Node]) -> list[Value]:
        """The model's outputs that the nodes make, and the results of those nodes that nothing reads."""
        part = Graph(tuple(nodes), (), ())
        outputs = [value for value in self.graph.outputs if value in part.producers]
        used = {*part.consumers, *outputs}
        return [*outputs, *(v for node in nodes if used.isdisjoint(node.results) for v in node.results)]

    def part(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> Case:
        """The case of a closed set of nodes."""
        frontier, inputs = self.frontier(nodes), self.case.inputs
        constants = {v: data for v in frontier if v in self.graph.producers and (data := self.fact(v).data)}
        naming = _Naming(self.case)
        shapes = {value: self._shape(value, naming) for value in frontier if value not in constants}
        stand_ins = {value: self._input(value, shape) for value, shape in shapes.items()}
        for value, data in constants.items():
            stand_ins[value] = replace(value, declared=Declared(data.dtype, data.shape), constant=data)
        for value in (value for node in nodes for value in node.results):
            stand_ins[value] = replace(value, declared=self._loosely_declared(value))
        graph = replace(self.graph, nodes=tuple(nodes), inputs=tuple(shapes), outputs=tuple(outputs))
        module = self.case.module.with_graph(graph.substituted(stand_ins))
        kept = naming.used.intersection(inputs.symbols)
        bindings = {name: size for name, size in naming.sizes.items() if name in naming.used}
        assumptions = tuple(c for c in inputs.assumptions if symbols_of(c) <= kept)
        names = {value.name for value in shapes}
        values = {name: array for name, array in inputs.values.items() if name in names}
        feeds = {name: datum for name, datum in self.case.feeds.items() if name in names}
        feeds |= {v.name: self.tensors[v] for v in shapes if v in self.tensors and v.default is None}
        return Case(
            Inputs(module, declared_shapes(module), bindings, assumptions, values), feeds, self.case.seed
        )

    def _can_cut(self, value: Value) -> bool:
        fact = self.fact(value)
        if fact.data is not None:
            return True
        is_known = fact.dtype is not None and fact.shape is not None
        is_plain = fact.formulas is None and fact.sequence is None and fact.present is True
        return is_plain and (is_known or isinstance(self.tensors.get(value), np.ndarray))

    def _shape(self, value: Value, naming: _Naming) -> Shape | None:
        datum = self.tensors.get(value)
        actual = datum.shape if isinstance(datum, np.ndarray) else None
        own = value not in self.graph.producers
        shape = self.case.inference.symbolic.inputs.shapes[value.name] if own else self.fact(value).shape
        if shape is None:
            return actual
        return tuple(naming.dim(dim, actual and actual[axis]) for axis, dim in enumerate(shape))

    def _input(self, value: Value, shape: Shape | None) -> Value:
        datum, dtype = self.tensors.get(value), self.fact(value).dtype
        if dtype is None and isinstance(datum, np.ndarray):
            dtype = datum.dtype
        dims = None if shape is None else tuple(dim if isinstance(dim, int) else str(dim) for dim in shape)
        return replace(value, declared=replace(value.declared, dtype=dtype, shape=dims))

    def _loosely_declared(self, value: Value) -> Declared:
        """A result's type without the file's dim names, which may now mean something else."""
        fact, declared = self.fact(value), value.declared
        if fact.sequence is not None:
            return Declared(fact.dtype, None, "sequence" if declared.kind == "tensor" else declared.kind)
        shape = declared.shape if fact.shape is None else fact.shape
        dims = None if shape is None else tuple(dim if isinstance(dim, int) else None for dim in shape)
        return replace(declared, dtype=declared.dtype if fact.dtype is None else fact.dtype, shape=dims)


class _Naming:
    """A symbol for each formula at a cut, and the size that it has in this case."""

    def __init__(self, case: Case) -> None:
        self.sizes = dict(case.sizes)
        self.used: set[str] = set()
        self._taken = {*case.inputs.symbols, *case.inference.symbolic.data_symbols}
        self._names: dict[Expr, str] = {}

    def dim(self, dim: Dim, actual: object) -> Dim:
        if isinstance(dim, int):
            return dim
        if dim not in self._names:
            name = self._names[dim] = dim.name or identifier(min(symbols_of(dim)), self._taken)
            self._taken.add(name)
            size = actual if isinstance(actual, int) else substitute(dim, self.sizes)
            if isinstance(size, int):
                self.sizes[name] = size
        self.used.add(self._names[dim])
        return symbol(self._names[dim])


def nearest_ancestors(graph: Graph, node: Node, count: int) -> list[Node]:
    """A node and the nodes that it depends on most directly, `count` in all."""
    found = {node: None}
    order = [node]
    for current in order:
        for source in filter(None, map(graph.producers.get, current.reads)):
            if source not in found and len(order) < count:
                found[source] = None
                order.append(source)
    return order


def bypassed(case: Case, node: Node) -> Case | None:
    """The case without a node whose one result has the type and the shape of one of its operands."""
    graph, fact = case.graph, case.inference.symbolic.trace.fact
    if len(node.results) != 1 or (result := node.results[0]) in graph.outputs or fact(result).shape is None:
        return None
    alike = (v for v in node.inputs if v and not v.constant and v.quantized_like(result))
    wanted = fact(result).dtype, fact(result).shape
    source = next((value for value in alike if (fact(value).dtype, fact(value).shape) == wanted), None)
    if source is None:
        return None
    rest = replace(graph, nodes=tuple(n for n in graph.nodes if n is not node)).substituted({result: source})
    shorter = replace(case, inputs=replace(case.inputs, module=case.module.with_graph(rest)))
    return Cutter(shorter, {}).part(rest.ancestors(rest.outputs), rest.outputs)


def counterpart(other: Module, part: Graph, links: Mapping[str, str]) -> Module | None:
    """The piece of a second model between the tensors that correspond to a part's inputs and outputs."""
    graph = other.graph
    ports = {value: graph.values.get(links.get(value.name, "")) for value in (*part.inputs, *part.outputs)}
    found = {ours: theirs for ours, theirs in ports.items() if theirs is not None}
    if len(set(found.values())) < len(ports):
        return None
    stand_ins = {found[v]: replace(found[v], declared=v.declared, constant=None) for v in part.inputs}
    if any(found[value].declared.dtype not in (None, value.declared.dtype) for value in part.inputs):
        return None
    rest = replace(graph, nodes=tuple(n for n in graph.nodes if stand_ins.keys().isdisjoint(n.results)))
    outputs = tuple(found[value] for value in part.outputs)
    piece = replace(graph, nodes=rest.ancestors(outputs), inputs=tuple(stand_ins), outputs=outputs)
    return None if piece.captures else other.with_graph(piece.substituted(stand_ins))
