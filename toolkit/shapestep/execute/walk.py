"""The execution walk: call each node's kernel in turn, and free each value after its last use."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from shapestep.errors import RunError, ShapestepError
from shapestep.execute.blame import kernel_error
from shapestep.ir import Graph, Module, Node, Value, Weights
from shapestep.ir.weight_cache import CACHE
from shapestep.ops import Datum, Op, OpTable, RunContext
from shapestep.ops.core.run_context import SMALLEST_SPARE
from shapestep_kernels.arrays import Array

Watcher: TypeAlias = Callable[["Frame", Op, float], None]
"""Called after each node, in subgraphs too, with the seconds it took. It stops the run by raising."""


class Plan:
    """What is computed once for all runs of a graph: each node's op, and the liveness of its values."""

    def __init__(self, module: Module, graph: Graph, table: OpTable, ops: list[Op] | None = None) -> None:
        self.table = table
        self.module = module
        self.graph = graph
        self.ops = ops or [table.resolve(node, module) for node in graph.nodes]
        self.dying: dict[Node, list[Value]] = {}
        """For each node, the values whose last use it is."""
        live, weights = {*graph.inputs, *graph.outputs}, set[Weights]()
        defined = {value for node in graph.nodes for value in node.outputs}
        for node in reversed(graph.nodes):
            dying = self.dying[node] = []
            for value in (*node.outputs, *node.reads):
                if value is not None and value not in live:
                    live.add(value)
                    if value.constant is not None:
                        weights.add(value.constant)
                    elif value in defined:
                        dying.append(value)
        self.caches_weights = sum(each.nbytes for each in weights) <= CACHE.budget
        """Weights beyond the budget would only evict each other, so each run then streams them."""
        self._inner: dict[Graph, Plan] = {}

    def inner(self, graph: Graph) -> Plan:
        if graph not in self._inner:
            self._inner[graph] = Plan(self.module, graph, self.table)
        return self._inner[graph]


@dataclass
class Run:
    """What all the frames of one run share."""

    rng: np.random.Generator
    watchers: list[Watcher] = field(default_factory=list)
    resources: dict[Hashable, Any] = field(default_factory=dict)
    reuses_buffers: bool = True
    """Whether a kernel may overwrite an input at its last use. Off when tensors are kept to look at."""


class Frame:
    """One execution of one graph, with its live values. Ops see it as their `Machine`."""

    def __init__(
        self, plan: Plan, inputs: Sequence[Datum], run: Run, outer: Frame | None = None, label: str = ""
    ) -> None:
        self.plan = plan
        self.run = run
        self.outer = outer
        self.depth: int = 0 if outer is None else outer.depth + 1
        self.label = label
        self.rng = run.rng
        self.resources = run.resources
        self.values = {value: _read_only(datum) for value, datum in zip(plan.graph.inputs, inputs)}
        if outer is not None:
            self.values.update({value: _read_only(outer.datum(value)) for value in plan.graph.captures})
        self._given = len(self.values)

    def finish(self) -> list[Datum]:
        """Run every node, and return the graph's outputs."""
        with np.errstate(all="ignore"):
            for op in self.plan.ops:
                self.execute(op)
                for value in self.plan.dying[op.node]:
                    del self.values[value]
        return [self.datum(value) for value in self.plan.graph.outputs]

    def execute(self, op: Op) -> None:
        node, values = op.node, self.values
        inputs = [values[value] if value in values else value and self.datum(value) for value in node.inputs]
        context = RunContext(node, inputs, self, op.memo)
        start = time.perf_counter()
        try:
            results = op.evaluate(context)
        except ShapestepError:
            raise
        except Exception as error:
            raise kernel_error(error, op, context.inputs, self.plan.table, self.label) from error
        seconds = time.perf_counter() - start
        if len(results) < len(node.outputs) and any(node.outputs[len(results) :]):
            raise RunError(
                f"{node.label} has {len(node.outputs)} outputs, but its kernel gives {len(results)}."
            )
        for value, datum in zip(node.outputs, results):
            if value is not None:
                values[value] = datum
        for watcher in self.run.watchers:
            watcher(self, op, seconds)

    def datum(self, value: Value) -> Datum:
        if value.constant is not None:
            return value.constant.array if self.plan.caches_weights else value.constant.transient()
        if value.is_state and value not in self.values:
            self.values[value] = _read_only(_initial_state(value))
        return self.values[value]

    def run_graph(self, graph: Graph, inputs: Sequence[Datum], label: str) -> list[Datum]:
        return Frame(self.plan.inner(graph), inputs, self.run, self, label).finish()

    def may_overwrite(self, node: Node, index: int) -> bool:
        value = node.inputs[index]
        if value is None or not self.run.reuses_buffers or value not in self.plan.dying.get(node, ()):
            return False
        array = self.values[value]
        if not isinstance(array, np.ndarray) or array.nbytes < SMALLEST_SPARE:
            return False
        if not array.flags.writeable or node.inputs.count(value) > 1:
            return False
        # What was given to the frame comes first, and is never a view of what was computed in it.
        computed = islice(reversed(self.values.values()), len(self.values) - self._given)
        sharing = 0
        for datum in computed:
            for item in datum if isinstance(datum, list) else (datum,):
                sharing += item is not None and np.may_share_memory(array, item)
        return sharing == 1


def arrays_in(datum: Datum) -> Iterator[Array]:
    if datum is not None:
        yield from datum if isinstance(datum, list) else (datum,)


def _read_only(datum: Datum) -> Datum:
    """A view that no kernel will overwrite, for data that belongs to the caller."""
    views = [array.view() for array in arrays_in(datum)]
    for view in views:
        view.flags.writeable = False
    return views if isinstance(datum, list) else next(iter(views), None)


def _initial_state(value: Value) -> Datum:
    shape = [dim if isinstance(dim, int) else 1 for dim in value.declared.shape or ()]
    zero = 0 if value.quantization is None else value.quantization.zero_point.flat[0]
    return np.full(shape, zero, value.declared.dtype)
