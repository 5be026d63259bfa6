"""Running the other model with some layers exact. Only what lies downstream of them runs again."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from shapestep.compare.accuracy.study import Outcome, Study
from shapestep.compare.accuracy.twin import Twin
from shapestep.compare.ports import as_reals
from shapestep.ir import Value
from shapestep.ops import Datum, Op
from shapestep.ops.control.resources import Stateful
from shapestep.ops.creation import Random
from shapestep_kernels.arrays import Array

_WATCHING = 1.3
"""What measuring every tensor multiplies the cost of a run by."""


@dataclass(frozen=True)
class Treatment:
    computed: frozenset[Twin]
    """The layers that use the reference's ops and weights."""
    unrounded: frozenset[Twin]
    """The tensors that reach their readers as they were computed."""

    @classmethod
    def exact(cls, study: Study, twins: Collection[Twin]) -> Treatment:
        unrounded = set(twins)
        for twin in study.twins:
            if twin.leader in unrounded:
                unrounded.add(twin)
        return cls(frozenset(twins), frozenset(unrounded))

    def cures(self, twin: Twin) -> bool:
        """Whether all that a layer adds is gone."""
        is_computed = twin in self.computed or bool(twin.rounding and not twin.dequantizes_weights)
        return is_computed and (twin in self.unrounded or not twin.rounding)


class HybridRun:
    """Raises RunError if the changed numbers lead a loop or a size elsewhere than the tape went."""

    def __init__(self, study: Study, treatment: Treatment, *, watch: bool = False) -> None:
        self.cost = 0.0
        self.noises: dict[Twin, float] = {}
        """With `watch`: the noise of each twin that has changed."""
        self._study, self.treatment, self._watch = study, treatment, watch
        self._changed: dict[Value, Datum] = {}
        self._floats: dict[Twin, Array] = {}
        self._run = study.other.new_run()
        with np.errstate(all="ignore"):
            self._go()
            self.outcome: Outcome = study.judge(self._output)

    def _go(self) -> None:
        study, tape = self._study, self._study.other
        for value in tape.case.data:
            if (twin := study.twin_of.get(value)) and twin in self.treatment.unrounded:
                self._adopt(twin, value, twin.exact)
        for op, (values, twins) in zip(tape.ops, study.last_reads):
            if self._step(op):
                self.cost += tape.costs[op] * (_WATCHING if self._watch else 1)
            for value in values:
                self._changed.pop(value, None)
            for twin in twins:
                self._floats.pop(twin, None)

    def _step(self, op: Op) -> bool:
        twin_of = self._study.twin_of
        replaced = {
            v: x for v in op.node.results if v in twin_of and (x := self._instead(twin_of[v], v)) is not None
        }
        is_stale = isinstance(op, Stateful) or any(value in self._changed for value in op.node.reads)
        is_needed = op.has_effects or len(replaced) < len(op.node.results)
        runs = is_stale and is_needed and not isinstance(op, Random)
        if runs:
            self._changed |= self._study.other.evaluate(op, self._read, self._run)
        for value in op.node.results:
            twin = twin_of.get(value)
            if twin and value in replaced:
                self._adopt(twin, value, replaced[value])
            elif twin and twin in self.treatment.unrounded:
                self._floats[twin] = twin.aliases[value].decode(self._read(value))
            if twin and self._watch and value is twin.last and value in self._changed:
                self.noises[twin] = twin.meter.noise(twin.exact, self._real(twin, value))
        return runs or bool(replaced)

    def _instead(self, twin: Twin, alias: Value) -> Array | None:
        """The reals that an alias gets, unless the other model's own op computes it."""
        computed, unrounded = self.treatment.computed, self.treatment.unrounded
        if alias is not twin.first:
            return self._floats.get(twin)
        # An op on integers or narrow floats can neither take nor give an exact tensor. The reference's ops
        # stand in for it, with its rounded weights.
        takes_exact = twin.reads_narrow and not unrounded.isdisjoint(twin.sources)
        gives_exact = twin in unrounded and twin.aliases[alias].is_narrow
        if not (twin in computed or takes_exact or gives_exact):
            return None
        return twin.compute(
            lambda source: self._real(source, twin.sources[source]), exact_weights=twin in computed
        )

    def _adopt(self, twin: Twin, alias: Value, array: Array) -> None:
        if twin in self.treatment.unrounded:
            self._floats[twin] = array
        self._changed[alias] = twin.aliases[alias].encode(array)

    def _read(self, value: Value) -> Datum:
        return self._changed[value] if value in self._changed else self._study.other[value]

    def _real(self, twin: Twin, alias: Value) -> Array:
        return self._floats[twin] if twin in self._floats else twin.aliases[alias].decode(self._read(alias))

    def _output(self, theirs: Value) -> Datum:
        twin = self._study.twin_of.get(theirs)
        return self._real(twin, theirs) if twin else as_reals(theirs, self._read(theirs))
