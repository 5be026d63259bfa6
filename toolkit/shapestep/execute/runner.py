"""A whole run: settle the sizes, complete the inputs, refuse what cannot work, and execute."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from shapestep.dims import substitute
from shapestep.errors import RunError, ShapeError, UsageError
from shapestep.execute.cost import MemoryModel, NodeCost
from shapestep.execute.inputs.feeds import Feeds, FeedsLike, gather_feeds, sizes_from
from shapestep.execute.inputs.generate import USUAL, Spread, generate_input, pick_sizes
from shapestep.execute.inputs.steering import valid_steering
from shapestep.execute.proved_sizes import ProvedSizes
from shapestep.execute.pruning import part_for
from shapestep.execute.readiness import check_kernels, check_memory
from shapestep.execute.selection import Selection
from shapestep.execute.walk import Frame, Plan, Run, Watcher
from shapestep.execute.watchers import NumberCheck, Profile, ProgressReport, ShapeCheck, ShapeMismatch
from shapestep.heap import keep_freed_pages
from shapestep.infer import Diagnostic, Inference
from shapestep.infer.parameters import check_sized, initial_weights
from shapestep.ir import Value
from shapestep.ops import Datum, Op
from shapestep.progress import Progress
from shapestep.text import printable_lines


class Outputs(dict[str, Any]):
    """Results by tensor name. A signature's name for an output finds it too."""

    def __init__(self, results: Mapping[str, Any], aliases: Mapping[str, str]) -> None:
        super().__init__(results)
        self.aliases = {alias: name for alias, name in aliases.items() if name in results}

    def __missing__(self, alias: str) -> Any:
        return self[self.aliases[alias]]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.aliases

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def by_alias(self) -> dict[str, Any]:
        """The same, under the names that people know."""
        shown = {name: alias for alias, name in self.aliases.items()}
        return {shown.get(name, name): datum for name, datum in self.items()}


