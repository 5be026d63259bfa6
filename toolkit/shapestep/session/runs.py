"""What a session's runs are fed, and how one starts, on the loaded model or on another version of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from shapestep.dims import format_shape
from shapestep.errors import UnsupportedError, UsageError
from shapestep.execute import (
    DEFAULT_BUDGET,
    Feeds,
    Runner,
    Stepper,
    check_kernels,
    check_memory,
    gather_feeds,
)
from shapestep.execute.inputs.feeds import sizes_from
from shapestep.execute.runner import Setting
from shapestep.infer import Inference, Inputs
from shapestep.ir import Module, Value
from shapestep.ops import Datum
from shapestep.progress import Progress

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class RunOptions:
    feeds: Feeds = field(default_factory=Feeds)
    seed: int = 0
    supplied: Mapping[Value, Datum] = field(default_factory=dict)
    budget: int = DEFAULT_BUDGET
    set_aside: Feeds = field(default_factory=Feeds)
    """The feeds that do not fit today's sizes. They come back at sizes that they fit."""

    @property
    def all_feeds(self) -> Feeds:
        return self.set_aside.updated(self.feeds)

    def fitted_to(self, inputs: Inputs) -> RunOptions:
        """The options at other sizes, where replaced tensors no longer apply."""
        feeds, fitting = self.all_feeds, list[Value]()
        for value in reversed(feeds.data):  # Of two that clash, the later wins.
            if _fit(feeds.only([*fitting, value]), inputs):
                fitting.append(value)
        set_aside = feeds.only(feeds.data.keys() - set(fitting))
        return replace(self, feeds=feeds.only(fitting), set_aside=set_aside, supplied={})

    def only_for(self, module: Module) -> RunOptions:
        """Without the feeds of inputs that another model lacks."""
        names, feeds = {value.name for value in module.graph.inputs}, self.all_feeds
        return replace(self, feeds=feeds.only([v for v in feeds.data if v.name in names]), set_aside=Feeds())

    def moved_to(self, inputs: Inputs) -> RunOptions:
        """The options for another model whose inputs have the same names."""
        old = self.all_feeds
        twins = {value: inputs.module.input_named(value.name) for value in old.data}

        def moved(table: dict[Value, T]) -> dict[Value, T]:
            return {twins[value]: item for value, item in table.items()}

        data = gather_feeds(inputs, {value.name: datum for value, datum in old.data.items()}).data
        feeds = Feeds(data, moved(old.files), moved(old.notes), moved(old.sample_rates))
        return RunOptions(feeds, self.seed, budget=self.budget).fitted_to(inputs)

    def notices(self, inputs: Inputs) -> Iterator[tuple[Value, str]]:
        """For each feed that is set aside, why, and what takes its place."""
        for value in self.set_aside.data:
            file, alias = self.set_aside.files.get(value), inputs.module.alias_of(value)
            what = repr(file) if file else "The fed array"
            if value.name in inputs.values:
                yield value, f"{what} is not used, because the contents of {alias!r} are set."
                continue
            sizes = f"is {list(self.set_aside.shapes[value.name])} and does not fit {alias!r}"
            shape = format_shape(inputs.shapes[value.name])
            yield value, f"{what} {sizes}, now {shape}. Generated data takes its place until it fits again."


def _fit(feeds: Feeds, inputs: Inputs) -> bool:
    fixed = ((inputs.values[v.name], datum) for v, datum in feeds.data.items() if v.name in inputs.values)
    if not all(isinstance(datum, np.ndarray) and np.array_equal(wanted, datum) for wanted, datum in fixed):
        return False
    try:
        return sizes_from(inputs, feeds.shapes) is not None
    except UsageError:
        return False


def start_run(inference: Inference, loaded: Inference, options: RunOptions, progress: Progress) -> Stepper:
    """Run `inference`, which is `loaded` or a model like it, on the very inputs that `loaded` gets."""
    runner = Runner(loaded)
    setting = runner.setting(options.feeds, options.seed)
    check_memory(runner.memory.peak(setting.sizes), loaded.trace, setting.sizes, None)
    if inference is not loaded:
        runner = Runner(inference)
        setting = runner.setting(_same_inputs(setting, options.seed, inference), options.seed)
    stepper = Stepper(
        runner.plan, setting, seed=options.seed, supplied=options.supplied, budget=options.budget
    )
    stepper.progress = progress
    stepper.warnings += [text for _, text in options.notices(loaded.inputs)]
    stepper.warnings += [
        f"The replacement for {value.name!r} is not used: this version of the model lacks that tensor."
        for value in options.supplied
        if inference is not loaded and value not in inference.module.graph.producers
    ]
    try:
        check_kernels(runner.plan, fallback=True)
    except UnsupportedError as missing:  # The nodes before that one can still be stepped through.
        stepper.warnings.append(str(missing))
    return stepper


def _same_inputs(setting: Setting, seed: int, target: Inference) -> Feeds:
    """Generated inputs depend on the graph, so another graph must be fed those of the first."""
    source = setting.inference.module
    data = zip(source.graph.inputs, setting.inputs(seed))
    given = {value: datum for value, datum in data if value.default is None or value in setting.feeds.data}
    names = _paired_names(source, target.module, list(given))
    return gather_feeds(target.inputs, {name: given[value] for value, name in names.items()})


def _paired_names(source: Module, target: Module, inputs: list[Value]) -> dict[Value, str]:
    """By name if every input that the target needs has a namesake, and otherwise in order."""
    needed = [value for value in target.graph.inputs if value.default is None]
    known = {name: v.name for v in target.graph.inputs for name in (v.name, target.alias_of(v))}
    by_name = {v: name for v in inputs if (name := known.get(v.name) or known.get(source.alias_of(v)))}
    if {value.name for value in needed} <= set(by_name.values()):
        return by_name
    if len(needed) != len(inputs):
        raise UsageError(
            f"{target.name} takes other inputs than {source.name}, so it cannot run on the same."
        )
    return {value: twin.name for value, twin in zip(inputs, needed)}
