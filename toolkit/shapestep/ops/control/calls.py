"""Ops that run one graph once: functions and composites."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from shapestep.errors import LoadError
from shapestep.ir import Graph
from shapestep.ops.control.nesting import Nesting
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import lite_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext


class FunctionCall(Nesting, ABC):
    """An op that means what its body does. The body has one input for each of the node's."""

    rule = "Has the shapes that its body gives."

    @property
    @abstractmethod
    def body(self) -> Graph: ...

    def body_for(self, at: Operands) -> Graph:
        """The body for these operands, since some of ONNX's depend on their types."""
        return self.body

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        inputs = [fact or Fact() for fact in at.facts]
        results = at.infer_graph(self.body_for(at), inputs, self.node.op)
        return (results or [])[: len(self.node.outputs)]

    def run(self, at: RunContext) -> Outputs:
        return tuple(at.machine.run_graph(self.body_for(at), at.inputs, self.node.op))


class Inlinable(FunctionCall):
    """A call whose body is part of the model, and not ONNX's definition of a standard op."""


class LocalFunction(Inlinable):
    """A call of one of the model's own functions."""

    follows_schema = False

    @cached_property
    def body(self) -> Graph:
        return self.module.functions[self.node.dialect, self.node.op].instantiate(self.node)

    def graphs(self) -> Iterable[Graph]:
        try:
            return [self.body]
        except LoadError:  # Inference and execution report it, at this node.
            return []


@lite_op("STABLEHLO_COMPOSITE")
class Composite(Inlinable):
    @property
    def body(self) -> Graph:
        return self.graph("decomposition", inputs=len(self.node.inputs), outputs=len(self.node.outputs))
