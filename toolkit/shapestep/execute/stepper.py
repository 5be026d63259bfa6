"""Running one node at a time, with any earlier tensor on demand within a memory budget."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from shapestep.errors import Cancelled, FileChangedError, InternalError, RunError, ShapestepError
from shapestep.execute.cost import NodeCost
from shapestep.execute.runner import Setting
from shapestep.execute.walk import Frame, Plan, Run, arrays_in
from shapestep.execute.watchers import ShapeCheck, measured_cost
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Datum, Op
from shapestep.progress import Progress, unwatched

DEFAULT_BUDGET = 1 << 29
"""Bytes of tensors kept for stepping back. Live tensors are always kept, and do not count."""

MOST_INNER_STEPS = 5000


@dataclass(eq=False)
class InnerStep:
    """One node of one iteration of a subgraph, with all the tensors of that iteration."""

    op: Op
    graph: Graph
    label: str
    cost: NodeCost
    data: dict[Value, Datum]
    inner: list[InnerStep] = field(default_factory=list)


class _LimitReached(Exception):
    """The recording of a subgraph has reached its limit."""


class Stepper:
    def __init__(
        self,
        plan: Plan,
        setting: Setting,
        *,
        seed: int = 0,
        supplied: Mapping[Value, Datum] | None = None,
        budget: int = DEFAULT_BUDGET,
    ) -> None:
        self.plan = plan
        self.setting = setting
        self.costs: list[NodeCost] = []
        """One for each node that has run."""
        self.cut_short: set[Node] = set()
        """The nodes for which `inside` reached a limit."""
        self.failure: str | None = None
        """Why the next node cannot run."""
        self.warnings: list[str] = []
        self.shape_check = ShapeCheck(setting.inference.trace, setting.sizes)
        self.progress: Progress = unwatched
        self._budget, self._supplied = budget, dict(supplied or {})
        self._run = Run(np.random.default_rng(seed), reuses_buffers=False)
        self._frame = Frame(plan, setting.inputs(seed), self._run)
        self._index = {node: index for index, node in enumerate(plan.graph.nodes)}
        self._dead: OrderedDict[Value, int] = OrderedDict()
        self.held_bytes = 0
        """The size of the tensors that are kept only for stepping back."""
        self._state_before: dict[Node, Run] = {}

    def run_through(self, index: int) -> None:
        """Run every node up to and including this one, or stop with `failure` set."""
        while len(self.costs) <= index and self.failure is None:
            op = self.plan.ops[len(self.costs)]
            self.progress("Running", len(self.costs), len(self.plan.ops))
            try:
                self.costs.append(self._first_run(op))
            except (Cancelled, FileChangedError):
                raise
            except (ShapestepError, InternalError) as error:
                self.failure = error.report if isinstance(error, InternalError) else str(error)
                return
            for value in self.plan.dying[op.node]:
                self._retire(value)

    def has_run(self, value: Value) -> bool:
        producer = self.plan.graph.producers.get(value)
        return producer is None or self._index[producer] < len(self.costs)

    def datum(self, value: Value) -> Datum:
        """Any value of the main graph, running or recomputing what that takes."""
        producers = self.plan.graph.producers
        if value in producers:
            self.run_through(self._index[producers[value]])
            if not self.has_run(value):
                raise RunError(f"{value.name!r} is never computed. {self.failure}")
            if value not in self._frame.values:
                self._recompute(value)
            elif value in self._dead:
                self._dead.move_to_end(value)
        return self._frame.datum(value)

    def inside(self, node: Node) -> list[InnerStep]:
        """Run a node again, and record the steps in its subgraphs: all, or as many as the limits allow."""
        self.run_through(self._index[node])
        levels: list[list[InnerStep]] = [[]]
        iterations: dict[Frame, dict[Value, Datum]] = {}
        count = held = 0

        def record(frame: Frame, op: Op, seconds: float) -> None:
            nonlocal count, held
            if (depth := frame.depth) == 0:
                return
            levels.extend([] for _ in range(depth + 1 - len(levels)))
            data = iterations.setdefault(frame, {})
            data.update({value: frame.datum(value) for value in (*op.node.reads, *op.node.results)})
            cost = measured_cost(frame, op, seconds)
            levels[depth - 1].append(InnerStep(op, frame.plan.graph, frame.label, cost, data, levels[depth]))
            levels[depth] = []
            count, held = count + 1, held + cost.bytes
            if count >= MOST_INNER_STEPS or held > self._budget:
                self.cut_short.add(node)
                raise _LimitReached

        run = copy.deepcopy(self._state_before.get(node)) or Run(self._run.rng, reuses_buffers=False)
        run.watchers = [record]
        frame = Frame(self.plan, [], run)
        frame.values.update({value: self.datum(value) for value in node.reads})
        with suppress(_LimitReached, RunError, InternalError), np.errstate(all="ignore"):
            frame.execute(self.plan.ops[self._index[node]])
        return levels[0]

    def _first_run(self, op: Op) -> NodeCost:
        node, costs = op.node, list[NodeCost]()
        if node.results and all(value in self._supplied for value in node.results):
            self._frame.values.update({value: self._supplied[value] for value in node.results})
            return measured_cost(self._frame, op, 0.0)
        if error := next((e for e in self.setting.inference.errors if e.node is node), None):
            raise RunError(error.message)
        if not op.is_pure:
            self._state_before[node] = Run(*copy.deepcopy((self._run.rng, [], self._run.resources)), False)

        def watch(frame: Frame, op: Op, seconds: float) -> None:
            if frame.outer is None:
                costs.append(measured_cost(frame, op, seconds))
            else:
                self.progress("Running", len(self.costs), len(self.plan.ops))

        self._run.watchers = [watch] if self._supplied else [watch, self.shape_check]
        self._execute(op)
        return costs[0]

    def _execute(self, op: Op) -> None:
        with np.errstate(all="ignore"):
            self._frame.execute(op)
        self._frame.values.update({v: self._supplied[v] for v in op.node.results if v in self._supplied})

    def _recompute(self, wanted: Value) -> None:
        """Run again just the nodes between what is still held and the wanted value."""
        values, producers = self._frame.values, self.plan.graph.producers
        needed, worklist = set[Node](), [wanted]
        while worklist:
            value = worklist.pop()
            if value not in values and value in producers and producers[value] not in needed:
                needed.add(producers[value])
                worklist.extend(producers[value].reads)
        nodes = sorted(needed, key=self._index.__getitem__)
        missing = {value for node in nodes for value in node.results if value not in values}
        last_use = {value: node for node in nodes for value in (*node.results, *node.reads)}
        # Dead values that these nodes read are live again, and must not be evicted before their last use.
        for value in last_use.keys() & self._dead.keys():
            self.held_bytes -= self._dead.pop(value)
            missing.add(value)
        self._run.watchers = []
        for node in nodes:
            self._execute(self.plan.ops[self._index[node]])
            for value in dict.fromkeys((*node.reads, *node.results)):
                if value in missing and last_use[value] is node and value is not wanted:
                    self._retire(value)
        self._retire(wanted)

    def _retire(self, value: Value) -> None:
        """Count a dead value against the budget, and evict the least recently used ones to fit."""
        producer = self.plan.graph.producers[value]
        if producer in self._state_before or value in self._supplied:
            return  # Running its node again would give something else.
        self._dead[value] = sum(array.nbytes for array in arrays_in(self._frame.values[value]))
        self.held_bytes += self._dead[value]
        while self.held_bytes > self._budget and len(self._dead) > 1:
            oldest, size = self._dead.popitem(last=False)
            self.held_bytes -= size
            del self._frame.values[oldest]
