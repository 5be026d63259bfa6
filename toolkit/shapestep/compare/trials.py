"""The cases on which two computations are compared, and the record of what those covered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from shapestep.compare.case import Branch, Case, same_datum
from shapestep.compare.coverage import Coverage
from shapestep.compare.sizing import PlannedTrial, SizePlan
from shapestep.errors import ShapestepError
from shapestep.execute.inputs.generate import Spread
from shapestep.infer import Trace
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.ops.control.branch import If

_WIDE = Spread("larger numbers and padded masks", scale=8, padded=True)
_STEERING = (
    Spread("positive numbers", sign=1),
    Spread("negative numbers", sign=-1),
    Spread("zeros", scale=0, sign=1),
    Spread("large positive numbers", scale=1e3, sign=1),
    Spread("large negative numbers", scale=1e3, sign=-1),
    Spread("tiny numbers", scale=1e-3),
)
"""Tried in turn while some branch that data selects has not run."""


class Trials:
    """Iterates over the case at each size and on each kind of input worth trying, small sizes first.

    It gives the cases that our kernels run. If there are none, it gives the first that they do not.
    With `empty` sizes of 0 are tried too, and with `extreme` integers beyond 32 bits.
    """

    def __init__(self, case: Case, *, empty: bool = False, extreme: bool = False) -> None:
        self._case, self._wide = case, replace(_WIDE, extreme=extreme)
        other = case.other_model.inference if case.other_model else None
        self._plan = SizePlan(case.inference, other, seed=case.seed, empty=empty)
        self._traces = [inference.trace for inference in (case.inference, other) if inference]
        self._sizes: list[dict[str, int]] = []
        self._failed: list[tuple[dict[str, int], str]] = []
        self._reached: set[Branch] = set()
        self._informative: set[Value] = set()

    def __len__(self) -> int:
        return len(self._plan.trials)

    def __iter__(self) -> Iterator[Case]:
        for trial in self._candidates():
            if trial.sizes not in self._sizes:
                self._sizes.append(trial.sizes)
            self._informative.update(value for value, x in trial.outputs.items() if _is_informative(x))
            yield trial
            self._reached |= _branches(trial)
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
        return Coverage(self._sizes, [*self._failed, *skipped], list(unreached), blank)

    def _candidates(self) -> Iterator[Case]:
        case, trials = self._case, self._plan.trials
        for planned in trials:
            if trial := self._running(planned):
                yield trial
        if not self._sizes:
            return
        small = [planned.sizes for planned in trials if planned.purpose in ("small", "spread")]
        if not any(planned.purpose == "spread" for planned in trials):
            wide = case.at(small[-1], self._wide)
            if wide.runs and not all(map(same_datum, wide.data.values(), case.at(small[-1]).data.values())):
                yield wide
        for spread in _STEERING:
            for sizes in small[:1] + small[1:][-2:]:
                if not any(next(self._unreached(trace), None) for trace in self._traces):
                    return
                if (trial := case.at(sizes, spread)).runs and _branches(trial) - self._reached:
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
                elif not any(each.failure for each in inner.steps):
                    yield f"the {inner.label} branch of {step.node.op} {step.node.known_as!r}"


def _branches(case: Case) -> frozenset[Branch]:
    try:
        return case.branches | (case.second.branches if case.other else frozenset())
    except ShapestepError:
        return case.branches


def _is_informative(datum: Datum) -> bool:
    if not isinstance(datum, np.ndarray):
        return True
    return bool(datum.size) and not (datum.dtype.kind == "f" and np.isnan(datum).all())
