"""Which contents the shapes depend on: a backward slice, found by asking each rule again with less."""

from collections.abc import Collection
from dataclasses import replace

from shapestep.infer.inference import Inference
from shapestep.infer.trace import Inferred, Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Node, Value
from shapestep.ops import Fact


class ShapeSources:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._traces: dict[Node, Trace] = {}
        self.values: set[Value] = set()
        """Those whose contents decide a shape, or whether a node fails."""
        for trace, step in reversed(list(inference.trace.all_steps())):
            if step.blocked_by is None:
                self._traces[step.node] = trace
                self.values.update(self._needed_by(step, trace))

    def needs_attribute(self, node: Node, name: str, stand_in: object) -> bool:
        """Whether the node's shapes would differ with another value for an attribute."""
        if (trace := self._traces.get(node)) is None:
            return False
        if not self.values.isdisjoint(node.results):
            return True
        return self._outcome(node.with_attr(name, stand_in), trace) != self._outcome(node, trace)

    def _needed_by(self, step: Inferred, trace: Trace) -> list[Value]:
        node = step.node
        # What a subgraph hands back may steer a loop, or be a size outside it.
        returned = [v for inner in step.inner for v in inner.graph.outputs if _may_be_sizes(inner.fact(v))]
        operands = [value for value in node.inputs if value]
        if not self.values.isdisjoint(node.results) and step.op.category != "measure":
            return returned + [v for v in operands if _is_known(f := trace.fact(v)) or _may_be_sizes(f)]
        if step.lacking:  # The rule did not get far enough to tell.
            return returned + [value for value in operands[1:] if _may_be_sizes(trace.fact(value))]
        known = [value for value in operands if _is_known(trace.fact(value))]
        if not known or (outcome := self._outcome(node, trace)) == self._outcome(node, trace, known):
            return returned
        return returned + ([v for v in known if self._outcome(node, trace, [v]) != outcome] or known)

    def _outcome(self, node: Node, trace: Trace, hidden: Collection[Value] = ()) -> object:
        """What the rule says of the shapes if it is not told the contents of some values."""
        facts = {value: Fact((fact := trace.fact(value)).dtype, fact.shape) for value in hidden}
        probe = replace(trace, solver=trace.solver.fork(), outer=trace, facts=facts, steps=[])
        walk = Walk(self._inference.module, probe, SymbolTable(()).for_trial(), learns=False)
        step = walk.infer_node(node)
        return step.failure is None, [repr(fact) for fact in step.outputs]


def _is_known(fact: Fact) -> bool:
    return any(part is not None for part in (fact.data, fact.formulas, fact.extent, fact.columns))


def _may_be_sizes(fact: Fact) -> bool:
    is_short = fact.is_small and len(fact.shape or ()) <= 1
    return is_short and fact.dtype is not None and fact.dtype.name in ("bool", "int32", "int64")
