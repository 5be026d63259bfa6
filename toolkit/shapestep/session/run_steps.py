"""The steps of a run, which have tensors to show as well as shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapestep.errors import UsageError
from shapestep.execute import InnerStep, NodeCost, Stepper, bytes_text
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Datum, Fact
from shapestep.session.steps import Step


class ExecutionStep(Step):
    """One node runs, in the main graph or in one iteration of a subgraph."""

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
        """In one iteration every shape is a number, so this is the real tensor's shape."""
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
