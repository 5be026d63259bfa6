"""The cases on which two computations are compared, and the record of what those covered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from shapestep.compare.case import Branch, Case, same_datum
from shapestep.compare.coverage import Coverage
from shapestep.compare.landmarks import landmarks
from shapestep.compare.ports import paired_inputs
from shapestep.compare.sizing import PlannedTrial, SizePlan
from shapestep.compare.tolerance import ABSOLUTE_FLOOR
from shapestep.errors import ShapestepError
from shapestep.execute import bad_number
from shapestep.execute.inputs.generate import Spread
from shapestep.execute.walk import arrays_in
from shapestep.infer import Trace
from shapestep.ir import Node, Value
from shapestep.ops import Datum
from shapestep.ops.control.branch import If
from shapestep_kernels.arrays import Array

_WIDE = Spread("larger numbers and padded masks", scale=8, padded=True)
_LEFT_PADDED = Spread("masks padded on the left", padded=True, on_the_left=True)
_POSITIVE = Spread("positive numbers", sign=1)
_TINY = Spread("tiny numbers", scale=1e-3)
_LARGE = tuple(Spread("large numbers", scale) for scale in (100, 1e4))
_STEERING = (
    _POSITIVE,
    Spread("negative numbers", sign=-1),
    Spread("zeros", scale=0, sign=1),
    *(Spread("large positive numbers", scale, sign=1) for scale in (30, 1e4)),
    *(Spread("large negative numbers", scale, sign=-1) for scale in (30, 1e4)),
    _TINY,
)
"""Tried in turn while some branch that data selects has not run, or some channel has only been NaN."""


class Trials:
    """Iterates over the case at each size and on each kind of input worth trying, small sizes first.

    It gives the cases that our kernels run. If there are none, it gives the first that they do not.
    With `empty` sizes of 0 are tried too, with `extreme` integers beyond 32 bits, and with `large` floats
    far beyond the usual.
    """

    def __init__(
        self, case: Case, *, empty: bool = False, extreme: bool = False, large: bool = False
    ) -> None:
        self._case, self._wide = case, replace(_WIDE, extreme=extreme)
        self._large = _LARGE if large else ()
        other = case.other_model.inference if case.other_model else None
        self._plan = SizePlan(case.inference, other, seed=case.seed, empty=empty)
        self._traces = [inference.trace for inference in (case.inference, other) if inference]
        self._by_data = {branch for trace in self._traces for branch in _chosen_by_data(trace)}
        self._sizes: list[dict[str, int]] = []
        self._failed: list[tuple[dict[str, int], str]] = []
        self._reached: set[Branch] = set()
        self._has_nan = False
        self._informative: set[Value] = set()
        self._always_nan: dict[Value, set[tuple[int, int]]] = {}
        """For each output: the axis and index of each channel that began as NaN, and was never finite."""

    def __len__(self) -> int:
        return len(self._plan.trials)

    def __iter__(self) -> Iterator[Case]:
        for trial in self._candidates():
            if trial.sizes not in self._sizes:
                self._sizes.append(trial.sizes)
            self._note_outputs(trial)
            yield trial
            taken = _branches(trial)
            # With no elements, a branch computes nothing that could be wrong.
            self._reached |= taken if _has_elements(trial) else taken - self._by_data
        if not self._sizes:
            yield self._case.at(self._plan.trials[0].sizes)

    @property
    def coverage(self) -> Coverage:
        """Of the trials so far."""
        case = self._case
        skipped = [({**case.sizes, **sizes}, why) for sizes, why in self._plan.skipped]
        unreached = dict.fromkeys(words for trace in self._traces for words in self._unreached(trace))
        blank = [
            case.module.alias_of(value) for value in case.graph.outputs if value not in self._informative
        ]
        blank += [
            _channel_name(case.module.alias_of(value), *channel)
            for value, channels in self._always_nan.items()
            if value in self._informative
            for channel in sorted(channels)
        ]
        return Coverage(
            self._sizes, [*self._failed, *skipped], list(unreached), blank, case.inputs.screen_names
        )

    def _note_outputs(self, trial: Case) -> None:
        for value, datum in trial.outputs.items():
            if _is_informative(datum):
                self._informative.add(value)
            has_nan = bool(bad_number(datum, "nan"))
            self._has_nan |= has_nan
            if isinstance(datum, np.ndarray) and datum.size:
                channels = _nonfinite_channels(datum) if has_nan or self._always_nan.get(value) else set()
                self._always_nan[value] = self._always_nan.get(value, channels) & channels

    def _candidates(self) -> Iterator[Case]:
        # The other inputs keep their usual numbers, beside which a fault still shows.
        deciding = _deciding_inputs(self._case, {node for node, _ in self._by_data})
        spreads, useful = [replace(each, only=deciding) for each in _STEERING], set[Spread]()
        for planned in self._plan.trials:
            if (trial := self._running(planned)) is None:
                continue
            yield trial
            missed = set() if planned.purpose == "empty" else self._by_data - _branches(trial)
            # Only small sizes can afford to search for data that leads into a branch.
            for spread in (each for each in spreads if planned.purpose == "small" or each in useful):
                if missed and (steered := trial.at({}, spread)).runs and missed & _branches(steered):
                    missed -= _branches(steered)
                    useful.add(spread)
                    yield steered
        roomy = [planned for planned in self._plan.trials if planned.purpose == "spread"]
        for planned in (roomy or self._plan.trials[:1]) if self._sizes else ():
            yield from self._unusual(planned)

    def _unusual(self, planned: PlannedTrial) -> Iterator[Case]:
        """Inputs of other kinds, at the one roomy size that each main branch has."""
        usual = self._case.at(planned.sizes)
        if usual.is_invalid:
            return
        # Small inputs take several trials to hold all their landmarks.
        counts = {
            value.name: np.size(datum) for value, datum in usual.data.items() if isinstance(datum, np.ndarray)
        }
        waiting = {name: numbers for name, numbers in landmarks(self._case).items() if counts.get(name)}
        spreads = [_TINY, *([] if planned.purpose == "spread" else [self._wide]), *self._large]
        # Not against a runtime: under a causal mask some queries then see no key, where runtimes differ.
        spreads += [_LEFT_PADDED] if self._case.other else []
        # Noise under a root or a logarithm gives NaN, which hides whatever else is wrong there.
        spreads += [_POSITIVE] if self._has_nan else []
        while waiting:
            spreads.append(
                Spread("the constants that they are compared with", planted=tuple(waiting.items()))
            )
            waiting = {name: rest for name, numbers in waiting.items() if (rest := numbers[counts[name] :])}
        against_nan = (each for each in _STEERING if each not in spreads and any(self._always_nan.values()))
        for trial in (usual.at({}, spread) for spread in chain(spreads, against_nan)):
            if not all(map(same_datum, trial.data.values(), usual.data.values())) and trial.runs:
                yield trial

    def _running(self, planned: PlannedTrial) -> Case | None:
        """The planned case, or the nearest that runs."""
        case = self._case
        if planned.purpose == "spread" and (wide := case.at(planned.sizes, self._wide)).runs:
            return wide
        trial = case.at(planned.sizes)
        if trial.runs:
            return trial
        self._failed.append((trial.sizes, f"the model fails there on generated inputs. {trial.error}"))
        sizes: Mapping[str, int] | None = planned.sizes
        while planned.purpose == "long" and sizes and (sizes := self._plan.shorter(sizes)):
            if (trial := case.at(sizes)).sizes not in self._sizes and trial.runs:
                return trial
        return None

    def _unreached(self, trace: Trace) -> Iterator[str]:
        """The outermost branches that inference cannot rule out, and that no trial took."""
        for step in trace.steps:
            for inner in step.inner:
                taken = isinstance(step.op, If) and inner.graph is step.op.branch(True)
                if not isinstance(step.op, If) or (step.node, taken) in self._reached:
                    yield from self._unreached(inner)
                elif not _is_ruled_out(trace, inner):
                    yield f"the {inner.label} branch of {step.node.op} {step.node.known_as!r}"


def _chosen_by_data(trace: Trace) -> Iterator[Branch]:
    """The branches that no choice of sizes or flags is known to select."""
    for _, step in trace.all_steps():
        if isinstance(step.op, If):
            inner = (each for each in step.inner if each.when is None)
            yield from ((step.node, each.graph is step.op.branch(True)) for each in inner)


def _deciding_inputs(case: Case, choices: set[Node]) -> frozenset[str] | None:
    """The inputs that these nodes' conditions are computed from. None if a loop hides which they are."""
    if not choices:
        return None
    ours = {value: value for value in case.graph.inputs}
    graphs = [case.graph, *([case.other.module.graph] if case.other else [])]
    if case.other:
        ours |= {theirs: value for value, theirs in paired_inputs(case.module, case.other.module).items()}
    producers = {value: node for graph in graphs for node in graph.all_nodes() for value in node.results}
    seen = {node.input(0) for node in choices}
    worklist = list(seen)
    for value in worklist:
        new = set(producers[value].reads) - seen if value in producers else set()
        seen |= new
        worklist += new
    sources = [value for value in seen if value not in producers and value.constant is None]
    return frozenset(ours[value].name for value in sources) if ours.keys() >= {*sources} else None


