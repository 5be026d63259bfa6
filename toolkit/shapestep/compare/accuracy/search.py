"""Reruns within a budget: what the likely culprits gain alone, and a small set that restores the outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from shapestep.compare.accuracy.exclusion import Exclusions
from shapestep.compare.accuracy.flow import error_shares
from shapestep.compare.accuracy.hybrid import HybridRun, Treatment
from shapestep.compare.accuracy.meter import decibels
from shapestep.compare.accuracy.study import NOTHING, Outcome, Study
from shapestep.compare.accuracy.twin import Twin
from shapestep.errors import RunError
from shapestep.ir import Value
from shapestep.progress import Progress

_LEAST_BUDGET = 0.15
"""In the tapes' rough seconds. A small model can afford to have every layer measured."""
_ALWAYS_MEASURED = 3
_MOST_ROUNDS = 8


class Remedy(NamedTuple):
    """Tensors to keep exact, and what the outputs are like once the quantizer is told so."""

    tensors: tuple[Value, ...]
    outcome: Outcome


class Search:
    """Tensors are the reference's own, so one in a loop stands for all its iterations."""

    def __init__(self, studies: Sequence[Study], runs: float, progress: Progress) -> None:
        self.studies = {study: Exclusions(study) for study in studies}
        self.base = sum((study.outcome for study in studies), NOTHING)
        self.shares = self._pooled((study.outcome, error_shares(study, study.outcome)) for study in studies)
        self.gains: dict[Value, float] = {}
        """In dB, for each tensor that was made exact alone."""
        self._budget = max(
            runs * sum(sum(study.reference.costs.values()) for study in studies), _LEAST_BUDGET
        )
        self._spent, self._progress = 0.0, progress
        self._runs: dict[tuple[Study, Treatment], HybridRun] = {}

    def gain_of(self, outcome: Outcome) -> float:
        return decibels(outcome.noise) - decibels(self.base.noise)

    def measure_alone(
        self, tensors: Iterable[Value], *, until: float, at_least: int = _ALWAYS_MEASURED
    ) -> None:
        """Measure in turn, until this share of the budget is spent."""
        for count, tensor in enumerate(tensors):
            if count >= at_least and self._spent > until * self._budget:
                return
            if tensor not in self.gains:
                try:
                    runs = [self._run(s, Treatment.exact(s, s.twins_of([tensor]))) for s in self.studies]
                except RunError:
                    continue
                self.gains[tensor] = self.gain_of(sum((run.outcome for run in runs), NOTHING))

    def remedies(self, first: Sequence[Value], target: float) -> list[Remedy]:
        """Ever larger sets, starting from `first`, until one reaches the target cosine.

        A fault that ruins a tensor hides the faults before it, so the shares are worked out anew each round.
        """
        found: list[Remedy] = []
        chosen, outcome, shares = list(first), self.base, self.shares
        for _ in range(_MOST_ROUNDS):
            if found or not chosen:
                wanted = min(max(1 - (1 - target) / outcome.noise, 0.5), 0.95 if found else 0.8)
                if not (more := _largest({t: s for t, s in shares.items() if t not in chosen}, wanted)):
                    break
                chosen += more
            if (runs := self._excluding(chosen, watch=True)) is None:
                break
            outcome = sum((run.outcome for run in runs.values()), NOTHING)
            found.append(Remedy(tuple(chosen), outcome))
            if outcome.reaches(target) or not outcome.noise:
                break
            shares = self._pooled(
                (run.outcome, error_shares(study, run.outcome, run.treatment, run.noises))
                for study, run in runs.items()
            )
        return found

    def pruned(self, remedy: Remedy, target: float, *, until: float, ruined: Collection[Value]) -> Remedy:
        """Without the tensors that it can spare, as far as the budget goes. The last chosen go first.

        One that is `ruined` on these inputs could be worse on others, so it goes only if it hardly matters.
        """
        length = len(remedy.tensors)
        while length > 1:
            length, end = (length + 1) // 2, len(remedy.tensors)
            while end > 0 and self._spent <= until * self._budget:
                start = max(0, end - length)
                rest = remedy.tensors[:start] + remedy.tensors[end:]
                if rest and (runs := self._excluding(rest)):
                    outcome = sum((run.outcome for run in runs.values()), NOTHING)
                    is_risky = any(tensor in ruined for tensor in remedy.tensors[start:end])
                    loss = self.gain_of(remedy.outcome) - self.gain_of(outcome)
                    if outcome.reaches(target) and not (is_risky and loss > 1):
                        remedy = Remedy(rest, outcome)
                end = start
        return remedy

    def _excluding(self, tensors: Collection[Value], *, watch: bool = False) -> dict[Study, HybridRun] | None:
        try:
            return {
                s: self._run(s, each.treatment_for(s.twins_of(tensors)), watch=watch)
                for s, each in self.studies.items()
            }
        except RunError:
            return None

    def _run(self, study: Study, treatment: Treatment, *, watch: bool = False) -> HybridRun:
        known = self._runs.get((study, treatment))
        if known is None or (watch and not known.noises):
            self._progress("Trying layers in float", min(round(100 * self._spent / self._budget), 99), 100)
            known = self._runs[study, treatment] = HybridRun(study, treatment, watch=watch)
            self._spent += known.cost
        return known

    def _pooled(self, parts: Iterable[tuple[Outcome, Mapping[Twin, float]]]) -> dict[Value, float]:
        """Shares over all sets of inputs, the largest first."""
        pooled, total = defaultdict[Value, float](float), 0.0
        for outcome, shares in parts:
            total += outcome.noise
            for twin, share in shares.items():
                pooled[twin.origin] += share * outcome.noise
        ordered = sorted(pooled, key=pooled.__getitem__, reverse=True)
        return {tensor: pooled[tensor] / total for tensor in ordered if pooled[tensor] > 0}


def _largest(shares: Mapping[Value, float], wanted: float) -> list[Value]:
    """The first tensors, until they make up this part of all the shares."""
    chosen, left = [], wanted * sum(shares.values())
    for tensor, share in shares.items():
        if left <= 0:
            break
        chosen.append(tensor)
        left -= share
    return chosen
