"""The result of inferring a model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shapestep.dims import Shape, Solver, parse_condition, substitute, summarize
from shapestep.infer.inputs import Inputs
from shapestep.infer.trace import Diagnostic, Requirement, Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Module, Value
from shapestep.ops import Fact


def infer(module: Module, inputs: Inputs | None = None) -> Inference:
    """Infer every shape. A model that is invalid at these sizes gives diagnostics, not an exception."""
    inputs = inputs or Inputs.of(module)
    solver = Solver()
    for condition in (*inputs.assumptions, *map(parse_condition, module.conditions)):
        solver.assume(substitute(condition, inputs.resolved))
    walk = Walk(module, Trace(module.graph), solver, SymbolTable(inputs.symbols))
    walk.run([inputs.fact(value) for value in module.graph.inputs])
    return Inference(module, inputs, walk.trace, solver, walk.symbols)


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    module: Module
    inputs: Inputs
    trace: Trace
    solver: Solver
    symbols: SymbolTable

    def fact(self, value: Value) -> Fact:
        return self.trace.fact(value)

    @cached_property
    def requirements(self) -> list[Requirement]:
        needs = [(step.node, need) for step in self.trace.steps for need in step.needs]
        plain = summarize([need.condition for _, need in needs])
        return [Requirement(condition, needs[index][0], needs[index][1].why) for condition, index in plain]

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        found = []
        for step in self.trace.steps:
            if step.failure:
                shapes = " and ".join(str(self.fact(value)) for value in step.node.inputs if value)
                found.append(
                    Diagnostic("error", step.node, f"{step.node.label} on {shapes}: {step.failure}.")
                )
            found.extend(Diagnostic("warning", step.node, message) for message in step.warnings)
        return found

    def to_dict(self) -> dict[str, Any]:
        graph = self.module.graph
        facts = {value.name: self.fact(value) for value in graph.producers}
        return {
            "inputs": {value.name: self._listed(self.fact(value).shape) for value in graph.inputs},
            "outputs": [value.name for value in graph.outputs],
            "tensors": {n: {"dtype": f.dtype_name, "shape": self._listed(f.shape)} for n, f in facts.items()},
            "requires": [
                {"condition": str(r.condition), "node": r.node and r.node.name} for r in self.requirements
            ],
            "diagnostics": [
                {"severity": d.severity, "node": d.node and d.node.name, "message": d.message}
                for d in self.diagnostics
            ],
        }

    def _listed(self, shape: Shape | None) -> list[int | str] | None:
        return None if shape is None else [dim if isinstance(dim, int) else str(dim) for dim in shape]