@dataclass(frozen=True, repr=False)
class RunResult:
    outputs: Outputs
    """Arrays by name, in the file's order. A sequence is a list of arrays, and an empty optional None."""
    inputs: dict[str, Any]
    """What the model ran on, generated inputs included."""
    sizes: dict[str, int]
    """The value of each symbol in this run, data-dependent ones too."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    profile: list[NodeCost] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [f"{name}: {describe_datum(datum)}" for name, datum in self.outputs.by_alias().items()]
        return printable_lines("\n".join([*lines, *map(str, self.diagnostics)]))


def describe_datum(datum: Datum) -> str:
    if isinstance(datum, np.ndarray):
        return f"{'string' if datum.dtype.kind == 'O' else datum.dtype}{list(datum.shape)}"
    return "nothing" if datum is None else f"sequence of {len(datum)} tensors"


@dataclass(frozen=True)
class Setting:
    """The sizes of one run, with an inference that holds at them."""

    inference: Inference
    sizes: dict[str, int]
    feeds: Feeds

    def inputs(self, seed: int, spread: Spread = USUAL) -> list[Datum]:
        """Each input of the model: the caller's, else the file's default, else one made from the seed."""

        def datum(value: Value) -> Datum:
            if value in self.feeds.data:
                return self.feeds.data[value]
            if value.default is not None:
                return value.default.array
            if value.initialize is not None:
                return initial_weights(self.inference.inputs, value, self.sizes)
            return generated[value]

        inputs = self.inference.module.graph.inputs
        missing = (v for v in inputs if v not in self.feeds.data and not (v.default or v.initialize))
        generated = {v: generate_input(self.inference, v, self.sizes, seed, spread) for v in missing}
        generated |= valid_steering(self.inference, generated, self.sizes)
        return [datum(value) for value in inputs]


class Runner:
    """Runs one model. It keeps what does not change from run to run, such as repacked weights."""

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self._borrowed: WeakKeyDictionary[Plan, list[Op]] = WeakKeyDictionary()
        self._memory: WeakKeyDictionary[Plan, MemoryModel] = WeakKeyDictionary()
        keep_freed_pages()

    @cached_property
    def plan(self) -> Plan:
        inference = self.inference
        ops = [step.op for step in inference.trace.steps]
        return Plan(inference.module, inference.module.graph, inference.ops, ops)

    @cached_property
    def _proved_sizes(self) -> ProvedSizes:
        return ProvedSizes(self.inference)

    @property
    def memory(self) -> MemoryModel:
        return self._memory_of(self.plan)

    def _memory_of(self, plan: Plan) -> MemoryModel:
        if plan not in self._memory:
            self._memory[plan] = MemoryModel(self.inference.trace, plan.graph.nodes, plan.graph.outputs)
        return self._memory[plan]

    def setting(self, feeds: Feeds, seed: int = 0) -> Setting:
        """Take the sizes from the feeds, and choose those that they leave open."""
        inference, inputs = self.inference, self.inference.inputs
        defaults = {
            v.name: v.default.shape for v in inputs.module.graph.inputs if v.default and v not in feeds.data
        }
        fixed = {inputs.module.input_named(name): array for name, array in inputs.values.items()}
        feeds = Feeds(dict(fixed)).updated(feeds)
        shapes = {**defaults, **feeds.shapes}
        sizes = sizes_from(inputs, shapes)
        given = inputs.values_in({value.name: datum for value, datum in feeds.data.items()})
        flags = {name: given[name] for name in inference.value_symbols.values() if name in given}
        sizes = None if sizes is None else sizes | flags
        if sizes is None or any(inputs.shapes[name] is None for name in shapes) or self._breaks(sizes):
            inference, sizes = inference.at(inputs.override(shapes=shapes).override(dims=flags)), {}
        if not sizes.keys() >= set(inference.free_symbols):
            check_sized(inference.inputs, sizes)
            # An invalid model still gets sizes, so that a debugger can run up to the failing node.
            sizes = (
                pick_sizes(inference, sizes, seed=seed)
                if not inference.errors
                else _any_sizes(inference, sizes)
            )
        return Setting(inference, sizes, feeds)

    def _breaks(self, sizes: Mapping[str, int]) -> bool:
        try:
            return any(substitute(condition, sizes) is False for condition in self.inference.conditions)
        except ZeroDivisionError:
            return True

    def run(
        self,
        given: FeedsLike = None,
        *,
        fallback: bool = True,
        seed: int = 0,
        only: Iterable[str] | str | None = None,
        replace: Mapping[str, ArrayLike] | None = None,
        stop_at: Literal["nan", "nonfinite"] | None = None,
        profile: bool = False,
        sample_rate: int | None = None,
        memory_limit: int | None = None,
        progress: Progress | None = None,
    ) -> RunResult:
        """See `Model.run`."""
        if stop_at not in (None, "nan", "nonfinite"):
            raise UsageError(f"stop_at is 'nan' or 'nonfinite', not {stop_at!r}.")
        feeds = gather_feeds(self.inference.inputs, given, sample_rate)
        selection = (
            None if only is None else Selection(self.inference, [only] if isinstance(only, str) else only)
        )
        setting = self.setting(selection.steered(feeds) if selection else feeds, seed)
        supplied = supplied_values(self.inference, replace or {})

        def execute(plan: Plan, further_inputs: Iterable[Datum], shape_check: ShapeCheck) -> RunResult:
            borrowed, costs = self._check(plan, setting, fallback, memory_limit), Profile()
            watchers: list[Watcher] = [shape_check]
            watchers += [selection] if selection else []
            watchers += [costs] if profile else []
            watchers += [NumberCheck(stop_at)] if stop_at else []
            watchers += [ProgressReport(progress, len(plan.ops))] if progress else []
            inputs, run = setting.inputs(seed), Run(np.random.default_rng(seed), watchers)
            outputs = Frame(plan, [*inputs, *further_inputs], run).finish()
            results = {value.name: _owned(datum) for value, datum in zip(plan.graph.outputs, outputs)}
            fed = {v.name: datum for v, datum in zip(plan.graph.inputs, inputs) if not v.initialize}
            notes = [Diagnostic("note", None, note) for note in setting.feeds.notes.values()]
            for op in borrowed:
                notes.append(Diagnostic("note", op.node, f"{op.node.label} ran on onnx.reference."))
            return RunResult(
                Outputs(
                    selection.results(results) if selection else results, self.inference.module.output_aliases
                ),
                fed,
                {**setting.inference.inputs.sizes, **shape_check.sizes},
                notes if supplied else notes + shape_check.mismatches,
                list(costs.costs.values()),
            )

        trace = setting.inference.trace
        is_plain = only is None and not (supplied or profile or stop_at)
        if is_plain and setting.inference is self.inference and not self.inference.errors:
            proved = self._proved_sizes
            if (sizes := proved.inputs_at(setting.sizes)) is not None:
                # A shape rule, perhaps the user's, that proves wrong discredits the formulas.
                with suppress(ShapeMismatch):
                    return execute(proved.plan, sizes, ShapeCheck(trace, setting.sizes, is_strict=True))
        plan = self._plan_for(selection, supplied)
        return execute(plan, supplied.values(), ShapeCheck(trace, setting.sizes))

    def _plan_for(self, only: Selection | None, supplied: Mapping[Value, Datum]) -> Plan:
        if only is None and not supplied:
            return self.plan
        module = self.inference.module
        wanted = module.graph.outputs if only is None else only.outputs
        return Plan(module, part_for(module.graph, wanted, supplied), self.inference.ops)

    def _exception_for(self, error: Diagnostic, inference: Inference) -> Exception:
        """A bad index is a RunError in a long input, and so it is in an input of one element."""
        exception, given = inference.exception_for(error), inference.inputs
        unfed = {
            symbol: None for name, symbol in self.inference.value_symbols.items() if name in given.values
        }
        if not unfed or error.offers or not isinstance(exception, ShapeError):
            return exception
        return exception if self.inference.at(given.override(dims=unfed)).errors else RunError(error.message)

    def _check(self, plan: Plan, setting: Setting, fallback: bool, memory_limit: int | None) -> Sequence[Op]:
        inference = setting.inference
        for error in inference.errors:
            if error.node is None or any(node.id == error.node.id for node in plan.graph.all_nodes()):
                raise self._exception_for(error, inference)
        if inference is self.inference:
            memory = self._memory_of(plan)
        else:
            memory = MemoryModel(inference.trace, plan.graph.nodes, plan.graph.outputs)
        check_memory(memory.peak(setting.sizes), inference.trace, setting.sizes, memory_limit)
        if plan not in self._borrowed or (self._borrowed[plan] and not fallback):
            self._borrowed[plan] = check_kernels(plan, fallback=fallback)
        return self._borrowed[plan]


def supplied_values(inference: Inference, replace: Mapping[str, ArrayLike]) -> dict[Value, Datum]:
    """Replacement tensors by value, in the type that the model has there."""
    values = {value: data for name, data in replace.items() for value in inference.values(name)}
    try:
        return {value: np.asarray(data, inference.fact(value).dtype) for value, data in values.items()}
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(f"A replacement is no array of its tensor's type: {error}.") from None


def _any_sizes(inference: Inference, fixed: Mapping[str, int]) -> dict[str, int]:
    return {
        name: fixed.get(name, 1 if name in inference.value_symbols.values() else 2)
        for name in inference.free_symbols
    }


def _owned(datum: Datum) -> Datum:
    """A result that the caller may write to without touching a weight or an input."""
    if isinstance(datum, list):
        return [np.require(item, requirements=["C", "W"]) for item in datum]
    return None if datum is None else np.require(datum, requirements=["C", "W"])
