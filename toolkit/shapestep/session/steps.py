"""The steps of a timeline. Each says what happened, where, and why."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from shapestep.errors import UsageError
from shapestep.execute import InnerStep, NodeCost, Stepper, bytes_text
from shapestep.infer import Inference, Inferred, Trace, reason_for
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Datum, Fact
from shapestep.passes import Rewrite, RewriteLog, Sweep

Phase: TypeAlias = Literal["shapes", "passes", "run"]
PHASES: tuple[Phase, ...] = ("shapes", "passes", "run")


class Step:
    """What every step has. Subclasses add what only their phase knows."""

    @property
    def node(self) -> Node | None:
        return None

    @property
    def graph(self) -> Graph:
        """The graph in which the step happens, as it is afterwards."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return self.node.label if self.node else ""

    @property
    def reason(self) -> str:
        raise NotImplementedError

    @property
    def failure(self) -> str | None:
        return None

    @property
    def scope(self) -> str:
        """Which branch or turn of the enclosing node this is; empty in the main graph."""
        return ""

    @property
    def children(self) -> Sequence[Step]:
        """The steps inside the node's subgraphs."""
        return ()

    def fact(self, value: Value) -> Fact:
        """What inference knows of a value of `graph`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self.title}: {self.failure or self.reason}"


class Landmark(Step):
    """A step that is no node's: the start of a phase, or a failure of the phase as a whole."""

    def __init__(
        self,
        title: str,
        reason: str,
        graph: Graph,
        fact: Callable[[Value], Fact],
        *,
        failed: bool = False,
        node: Node | None = None,
    ) -> None:
        self._title, self._reason, self._graph, self._fact = title, reason, graph, fact
        self._failed, self._node = failed, node

    @property
    def node(self) -> Node | None:
        return self._node

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def title(self) -> str:
        return self._title

    @property
    def reason(self) -> str:
        return self._reason

    @property
    def failure(self) -> str | None:
        return self._reason if self._failed else None

    def fact(self, value: Value) -> Fact:
        return self._fact(value)


@dataclass(eq=False, repr=False)
class InferStep(Step):
    """One node gets its shapes."""

    inference: Inference
    trace: Trace
    inferred: Inferred

    @property
    def node(self) -> Node:
        return self.inferred.node

    @property
    def graph(self) -> Graph:
        return self.trace.graph

    @cached_property
    def reason(self) -> str:
        return reason_for(self.inference.module, self.trace, self.inferred)

    @property
    def failure(self) -> str | None:
        explained = (error.message for error in self.inference.errors if error.node is self.node)
        return next(explained, self.inferred.failure)

    @property
    def scope(self) -> str:
        return self.trace.label

    @cached_property
    def children(self) -> Sequence[Step]:
        return [
            InferStep(self.inference, inner, step) for inner in self.inferred.inner for step in inner.steps
        ]

    def fact(self, value: Value) -> Fact:
        return self.trace.settled(value)


@dataclass(eq=False, repr=False)
class RewriteStep(Step):
    """One rule fires once."""

    log: RewriteLog
    index: int

    @property
    def rewrite(self) -> Rewrite:
        return self.log.rewrites[self.index]

    @property
    def pass_name(self) -> str:
        return self.rewrite.pass_name

    @property
    def node(self) -> Node:
        return self.rewrite.node

    @cached_property
    def before(self) -> Graph:
        return nested.before if (nested := self.rewrite.nested) else self.log.graph_after(self.index)

    @cached_property
    def graph(self) -> Graph:
        return nested.after if (nested := self.rewrite.nested) else self.log.graph_after(self.index + 1)

    @property
    def title(self) -> str:
        return f"#{self.rewrite.number} {self.rewrite.rule.name} at {self.node.label}"

    @property
    def reason(self) -> str:
        return self.rewrite.reason

    @property
    def scope(self) -> str:
        return " › ".join(nested.path) if (nested := self.rewrite.nested) else ""

    def fact(self, value: Value) -> Fact:
        return self.log.fact(value)


