"""Which layers to rerun, which of them hide each other, and the order of the table."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapestep.compare.accuracy.causes import Cause
from shapestep.compare.accuracy.search import Remedy, Search
from shapestep.ir import Value

_RUINOUS = ("overflow", "mask", "shared", "underflow")
"""Causes that destroy a tensor, and that usually strike every block of a model alike."""
_FAMILY_SHARE = 0.2
_STANDS_OUT_DB = 3.0
_WORTH_ADVISING_DB = 1.0
_LARGEST_HIDING_SET = 6
_HIDDEN = 0.7
_BEST_ESTIMATE = 0.99


@dataclass(frozen=True)
class Ranking:
    gains: Mapping[Value, float]
    """Measured where the search did, and estimated elsewhere."""
    joint_gains: Mapping[Value, float]
    remedies: Sequence[Remedy]
    """The last is the one to advise."""


def rank(search: Search, causes: Mapping[Value, Sequence[Cause]], target: float) -> Ranking:
    """`causes` has the noisy tensors, in running order."""
    family = _family(search, causes)
    flagged = [tensor for tensor, found in causes.items() if any(cause.kind == "shared" for cause in found)]
    suspects = list(dict.fromkeys([*family[:1], *flagged[:2], *search.shares, *causes]))
    search.measure_alone(suspects, until=0.3)
    strong = sorted(
        (t for t, gain in search.gains.items() if gain >= _STANDS_OUT_DB), key=lambda t: -search.gains[t]
    )
    if search.base.reaches(target):
        remedies = search.remedies(strong[:1], target) if strong else []
    else:
        remedies = search.remedies(family or strong[:1], target)
    joint = _family_gains(search, family, remedies)
    if remedies and remedies[-1].outcome.reaches(target):
        best = search.pruned(remedies[-1], target, until=0.8, ruined=family)
        remedies = [*(each for each in remedies if set(each.tensors) < set(best.tensors)), best]
        joint = {tensor: gain for tensor, gain in joint.items() if tensor in best.tensors}
        joint = _hiding_gains(search, best) or joint
    search.measure_alone(suspects, until=1)
    # Each step must be worth taking.
    gains = [search.gain_of(remedy.outcome) for remedy in remedies]
    remedies = [each for place, each in enumerate(remedies) if gains[place] > max([0, *gains[:place]]) + 0.1]
    if remedies and not remedies[-1].outcome.reaches(target) and max(gains) < _WORTH_ADVISING_DB:
        remedies = []
    return Ranking({**_estimates(search), **search.gains}, joint, remedies)


def _family(search: Search, causes: Mapping[Value, Sequence[Cause]]) -> list[Value]:
    """The tensors with the one ruinous cause that accounts for the most error, if it accounts for much."""
    families = [[t for t, found in causes.items() if any(c.kind == kind for c in found)] for kind in _RUINOUS]
    shares = [sum(search.shares.get(tensor, 0) for tensor in family) for family in families]
    return families[shares.index(max(shares))] if max(shares) >= _FAMILY_SHARE else []


def _family_gains(search: Search, family: Sequence[Value], remedies: Sequence[Remedy]) -> dict[Value, float]:
    if len(family) < 2 or not remedies or remedies[0].tensors != tuple(family):
        return {}
    gain = search.gain_of(remedies[0].outcome)
    is_more = gain > max(search.gains.get(tensor, 0) for tensor in family) + 0.5
    return dict.fromkeys(family, gain) if is_more else {}


def _hiding_gains(search: Search, remedy: Remedy) -> dict[Value, float]:
    """For a few faults of which mending one gains far less than mending all."""
    if not 1 < len(remedy.tensors) <= _LARGEST_HIDING_SET:
        return {}
    search.measure_alone(remedy.tensors, until=1, at_least=2)
    gain = search.gain_of(remedy.outcome)
    # Independent faults each remove their own share of the noise, and the shares add up.
    alone = sum(_share_removed(search.gains.get(tensor, 0)) for tensor in remedy.tensors)
    return dict.fromkeys(remedy.tensors, gain) if alone < _HIDDEN * _share_removed(gain) else {}


def _share_removed(gain_db: float) -> float:
    return max(1 - math.pow(10, -gain_db / 10), 0)


def _estimates(search: Search) -> dict[Value, float]:
    """From the shares, scaled down by how much those overstated the gains that were measured."""
    raw = {
        tensor: -10 * math.log10(1 - min(share, _BEST_ESTIMATE)) for tensor, share in search.shares.items()
    }
    ratios = [gain / raw[tensor] for tensor, gain in search.gains.items() if raw.get(tensor, 0) > 0.01]
    scale = min(max(statistics.median(ratios), 0.1), 1) if ratios else 1
    best = max(search.gains.values(), default=math.inf)
    return {tensor: min(gain * scale, 0.9 * max(best, 0)) for tensor, gain in raw.items()}