def _has_elements(case: Case) -> bool:
    return all(array.size for datum in case.data.values() for array in arrays_in(datum))


def _is_ruled_out(outer: Trace, branch: Trace) -> bool:
    """Whether a branch fails whenever it runs, or no valid size selects it."""
    if any(step.failure for step in branch.steps):
        return True
    return branch.when is not None and outer.solver.decide(branch.when) is False


def _branches(case: Case) -> frozenset[Branch]:
    try:
        return case.branches | (case.second.branches if case.other else frozenset())
    except ShapestepError:
        return case.branches


def _nonfinite_channels(array: Array) -> set[tuple[int, int]]:
    is_lost, axes = ~np.isfinite(array), range(array.ndim)
    return {
        (axis, int(index))
        for axis in axes
        for index in np.flatnonzero(is_lost.all(axis=tuple(other for other in axes if other != axis)))
    }


def _channel_name(tensor: str, axis: int, index: int) -> str:
    return f"{tensor}[{':, ' * axis}{index}]"


def _is_informative(datum: Datum) -> bool:
    if not isinstance(datum, np.ndarray):
        return True
    if datum.dtype.kind != "f" or not datum.size:
        return bool(datum.size)
    peak = np.fmax.reduce(np.abs(datum), axis=None)
    return bool(peak > ABSOLUTE_FLOOR)
