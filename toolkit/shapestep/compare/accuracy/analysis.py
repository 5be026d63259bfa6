"""From two models and their inputs to the result."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from shapestep.compare.accuracy.batching import batch_note
from shapestep.compare.accuracy.causes import Cause, causes_of
from shapestep.compare.accuracy.exclusion import Exclusions, spelling
from shapestep.compare.accuracy.hybrid import HybridRun
from shapestep.compare.accuracy.input_sets import ManyFeeds, fed_cases, feed_sets, generated_cases
from shapestep.compare.accuracy.meter import Energies
from shapestep.compare.accuracy.ranking import Ranking, rank
from shapestep.compare.accuracy.result import FELT_DB, Accuracy, Advice, LayerAccuracy, OutputAccuracy
from shapestep.compare.accuracy.search import Remedy, Search
from shapestep.compare.accuracy.store import Allowance
from shapestep.compare.accuracy.study import NOTHING, Outcome, Study
from shapestep.compare.accuracy.twin import Twin
from shapestep.compare.case import Case
from shapestep.compare.finding import at_sizes
from shapestep.compare.ports import paired_inputs
from shapestep.compare.precision import reduced_precisions
from shapestep.dims.intervals import hull
from shapestep.errors import RunError, UsageError
from shapestep.execute import DEFAULT_BUDGET
from shapestep.infer.failures import listing
from shapestep.ir import Value
from shapestep.progress import Progress, unwatched
from shapestep.text import counted

TARGET = 0.99
RERUNS = 8
_MOST_KEPT = 4
"""Sets of inputs whose tensors are kept for reruns: those that fare worst."""
_THOROUGH = 8
_FEW_TWINS = 0.5
_FEW_FUSED = 3


@np.errstate(all="ignore")  # Infs and NaNs are what is being looked for.
def accuracy(
    base: Case,
    feeds: ManyFeeds = None,
    *,
    target: float = TARGET,
    reruns: float = RERUNS,
    memory_limit: int | None = None,
    progress: Progress = unwatched,
) -> Accuracy:
    """See `Model.accuracy`."""
    if not 0 < target < 1:
        raise UsageError(f"The target is a cosine between 0 and 1, such as 0.99, not {target!r}.")
    if not reruns >= 0:
        raise UsageError(f"reruns is a number of runs, from 0 on, not {reruns!r}.")
    base.inference.raise_if_invalid()
    allowance = Allowance(DEFAULT_BUDGET if memory_limit is None else memory_limit)
    survey = _Survey(allowance, progress, is_fed=feeds is not None)
    if feeds is None:
        cases = generated_cases(base)
        survey.add_all(cases, len(cases))
    else:
        sets, count = feed_sets(feeds, sum(value.default is None for value in base.graph.inputs))
        survey.add_all(fed_cases(base, sets), count)
    search = Search(survey.kept, reruns, progress)
    causes = {
        tensor: found for tensor, twin in survey.worst.items() if (found := causes_of(twin, thorough=False))
    }
    ranking = rank(search, causes, target)
    advice = [
        survey.advice(search, remedy, target, is_last=remedy is ranking.remedies[-1])
        for remedy in ranking.remedies
    ]
    assert base.other is not None
    return Accuracy(
        base.module.name,
        base.other.module.name,
        survey.inputs,
        bool(survey.generated),
        target,
        survey.outcome.reaches(target),
        _outputs(survey.outcome),
        _layers(survey, search, ranking, causes),
        advice[-1] if advice else None,
        advice[:-1] if not survey.dropped else [],
        [*survey.notes(), *_overflow_note(causes)],
        {tensor.name: twin for tensor, twin in survey.worst.items()},
    )


@dataclass
class _Totals:
    """One tensor of the reference, over all iterations and sets of inputs."""

    tensor: str
    node: str | None
    op: str
    twin: str
    extent: str
    """Words for a layer of many nodes."""
    reading: Energies = field(default_factory=Energies)
    local: Energies = field(default_factory=Energies)
    range: tuple[float, float] = (math.inf, -math.inf)
    twin_range: tuple[float, float] = (math.inf, -math.inf)

    @classmethod
    def of(cls, twin: Twin) -> _Totals:
        node = twin.ops[-1].node if twin.ops else None
        is_fused = len(twin.ops) > _FEW_FUSED
        extent = f"it stands for {len(twin.ops)} nodes that the other model fuses" if is_fused else ""
        return cls(
            twin.tensor.name,
            node.known_as if node else None,
            node.op if node else "input",
            twin.last.name,
            extent,
        )

    def add(self, twin: Twin) -> None:
        self.reading += twin.reading
        self.local += Energies(twin.meter.signal, 0 if twin.leader else twin.local_noise)
        self.range = hull((self.range, twin.meter.range))
        self.twin_range = hull((self.twin_range, twin.other_range))


class _Survey:
    """The figures over every set of inputs, and the studies of the worst few."""

    def __init__(self, allowance: Allowance, progress: Progress, *, is_fed: bool) -> None:
        self._is_fed = is_fed
        self.outcome = NOTHING
        self.totals: dict[Value, _Totals] = {}
        self.kept: list[Study] = []
        self.dropped: list[Case] = []
        self.generated: dict[str, None] = {}
        self.worst: dict[Value, Twin] = {}
        """For each tensor, its noisiest twin in the worst study that has one."""
        self._allowance, self._progress = allowance, progress

    def add_all(self, cases: Iterable[Case], count: int | None) -> None:
        for done, case in enumerate(cases):
            self._progress("Running both models", done, count or done + 1)
            self._add(Study(case, self._allowance))
        if not self.kept:
            raise UsageError("There are no sets of inputs. Give at least one, or None to have one generated.")
        for study in self.kept:
            noisiest = {twin.origin: twin for twin in sorted(study.twins, key=lambda twin: twin.local_noise)}
            self.worst = {**{twin.origin: noisiest[twin.origin] for twin in study.twins}, **self.worst}

    def _add(self, study: Study) -> None:
        case = study.case
        self.outcome += study.outcome
        for twin in study.twins:
            self.totals.setdefault(twin.origin, _Totals.of(twin)).add(twin)
        given = {*(case.feeds if self._is_fed else ()), *case.inputs.values}
        made = (v for v in case.graph.inputs if v.name not in given and not (v.default or v.initialize))
        self.generated.update(dict.fromkeys(map(case.module.alias_of, made)))
        self.kept = sorted([*self.kept, study], key=lambda each: -each.outcome.noise)
        if len(self.kept) > _MOST_KEPT:
            self.dropped.append(replace(self.kept.pop().case))

    @property
    def inputs(self) -> str:
        count, case = len(self.kept) + len(self.dropped), self.kept[0].case
        kind = "your inputs" if self._is_fed and case.feeds else "generated inputs"
        return f"{kind} {at_sizes(case.sizes)}" if count == 1 else f"{count:,} sets of {kind}"

    def advice(self, search: Search, remedy: Remedy, target: float, *, is_last: bool) -> Advice:
        layers = [
            t for s, each in search.studies.items() for t in each.layers_for(s.twins_of(remedy.tensors))
        ]
        outcome = remedy.outcome
        for done, case in enumerate(self.dropped if is_last else ()):
            self._progress("Checking the advice", done, len(self.dropped))
            study = Study(replace(case), self._allowance)
            exclusions, twins = Exclusions(study), study.twins_of(remedy.tensors)
            with suppress(RunError):
                outcome += HybridRun(study, exclusions.treatment_for(twins)).outcome
        names = [tensor.name for tensor in remedy.tensors]
        return Advice(names, *spelling(layers), _outputs(outcome), outcome.reaches(target))

    def notes(self) -> list[str]:
        study, notes = self.kept[0], []
        if self.generated:
            which = listing(map(repr, list(self.generated)[:3])) if self._is_fed else "The inputs"
            notes.append(
                f"{which} {'was' if len(self.generated) == 1 and self._is_fed else 'were'} generated. "
                "Ranges depend on the data, so give real inputs for figures to rely on."
            )
        if reduced_precisions(study.case.module) > reduced_precisions(study.other.case.module):
            notes.append("The reference is the less precise of the two. Give the model in float first.")
        if self.dropped:
            notes.append(
                f"Gains were measured on the {_MOST_KEPT} worst sets, and all other figures on every set."
            )
        layers = [op for op in study.reference.ops if op.category == "layer"]
        twinned = sum(any(op.category == "layer" for op in twin.ops) for twin in study.twins)
        if twinned < _FEW_TWINS * len(layers):
            notes.append(
                f"Only {twinned:,} of {counted(len(layers), 'weighted op')} have a twin, "
                "so a row may stand for several nodes before it."
            )
        graph, fed = study.case.graph, paired_inputs(study.case.module, study.other.case.module)
        if unshared := [repr(value.name) for value in graph.inputs if value not in fed and not value.default]:
            notes.append(
                f"Only the reference takes {listing(unshared)}, so the two may not compute the same thing. "
                "Feed it what the other model assumes, such as positions that go on from the cache."
            )
        return [*notes, *filter(None, [batch_note(study)])]


def _overflow_note(causes: dict[Value, list[Cause]]) -> list[str]:
    if not any(cause.kind == "overflow" for found in causes.values() for cause in found):
        return []
    return ["A runtime on a CPU may compute in float32, and so hide an overflow that a GPU has."]


def _outputs(outcome: Outcome) -> dict[str, OutputAccuracy]:
    return {
        name: OutputAccuracy(reading.sqnr_db, reading.cosine, outcome.balanced[name].sqnr_db)
        for name, reading in outcome.plain.items()
    }


def _layers(
    survey: _Survey, search: Search, ranking: Ranking, causes: dict[Value, list[Cause]]
) -> Sequence[LayerAccuracy]:
    depths = {tensor: depth for depth, tensor in enumerate(survey.totals)}

    def harm(tensor: Value) -> tuple[float, ...]:
        gain, joint = ranking.gains.get(tensor, 0), ranking.joint_gains.get(tensor)
        # Among faults that hide each other and gain nothing alone, the first is the likeliest root.
        return (
            (gain, gain, -depths[tensor])
            if joint is None
            else (joint, max(round(gain, 1), 0), -depths[tensor])
        )

    layers, advised = [], set(ranking.remedies[-1].tensors if ranking.remedies else ())
    examined = 0
    for tensor in sorted(survey.totals, key=harm, reverse=True):
        totals, found = survey.totals[tensor], causes.get(tensor, [])
        if examined < _THOROUGH and (harm(tensor)[0] >= FELT_DB or tensor in advised):
            examined += 1
            if not found and tensor in survey.worst:
                found = causes_of(survey.worst[tensor], thorough=True)
        layers.append(
            LayerAccuracy(
                totals.tensor,
                totals.node,
                totals.op,
                totals.twin,
                depths[tensor],
                totals.reading.sqnr_db,
                totals.reading.cosine,
                totals.range,
                totals.twin_range,
                totals.local.sqnr_db,
                ranking.gains.get(tensor, 0.0),
                tensor in search.gains,
                ranking.joint_gains.get(tensor),
                [*(cause.words for cause in found), *filter(None, [totals.extent])],
            )
        )
    return layers
