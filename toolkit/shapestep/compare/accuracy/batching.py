"""Whether a row's result depends on the rest of its batch, as it does when scales are found at run time."""

from __future__ import annotations

import numpy as np

from shapestep.compare.accuracy.causes import quantizes_dynamically
from shapestep.compare.accuracy.meter import Meter
from shapestep.compare.accuracy.study import Study
from shapestep.compare.accuracy.twin import reals
from shapestep.dims import Expr

_WORDS = "A row's result depends on the batch's other rows, since each dynamic scale covers them all"


def batch_note(study: Study) -> str | None:
    if not any(map(quantizes_dynamically, study.other.ops)):
        return None
    case = study.case
    leading = next((shape[0] for shape in case.inputs.patterns.values() if shape and shape[1:]), None)
    if not (isinstance(leading, Expr) and leading.name):
        return None
    if case.sizes.get(leading.name, 1) == 1:
        return f"{_WORDS}. Feed a batch to see by how much."
    ours, theirs = next(iter(study.outputs.items()))
    alone = case.at({leading.name: 1}).second
    single, batched = alone.outputs[theirs] if alone.runs else None, study.other[theirs]
    if (
        not (isinstance(single, np.ndarray) and isinstance(batched, np.ndarray))
        or single.shape != batched[:1].shape
    ):
        return f"{_WORDS}."
    reading = Meter(reals(single)).read(reals(single), reals(batched[:1]))
    if not reading.noise:
        return f"{_WORDS}. On these inputs the first row happens to be the same alone."
    row = f"the first row of {case.module.alias_of(ours)!r}"
    return f"{_WORDS}: run alone, {row} differs, with an SQNR of {reading.sqnr_db:.1f} dB."
