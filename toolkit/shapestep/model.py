"""The model that users hold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from shapestep import formats
from shapestep.execute import Frame, Plan, Run
from shapestep.infer import Inference, Inputs, infer
from shapestep.ir import Module


@dataclass
class RunResult:
    outputs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Model:
    module: Module
    inputs: Inputs

    def override(self, shapes: Any = None, dims: Any = None, assume: Any = None, values: Any = None) -> Model:
        return replace(self, inputs=self.inputs.override(shapes, dims, assume, values))

    def infer(self) -> Inference:
        return infer(self.module, self.inputs)

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self.module, self.module.graph)

    def run(self, feeds: Any, fallback: bool = True) -> RunResult:
        graph = self.module.graph
        if isinstance(feeds, dict):
            given = {self.module.input_named(name): array for name, array in feeds.items()}
        else:
            given = dict(zip(graph.inputs, feeds))
        arrays = [given[v] if v in given else v.default and v.default.array for v in graph.inputs]
        outputs = Frame(self._plan, arrays, Run()).finish()
        return RunResult({value.name: datum for value, datum in zip(graph.outputs, outputs)})

    def save(self, path: Any) -> None:
        formats.write(self.module, path)


def load(source: Any, signature: str | None = None) -> Model:
    module = formats.read(source, signature)
    return Model(module, Inputs.of(module))