@dataclass(eq=False, repr=False)
class PassStep(Step):
    """A pass has finished a turn. Its diff covers all the rewrites of that turn."""

    log: RewriteLog
    sweep: Sweep

    @property
    def pass_name(self) -> str:
        return self.sweep.pass_name

    @cached_property
    def before(self) -> Graph:
        return self.log.graph_after(self.sweep.start)

    @cached_property
    def graph(self) -> Graph:
        return self.log.graph_after(self.sweep.stop)

    @property
    def title(self) -> str:
        return f"{self.pass_name} done" + (f" (round {self.sweep.round})" if self.sweep.round > 1 else "")

    @property
    def reason(self) -> str:
        count = self.sweep.stop - self.sweep.start
        before, after = (sum(1 for _ in graph.all_nodes()) for graph in (self.before, self.graph))
        return f"{count} rewrite{'s' * (count != 1)} took the graph from {before} to {after} nodes."

    def fact(self, value: Value) -> Fact:
        return self.log.fact(value)


class ExecutionStep(Step):
    """One node runs, in the main graph or in one turn of a subgraph."""

    @property
    def cost(self) -> NodeCost | None:
        """None if the node failed."""
        raise NotImplementedError

    def datum(self, value: Value) -> Datum:
        raise NotImplementedError

    def _ran(self, is_borrowed: bool) -> str:
        cost = self.cost
        if cost is None:
            return "It did not run."
        kernel = "onnx.reference (borrowed)" if is_borrowed else "our NumPy kernel"
        work = f"{cost.flops:,} FLOPs, {bytes_text(cost.bytes)} out"
        return f"Ran on {kernel} in {cost.seconds * 1000:.2f} ms: {work}."


@dataclass(eq=False, repr=False)
class RunStep(ExecutionStep):
    stepper: Stepper
    index: int

    @property
    def node(self) -> Node:
        return self.graph.nodes[self.index]

    @property
    def graph(self) -> Graph:
        return self.stepper.plan.graph

    @property
    def cost(self) -> NodeCost | None:
        return self.stepper.costs[self.index] if self.index < len(self.stepper.costs) else None

    @property
    def reason(self) -> str:
        mismatches = (d.message for d in self.stepper.shape_check.mismatches if d.node is self.node)
        return " ".join([self._ran(self.stepper.plan.ops[self.index].borrowed_kernel), *mismatches])

    @property
    def failure(self) -> str | None:
        return self.stepper.failure if self.cost is None else None

    @cached_property
    def children(self) -> Sequence[Step]:
        inferred = self.stepper.setting.inference.trace.step_of[self.node]
        if not (self.node.subgraphs or inferred.inner):
            return ()
        return [InnerRunStep(self, inner) for inner in self.stepper.inside(self.node)]

    def fact(self, value: Value) -> Fact:
        return self.stepper.setting.inference.trace.settled(value)

    def datum(self, value: Value) -> Datum:
        return self.stepper.datum(value)


@dataclass(eq=False, repr=False)
class InnerRunStep(ExecutionStep):
    outer: ExecutionStep
    recorded: InnerStep

    @property
    def node(self) -> Node:
        return self.recorded.op.node

    @property
    def graph(self) -> Graph:
        return self.recorded.graph

    @property
    def cost(self) -> NodeCost:
        return self.recorded.cost

    @property
    def reason(self) -> str:
        return self._ran(self.recorded.op.borrowed_kernel)

    @property
    def scope(self) -> str:
        return self.recorded.label

    @cached_property
    def children(self) -> Sequence[Step]:
        return [InnerRunStep(self, inner) for inner in self.recorded.inner]

    def fact(self, value: Value) -> Fact:
        """In one turn every shape is a number, so this is the real tensor's shape."""
        datum = self.recorded.data.get(value)
        if isinstance(datum, np.ndarray):
            return Fact(datum.dtype, datum.shape)
        return Fact(value.declared.dtype) if value in self.graph.producers else self.outer.fact(value)

    def datum(self, value: Value) -> Datum:
        if value in self.recorded.data:
            return self.recorded.data[value]
        if value in self.graph.producers or value in self.graph.inputs:
            raise UsageError(
                f"{value.name!r} has not been computed in {self.scope}. Step to a node that uses it."
            )
        return self.outer.datum(value)
