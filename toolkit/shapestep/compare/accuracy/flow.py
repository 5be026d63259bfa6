"""Each layer's share of the outputs' error, estimated from one run.

A tensor's noise is what its layer adds plus what the layer lets through from its inputs. Both are known, so
the outputs' noise can be handed back through the graph, much as backpropagation hands back a gradient.
Noise that a later layer damps gets little, however loud it is where it arises.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from shapestep.compare.accuracy.hybrid import Treatment
from shapestep.compare.accuracy.study import Outcome, Study
from shapestep.compare.accuracy.twin import Twin
from shapestep.ops import Rearrange
from shapestep.ops.elementwise import Add, Max, Min, Sub, Sum, Where


def error_shares(
    study: Study,
    outcome: Outcome,
    treatment: Treatment | None = None,
    changed: Mapping[Twin, float] | None = None,
) -> dict[Twin, float]:
    """Shares that add up to at most 1. After a hybrid run, `changed` has the noises that it changed."""
    noises = {twin: twin.reading.noise for twin in study.twins} | dict(changed or {})
    arriving: dict[Twin, float] = defaultdict(float)
    total = sum(reading.share for reading in outcome.balanced.values())
    for ours, theirs in study.outputs.items():
        twins, share = study.twin_behind(theirs), outcome.balanced[study.case.module.alias_of(ours)].share
        _spread(share / (total or 1), {twin: _relative(twin, noises[twin]) for twin in twins}, arriving)
    shares = {}
    for twin in reversed(study.twins):
        is_exact = twin.leader or (treatment and treatment.cures(twin))
        own = 0.0 if is_exact or not noises[twin] else min(twin.local_noise / noises[twin], 1.0)
        shares[twin] = arriving[twin] * own
        _spread(arriving[twin] * (1 - own), _contributions(twin, noises), arriving)
    return shares


def _contributions(twin: Twin, noises: Mapping[Twin, float]) -> dict[Twin, float]:
    """In a sum or a join absolute errors count, and in a product relative ones."""
    tensors = {source.tensor for source in twin.sources}
    meeting = next((op for op in twin.ops if len(tensors.intersection(op.node.inputs)) > 1), None)
    if isinstance(meeting, Rearrange):
        return {source: noises[source] for source in twin.sources}
    if isinstance(meeting, Add | Sub | Sum | Min | Max | Where):
        return {source: noises[source] / max(source.meter.size, 1) for source in twin.sources}
    return {source: _relative(source, noises[source]) for source in twin.sources}


def _relative(twin: Twin, noise: float) -> float:
    return noise / twin.meter.signal if twin.meter.signal else float(noise > 0)


def _spread(share: float, weights: Mapping[Twin, float], arriving: dict[Twin, float]) -> None:
    total = sum(weights.values())
    for twin, weight in weights.items() if total else ():
        arriving[twin] += share * weight / total
