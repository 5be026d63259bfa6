"""Ops that run one graph once: functions and composites."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from shapestep.errors import LoadError
from shapestep.ir import Graph
from shapestep.ops.call import Call, Outputs
from shapestep.ops.control.nesting import Nesting
from shapestep.ops.fact import Fact
from shapestep.ops.operands import Operands
from shapestep.ops.registry import lite_op
from shapestep.ops.site import Site


class FunctionCall(Nesting, ABC):
    """An op that means what its body does. The body has one input for each of the node's."""

    rule = "Has the shapes that its body gives."

    @property
    @abstractmethod
    def body(self) -> Graph: ...

    def body_for(self, at: Operands) -> Graph:
        """The body for these operands, since some of ONNX's depend on their types."""
        return self.body

    def infer(self, at: Site) -> Sequence[Fact]:
        inputs = [fact or Fact() for fact in at.facts]
        results = at.infer_graph(self.body_for(at), inputs, self.node.op)
        return (results or [])[: len(self.node.outputs)]

    def run(self, at: Call) -> Outputs:
        return tuple(at.machine.run_graph(self.body_for(at), at.inputs, self.node.op))


class Inlinable(FunctionCall):
    """A call whose body is part of the model, and not ONNX's definition of a standard op."""


class LocalFunction(Inlinable):
    """A call of one of the model's own functions."""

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
