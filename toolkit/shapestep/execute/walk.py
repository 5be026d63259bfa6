"""The execution walk: call each node's kernel in turn, and free what nothing will read again."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from shapestep.errors import RunError
from shapestep.ir import Graph, Module, Node, Value
from shapestep.ops import Broken, Call, Datum, Op, resolve

_SMALLEST_REUSED_BYTES = 1 << 15


class Plan:
    """What can be settled before any run of a graph: each node's op, and when each value dies."""

    def __init__(self, module: Module, graph: Graph) -> None:
        self.module = module
        self.graph = graph
        self.ops = [resolve(node, module) for node in graph.nodes]
        last_use = {value: node for node in graph.nodes for value in (*node.results, *node.reads)}
        self.dying: dict[Node, list[Value]] = {node: [] for node in graph.nodes}
        for value in graph.producers.keys() - set(graph.outputs):
            self.dying[last_use[value]].append(value)
        self._inner: dict[Graph, Plan] = {}

    def inner(self, graph: Graph) -> Plan:
        if graph not in self._inner:
            self._inner[graph] = Plan(self.module, graph)
        return self._inner[graph]


class Run:
    """What all the frames of one run share."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.resources: dict[Hashable, Any] = {}


class Frame:
    """One pass through one graph. It is the `Machine` of that graph's calls."""

    def __init__(self, plan: Plan, inputs: Sequence[Datum], run: Run, outer: Frame | None = None) -> None:
        self.plan = plan
        self.run = run
        self.rng = run.rng
        self.resources = run.resources
        self.values = {value: _read_only(datum) for value, datum in zip(plan.graph.inputs, inputs)}
        if outer is not None:
            self.values.update({value: _read_only(outer.datum(value)) for value in plan.graph.captures})

    def finish(self) -> list[Datum]:
        """Run every node, and return the graph's outputs."""
        with np.errstate(all="ignore"):
            for op in self.plan.ops:
                self.execute(op)
                for value in self.plan.dying[op.node]:
                    del self.values[value]
        return [self.datum(value) for value in self.plan.graph.outputs]

    def execute(self, op: Op) -> None:
        node = op.node
        inputs = [value and self.datum(value) for value in node.inputs]
        try:
            results = op.evaluate(Call(node, inputs, self, op.memo))
        except (Broken, ValueError, IndexError) as error:
            shapes = " and ".join(str(list(x.shape)) for x in inputs if isinstance(x, np.ndarray))
            raise RunError(f"{node.label} failed on {shapes}: {error}.") from error
        for value, datum in zip(node.outputs, results):
            if value is not None:
                self.values[value] = datum

    def datum(self, value: Value) -> Datum:
        if value.constant is not None:
            return value.constant.array
        if value.is_state and value not in self.values:
            self.values[value] = _initial_state(value)
        return self.values[value]

    def run_graph(self, graph: Graph, inputs: Sequence[Datum], label: str) -> list[Datum]:
        return Frame(self.plan.inner(graph), inputs, self.run, self).finish()

    def may_overwrite(self, node: Node, index: int) -> bool:
        value = node.inputs[index]
        array = self.values.get(value) if value in self.plan.dying[node] and value else None
        if not isinstance(array, np.ndarray) or array.nbytes < _SMALLEST_REUSED_BYTES:
            return False
        others = (
            item
            for other, datum in self.values.items()
            if other is not value and datum is not None
            for item in (datum if isinstance(datum, list) else (datum,))
        )
        is_sole_use = array.flags.writeable and node.inputs.count(value) == 1
        return is_sole_use and not any(np.may_share_memory(array, other) for other in others)


def _read_only(datum: Datum) -> Datum:
    """A view that no kernel will overwrite, for data that belongs to the caller."""
    if datum is None:
        return None
    views = [array.view() for array in (datum if isinstance(datum, list) else [datum])]
    for view in views:
        view.flags.writeable = False
    return views if isinstance(datum, list) else views[0]


def _initial_state(value: Value) -> Datum:
    shape = [dim if isinstance(dim, int) else 1 for dim in value.declared.shape or ()]
    zero = 0 if value.quantization is None else value.quantization.zero_point.flat[0]
    return np.full(shape, zero, value.declared.dtype)
