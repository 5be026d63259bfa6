"""A model together with what it runs on: the subject of every comparison, reduction and report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from shapestep import formats
from shapestep.compare.latitude import has_unspecified_order
from shapestep.compare.ports import converted, paired_inputs
from shapestep.dims import Cond, substitute
from shapestep.errors import RunError, ShapeError, ShapestepError, UnsupportedError, UsageError
from shapestep.execute import (
    Feeds,
    FeedsLike,
    Frame,
    Plan,
    Run,
    Runner,
    Setting,
    check_kernels,
    check_memory,
    gather_feeds,
    traced_run,
)
from shapestep.execute.inputs.generate import USUAL, Spread
from shapestep.execute.walk import arrays_in
from shapestep.infer import Inference, Inputs, infer
from shapestep.infer.export_types import exported_types
from shapestep.infer.naming import declared_shapes
from shapestep.ir import Declared, Graph, Module, Node, Value
from shapestep.ops import Datum, Op
from shapestep.ops.control.branch import If
from shapestep.ops.control.nesting import is_true
from shapestep.ops.creation import Random
from shapestep_kernels.arrays import Array, DType

Branch: TypeAlias = tuple[Node, bool]
"""An If, and whether its condition was true."""


@dataclass(frozen=True, eq=False)
class Case:
    inputs: Inputs
    feeds: Mapping[str, Datum] = field(default_factory=dict)
    """By tensor name. The other inputs are made from the seed."""
    seed: int = 0
    other: Inputs | None = None
    """A second model that should compute the same."""
    spread: Spread = USUAL
    """How the inputs that are made from the seed are distributed."""
    origin: Case | None = None
    """The case that this is at particular sizes. All such share its inference and its repacked weights."""

    runners: tuple[Runner, ...] = ()
    """Those that the caller already has for either model, with its inference and its repacked weights."""

    @classmethod
    def of(cls, inputs: Inputs, feeds: FeedsLike = None, seed: int = 0, other: Inputs | None = None) -> Case:
        """The model at the sizes of its feeds."""
        if seed < 0:
            raise UsageError(f"The seed is a whole number from 0 on, not {seed}.")
        given = gather_feeds(inputs, feeds)
        shapes = {name: shape for name, shape in given.shapes.items() if name not in inputs.values}
        data = {value.name: datum for value, datum in given.data.items()}
        inputs = inputs.override(shapes=shapes) if shapes else inputs
        flags = inputs.values_in(data)
        return cls(inputs.override(dims=flags) if flags else inputs, data, seed, other)

    @property
    def module(self) -> Module:
        return self.inputs.module

    @property
    def graph(self) -> Graph:
        return self.module.graph

    @property
    def sizes(self) -> dict[str, int]:
        return self.inputs.sizes | self.inputs.values_in(self.inputs.values)

    @cached_property
    def inference(self) -> Inference:
        return self.runner.inference

    @cached_property
    def runner(self) -> Runner:
        known = (runner for runner in self.runners if runner.inference.inputs is self.inputs)
        return next(known, None) or Runner(infer(self.module, self.inputs))

    @cached_property
    def _general(self) -> Case:
        """The case whose inference holds for this one."""
        origin = self.origin
        if (
            origin is None
            or origin.module is not self.module
            or origin.inputs.patterns != self.inputs.patterns
        ):
            return self
        return origin if origin.sizes.items() <= self.sizes.items() else self

    @property
    def plan(self) -> Plan:
        return self._general.runner.plan

    def op_making(self, value: Value) -> Op | None:
        node = self.graph.producers.get(value)
        return self._general.inference.trace.step_of[node].op if node else None

    def dtype_of(self, value: Value) -> DType | None:
        return self._general.inference.trace.fact(value).dtype

    def operand_types(self, value: Value) -> list[DType]:
        """The types of what a tensor is computed from, where they are known."""
        node = self.graph.producers.get(value)
        types = (self.dtype_of(operand) for operand in (node.inputs if node else ()) if operand)
        return [dtype for dtype in types if dtype is not None]

    def at(self, sizes: Mapping[str, int], spread: Spread | None = None) -> Case:
        """The case at other sizes, with its feeds cropped to them."""
        if sizes.items() <= self.sizes.items() and spread is None:
            return self
        inputs = self.inputs.override(dims=sizes)
        feeds = {name: _cropped(datum, inputs.shapes[name] or ()) for name, datum in self.feeds.items()}
        return replace(self, inputs=inputs, feeds=feeds, spread=spread or self.spread, origin=self._general)

    def with_usual_spread(self) -> Case:
        """The same case, fed whichever of its inputs the seed alone would not give."""
        if self.spread == USUAL:
            return self
        usual = self.at({}, USUAL)
        unusual = {v.name: x for v, x in self.data.items() if not same_datum(x, usual.data[v])}
        return replace(usual, feeds={**self.feeds, **unusual})

    @cached_property
    def other_model(self) -> Case | None:
        """The second model by itself."""
        if (general := self._general) is not self and general.other is self.other:
            return general.other_model
        if self.other is None:
            return None
        inputs = replace(self.other, assumptions=()) if self.other.assumptions else self.other
        return Case(inputs, seed=self.seed, runners=self.runners)

    @cached_property
    def second(self) -> Case:
        """The second model on this case's inputs."""
        assert self.other_model is not None
        return self.feeding(self.other_model)

    def feeding(self, model: Case) -> Case:
        """Another model on this case's inputs."""
        pairs = paired_inputs(self.module, model.module).items()
        feeds: dict[str, Any] = {
            theirs.name: converted(self.data[ours], ours, theirs) for ours, theirs in pairs
        }
        return replace(Case.of(model.inputs, feeds, self.seed), origin=model)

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
        general, given = self._general, {**self.inputs.values, **self.feeds}
        fed = Feeds({self.module.input_named(name): datum for name, datum in given.items()})
        is_open = not self.sizes.keys() >= {*general.inference.free_symbols}
        if general is self or (is_open and len(given) < len(self.graph.inputs)):
            runner, setting = self.runner, self.runner.setting(fed, self.seed)
        else:
            runner, setting = general.runner, Setting(general.inference, self.sizes, fed)
        check_memory(runner.memory.peak(setting.sizes), runner.inference.trace, setting.sizes, None)
        return dict(zip(self.graph.inputs, setting.inputs(self.seed, self.spread)))

    @cached_property
    def draws(self) -> list[Value]:
        """The results of random ops, which two computations can only share and never agree on."""
        return [op.node.output() for op in self.plan.ops if isinstance(op, Random)]

    @cached_property
    def unspecified(self) -> list[Value]:
        """The draws, and the results whose order is up to the implementation."""
        unordered = (op for op in self.plan.ops if has_unspecified_order(op))
        return [*self.draws, *(value for op in unordered for value in op.node.results)]

    @property
    def outputs(self) -> dict[Value, Datum]:
        """What our kernels compute."""
        return self._run[0]

    @property
    def branches(self) -> frozenset[Branch]:
        """Those that our kernels take, at any depth."""
        return self._run[1]

    @property
    def is_invalid(self) -> bool:
        """Only where the general inference says so does this cost an inference at these sizes."""
        general = self._general.inference
        return bool((general.errors or any(map(self.breaks, general.conditions))) and self.inference.errors)

    def raise_if_invalid(self) -> None:
        """Refuse invalid sizes, and ops without a kernel."""
        if self.is_invalid:
            self.inference.raise_if_invalid()
        check_kernels(self.plan, fallback=True)

    @cached_property
    def _run(self) -> tuple[dict[Value, Datum], frozenset[Branch]]:
        self.raise_if_invalid()
        taken = set[Branch]()

        def note_branch(frame: Frame, op: Op, seconds: float) -> None:
            if isinstance(op, If):
                taken.add((op.node, is_true(frame.datum(op.node.input(0)))))

        run = Run(np.random.default_rng(self.seed), [note_branch])
        results = Frame(self.plan, list(self.data.values()), run).finish()
        return dict(zip(self.graph.outputs, results)), frozenset(taken)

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
        return traced_run(self.plan, list(self.data.values()), self.seed, adopt)

    @cached_property
    def file_types(self) -> dict[Value, Declared]:
        """What a file of this model must restate to accept its sizes. Symbolic dims stay symbolic."""
        if self.inputs.patterns == declared_shapes(self.module):
            return {}
        symbolic = self.inference.symbolic
        return {} if symbolic.errors else exported_types(symbolic)


def same_datum(first: Datum, second: Datum) -> bool:
    return first is second or all(map(np.array_equal, arrays_in(first), arrays_in(second)))


def _cropped(datum: Datum, shape: tuple[object, ...]) -> Datum:
    if not isinstance(datum, np.ndarray) or datum.ndim != len(shape) or not shape:
        return datum
    wanted = tuple(dim if isinstance(dim, int) else size for dim, size in zip(shape, datum.shape))
    part: Array = datum[tuple(map(slice, wanted))]
    return np.resize(part, wanted)
