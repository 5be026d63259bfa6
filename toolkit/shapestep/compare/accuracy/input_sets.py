"""The sets of inputs that an analysis runs on: the user's, one or many, or generated ones."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from shapestep.compare.accuracy.encoding import Encoding
from shapestep.compare.boundaries import branch_conditions
from shapestep.compare.case import Case
from shapestep.compare.ports import paired_inputs, shared_conditions, symbols_as_ours
from shapestep.compare.workload import RunCost, Workload
from shapestep.dims import Cond, choose_sizes, substitute, symbols_of
from shapestep.errors import UsageError
from shapestep.execute import FeedsLike, InputFile
from shapestep.execute.inputs.generate import Spread, no_sizes
from shapestep.ir import Module, Value, Weights
from shapestep.ops import OpTable, RunContext
from shapestep.ops.quantization.convert import Quantize

ManyFeeds: TypeAlias = FeedsLike | Iterable[FeedsLike]
"""One set of inputs as `run` takes it, several of those, or a folder with a file for each."""

_SUFFIXES = (".npz", ".npy", ".pb", ".wav")
_ROWS, _LENGTH = (16, 2), 32
_CHEAP = RunCost(1e9, 5e7)
"""A model this cheap gets many rows, since a few outputs make for noisy gains."""
_WIDEST_INPUT = 1e6
_MOST_BRANCHES = 4
_PADDED = Spread("padded masks", padded=True)


def feed_sets(feeds: ManyFeeds, input_count: int) -> tuple[Iterable[FeedsLike], int | None]:
    """The sets, and how many there are if that is known before they are read."""
    if isinstance(feeds, str | os.PathLike) and (folder := Path(feeds).expanduser()).is_dir():
        files = sorted(path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES)
        if not files:
            raise UsageError(
                f"The folder {folder.name!r} has no inputs. Give it {', '.join(_SUFFIXES)} files."
            )
        return files, len(files)
    given: Any = feeds
    is_single = isinstance(feeds, Mapping | np.ndarray | str | os.PathLike | InputFile)
    if is_single or not isinstance(feeds, Iterable):
        return [given], 1
    if isinstance(feeds, Sequence) and feeds:
        # A list of arrays is one set, an array for each input, unless the model has only one input.
        if not any(map(_is_whole_set, feeds)) and (input_count > 1 or len(feeds) == 1):
            return [given], 1
        if input_count == 1:
            given = [each if isinstance(each, Mapping | str | os.PathLike) else [each] for each in given]
    return given, len(feeds) if isinstance(feeds, Sized) else None


def _is_whole_set(item: object) -> bool:
    return isinstance(item, Mapping) or (not isinstance(item, np.ndarray) and str(item).endswith(".npz"))


def fed_cases(base: Case, sets: Iterable[FeedsLike]) -> Iterator[Case]:
    for feeds in sets:
        yield replace(Case.of(base.inputs, feeds, base.seed, base.other), origin=base)


def generated_cases(base: Case) -> list[Case]:
    """One for each main branch, large enough for a channel's scale to show."""
    inference = base.inference
    assert base.other is not None and base.other_model is not None
    ours, needed = symbols_as_ours(base.inputs, base.other), base.other_model.inference.safe_conditions
    conditions = [*inference.safe_conditions, *shared_conditions(base.inputs, base.other)]
    conditions += (substitute(each, ours) for each in needed if symbols_of(each) <= ours.keys())
    shapes = [shape for shape in inference.inputs.shapes.values() if shape]
    leading = {name for shape in shapes if shape[1:] for name in symbols_of(shape[0])}
    workload = Workload(inference.trace)

    def sizes_in(branch: Cond) -> dict[str, int] | None:
        for rows in _ROWS:
            hints = {name: rows if name in leading else _LENGTH for name in inference.inputs.free_symbols}
            sizes = choose_sizes(
                [*conditions, branch], inference.free_symbols, hints=hints, ties=inference.ties
            )
            if sizes is None or workload.at(sizes).fits(_CHEAP, RunCost(0, 0)):
                break
        return sizes

    branches = [each for each in branch_conditions(inference.trace, nested=False) if each is not True]
    found = [sizes for sizes in map(sizes_in, dict.fromkeys(branches[:_MOST_BRANCHES])) if sizes is not None]
    if not found and (sizes := sizes_in(True)) is not None:
        found = [sizes]
    if not found:
        raise no_sizes(inference)
    return [_within_ranges(base.at(sizes, _PADDED)) for sizes in found]


def _within_ranges(case: Case) -> Case:
    """The case with its noise moved into the range at which the other model quantizes each input."""
    assert case.other is not None
    feeds = {}
    for ours, theirs in paired_inputs(case.module, case.other.module).items():
        noise, encoding = case.data[ours], _input_encoding(case.other.module, theirs)
        if encoding and isinstance(noise, np.ndarray) and noise.dtype.kind == "f" and not ours.default:
            low, high = encoding.range
            if np.std(noise) > 0.5 and noise.min() < 0 and high - low < _WIDEST_INPUT:
                moved = (low + high) / 2 + noise * (high - low) / 8
                feeds[ours.name] = np.clip(moved, low, high).astype(noise.dtype)
    return replace(case, feeds=feeds) if feeds else case


def _input_encoding(module: Module, value: Value) -> Encoding | None:
    if value.quantization and value.declared.dtype is not None:
        return Encoding(value.declared.dtype, value.quantization)
    for node in module.graph.consumers.get(value, ()):
        op, rest = OpTable.current.resolve(node, module), [v and v.constant for v in node.inputs[1:]]
        if isinstance(op, Quantize) and all(weights and weights.size == 1 for weights in rest):
            at = RunContext(
                node, [np.zeros(1), *(weights.array for weights in rest if isinstance(weights, Weights))]
            )
            return Encoding(op.target(at), op.quantization(at))
    return None
