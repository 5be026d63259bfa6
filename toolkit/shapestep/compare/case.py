"""A model together with what it runs on: the subject of every comparison, reduction and report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from shapestep import formats
from shapestep.dims import Cond, substitute
from shapestep.errors import RunError, ShapeError, ShapestepError, UnsupportedError, UsageError
from shapestep.execute import Feeds, FeedsLike, Runner, check_memory, gather_feeds, traced_run
from shapestep.infer import Inference, Inputs, infer
from shapestep.infer.export_types import exported_types
from shapestep.infer.naming import declared_shapes
from shapestep.ir import Declared, Graph, Module, Value
from shapestep.ops import Datum
from shapestep.ops.creation import Random
from shapestep_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Case:
    inputs: Inputs
    feeds: Mapping[str, Datum] = field(default_factory=dict)
    """By tensor name. The other inputs are made from the seed."""
    seed: int = 0
    other: Inputs | None = None
    """A second model that should compute the same."""

    @classmethod
    def of(cls, inputs: Inputs, feeds: FeedsLike = None, seed: int = 0, other: Inputs | None = None) -> Case:
        """The model at the sizes of its feeds."""
        if seed < 0:
            raise UsageError(f"The seed is a whole number from 0 on, not {seed}.")
        given = gather_feeds(inputs, feeds)
        shapes = {name: shape for name, shape in given.shapes.items() if name not in inputs.values}
        data = {value.name: datum for value, datum in given.data.items()}
        return cls(inputs.override(shapes=shapes) if shapes else inputs, data, seed, other)

    @property
    def module(self) -> Module:
        return self.inputs.module

    @property
    def graph(self) -> Graph:
        return self.module.graph

    @property
    def sizes(self) -> dict[str, int]:
        return self.inputs.sizes

    @cached_property
    def inference(self) -> Inference:
        return infer(self.module, self.inputs)

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.inference)

    def at(self, sizes: Mapping[str, int]) -> Case:
        """The case at other sizes, with its feeds cropped to them."""
        if sizes.items() <= self.sizes.items():
            return self
        inputs = self.inputs.override(dims=sizes)
        feeds = {name: _cropped(datum, inputs.shapes[name] or ()) for name, datum in self.feeds.items()}
        return replace(self, inputs=inputs, feeds=feeds)

    def breaks(self, condition: Cond) -> bool:
        try:
            return substitute(condition, self.sizes) is False
        except ZeroDivisionError:
            return True

    def save(self, path: Path) -> None:
        """Write the model with its symbols still symbolic, so even if it is invalid at these sizes."""
        formats.write(self.module, path, self.file_types)

    @cached_property
    def data(self) -> dict[Value, Datum]:
        """What each input holds."""
        fed = Feeds({self.module.input_named(name): datum for name, datum in self.feeds.items()})
        setting = self.runner.setting(fed, self.seed)
        check_memory(self.runner.memory.peak(setting.sizes), self.inference.trace, setting.sizes, None)
        return dict(zip(self.graph.inputs, setting.inputs(self.seed)))

    @cached_property
    def draws(self) -> list[Value]:
        """The results of random ops, which two computations can only share and never agree on."""
        return [op.node.output() for op in self.runner.plan.ops if isinstance(op, Random)]

    @cached_property
    def outputs(self) -> dict[Value, Datum]:
        """What our kernels compute."""
        results = self.runner.run({value.name: datum for value, datum in self.data.items()}, seed=self.seed)
        return {value: results.outputs[value.name] for value in self.graph.outputs}

    @cached_property
    def error(self) -> ShapestepError | None:
        """Why our kernels do not get to the outputs."""
        try:
            self.outputs  # noqa: B018 (for the error that it may raise)
        except (RunError, ShapeError, UnsupportedError) as error:
            return error
        return None

    @property
    def runs(self) -> bool:
        return self.error is None

    @cached_property
    def tensors(self) -> dict[Value, Datum]:
        """Every tensor of the main graph, as far as our kernels get."""
        return self.traced(lambda value, datum: datum)

    def traced(self, adopt: Callable[[Value, Datum], Datum]) -> dict[Value, Datum]:
        """Every tensor of a run in which `adopt` sees each result, and says what its readers get."""
        return traced_run(self.runner.plan, list(self.data.values()), self.seed, adopt)

    @cached_property
    def file_types(self) -> dict[Value, Declared]:
        """What a file of this model must restate to accept its sizes. Symbolic dims stay symbolic."""
        if self.inputs.patterns == declared_shapes(self.module):
            return {}
        symbolic = self.inference.symbolic
        return {} if symbolic.errors else exported_types(symbolic)


def _cropped(datum: Datum, shape: tuple[object, ...]) -> Datum:
    if not isinstance(datum, np.ndarray) or datum.ndim != len(shape) or not shape:
        return datum
    wanted = tuple(dim if isinstance(dim, int) else size for dim, size in zip(shape, datum.shape))
    part: Array = datum[tuple(map(slice, wanted))]
    return np.resize(part, wanted)
