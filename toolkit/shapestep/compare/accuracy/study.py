"""Both models on one set of inputs: their tapes, their twins, and the error at each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapestep.compare.accuracy.encoding import only_moves
from shapestep.compare.accuracy.matching import match_twins
from shapestep.compare.accuracy.meter import Energies, Meter, extremes, least_sqnr_db, split_of
from shapestep.compare.accuracy.store import Allowance, TensorStore
from shapestep.compare.accuracy.tape import Tape
from shapestep.compare.accuracy.twin import Twin, reals
from shapestep.compare.case import Case
from shapestep.compare.pairing import Pair
from shapestep.compare.ports import as_reals
from shapestep.errors import UsageError
from shapestep.execute.walk import arrays_in
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.ops.normalization.softmax import SoftmaxLike
from shapestep_kernels.arrays import Array


@dataclass(frozen=True)
class Outcome:
    """How good the outputs of one run are."""

    plain: Mapping[str, Energies]
    balanced: Mapping[str, Energies]
    """With channels of very different scales counting alike, so that boxes do not drown scores."""

    def __add__(self, other: Outcome) -> Outcome:
        return Outcome(_summed(self.plain, other.plain), _summed(self.balanced, other.balanced))

    @property
    def noise(self) -> float:
        """As a share of the signal, each output counting alike. Gains are in terms of this."""
        return sum(reading.share for reading in self.balanced.values()) / max(len(self.balanced), 1)

    def reaches(self, cosine: float) -> bool:
        readings = self.balanced.values()
        return all(each.cosine >= cosine and each.sqnr_db >= least_sqnr_db(cosine) for each in readings)


def _summed(first: Mapping[str, Energies], second: Mapping[str, Energies]) -> dict[str, Energies]:
    return {name: first.get(name, Energies()) + second.get(name, Energies()) for name in {**first, **second}}


NOTHING = Outcome({}, {})


class Study:
    def __init__(self, case: Case, allowance: Allowance) -> None:
        pair = Pair.of(case)
        self.case = case
        self.reference = Tape(case, TensorStore(allowance))
        self.other = Tape(pair.theirs, TensorStore(allowance))
        self.outputs = {ours: theirs for ours, theirs in pair.outputs.items() if self._holds_numbers(ours)}
        if not self.outputs:
            raise UsageError(
                "The two models have no output of numbers in common, so there is nothing to measure."
            )
        with np.errstate(all="ignore"):
            self.twins = match_twins(self.reference, self.other, pair.inputs, pair.outputs)
            self.twin_of = {alias: twin for twin in self.twins for alias in twin.aliases}
            for twin in self.twins:
                actual = twin.actual
                twin.reading, twin.other_range = twin.meter.read(twin.exact, actual), extremes(actual)
            self._weights = {ours: self._balance(ours) for ours in self.outputs}
            self.outcome = self.judge(self.output)

    def twins_of(self, tensors: Iterable[Value]) -> list[Twin]:
        """Every occurrence of some of the reference's own tensors."""
        wanted = set(tensors)
        return [twin for twin in self.twins if twin.origin in wanted]

    def output(self, theirs: Value) -> Datum:
        return as_reals(theirs, self.other[theirs])

    def judge(self, result: Callable[[Value], Datum]) -> Outcome:
        """The outcome of a run, given what it made of each of the other model's outputs."""
        plain, balanced = {}, {}
        for ours, theirs in self.outputs.items():
            name, weights = self.case.module.alias_of(ours), self._weights[ours]
            exact, actual = _joined(as_reals(ours, self.reference[ours])), _joined(result(theirs))
            plain[name] = balanced[name] = Meter(exact).read(exact, actual)
            if weights is not None and exact.shape == actual.shape:
                balanced[name] = Meter(exact * weights).read(exact * weights, actual * weights)
        return Outcome(plain, balanced)

    @cached_property
    def last_reads(self) -> list[tuple[list[Value], list[Twin]]]:
        """For each op of the other model: the tensors and the twins that no rerun needs after it."""
        last: dict[Value, int] = {}
        for place, op in enumerate(self.other.ops):
            twins = (self.twin_of[value] for value in op.node.results if value in self.twin_of)
            read = (alias for twin in twins for alias in twin.sources.values())
            last.update(dict.fromkeys((*op.node.results, *op.node.reads, *read), place))
        end = len(self.other.ops)
        last.update(dict.fromkeys(self.outputs.values(), end))
        freed: list[tuple[list[Value], list[Twin]]] = [([], []) for _ in range(end + 1)]
        for value, place in last.items():
            freed[place][0].append(value)
        for twin in self.twins:
            freed[max(last.get(alias, 0) for alias in twin.aliases)][1].append(twin)
        return freed

    def twin_behind(self, theirs: Value) -> list[Twin]:
        """The twins that an output is, or is computed from."""
        found, worklist = dict[Twin, None](), [theirs]
        seen = {theirs}
        for value in worklist:
            if value in self.twin_of:
                found[self.twin_of[value]] = None
            elif op := self.other.producers.get(value):
                worklist += [each for each in op.node.reads if each not in seen]
                seen.update(op.node.reads)
        return list(found)

    def _holds_numbers(self, ours: Value) -> bool:
        arrays = list(arrays_in(self.reference[ours]))
        return any(array.size for array in arrays) and all(array.dtype.kind not in "cOSU" for array in arrays)

    def _balance(self, ours: Value) -> Array | None:
        op = self.reference.producers.get(ours)
        while op and only_moves(op) and len(op.node.reads) <= 2 and op.node.inputs[0]:
            op = self.reference.producers.get(op.node.input(0))
        exact = _joined(as_reals(ours, self.reference[ours]))
        # An unlikely class's probability is tiny by its nature, and not on a scale of its own.
        split = None if isinstance(op, SoftmaxLike) else split_of(exact)
        return None if split is None else split.weights(exact.ndim)


def _joined(datum: Datum) -> Array:
    if isinstance(datum, np.ndarray):
        return reals(datum)
    return np.concatenate([np.zeros(0, np.float32), *(reals(item).ravel() for item in arrays_in(datum))])
