"""Two models fed alike: which of their inputs, outputs and tensors correspond."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.difference import Difference
from shapestep.compare.ports import converted, paired, paired_inputs
from shapestep.compare.subgraphs import inlined
from shapestep.compare.tolerance import Tolerance
from shapestep.ir import Value
from shapestep.ir.diff import Diff, paired_ports
from shapestep.ir.matching import match_graphs
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array

_NEIGHBOURS = 2
_SAMPLED = 1024


class Alignment(NamedTuple):
    tolerance: Tolerance
    equals: dict[Value, Value]
    """For each tensor of theirs that has one, the tensor of ours that it equals."""
    tensors: dict[Value, Datum]
    """All of theirs."""


@dataclass(frozen=True, eq=False)
class Pair:
    ours: Case
    theirs: Case
    inputs: Mapping[Value, Value]
    outputs: Mapping[Value, Value]

    @classmethod
    def of(cls, ours: Case, theirs: Case | None = None) -> Pair:
        """A case and its second model, or else another that has been fed alike."""
        theirs = theirs or ours.second
        outputs = paired(ours.module, ours.graph.outputs, theirs.module, theirs.graph.outputs)
        return cls(ours, theirs, paired_inputs(ours.module, theirs.module), outputs)

    @cached_property
    def inlined(self) -> Pair:
        """Both with the branches that run in place of their Ifs, down to where they take different ones."""
        taken, their_taken = dict(self.ours.branches), dict(self.theirs.branches)
        if not (taken or their_taken):
            return self
        counterparts = self.diff.nodes.items()
        if any(a in taken and b in their_taken and taken[a] != their_taken[b] for a, b in counterparts):
            return self
        ours, theirs = inlined(self.ours) or self.ours, inlined(self.theirs) or self.theirs
        if ours is self.ours and theirs is self.theirs:
            return self
        now = dict(zip(self.ours.graph.outputs, ours.graph.outputs))
        their_now = dict(zip(self.theirs.graph.outputs, theirs.graph.outputs))
        outputs = {now[a]: their_now[b] for a, b in self.outputs.items()}
        return Pair(ours, theirs, self.inputs, outputs).inlined

    @cached_property
    def diff(self) -> Diff:
        return match_graphs(self.ours.graph, self.theirs.graph)

    @cached_property
    def links(self) -> dict[Value, Value]:
        """For a tensor of theirs, the one of ours that has its place, or else its name."""
        made = self.theirs.graph.producers
        by_name = {v: ours for v in made if (ours := self.ours.graph.values.get(v.name)) in self.ours.tensors}
        by_place = {theirs: ours for ours, theirs in self.diff.values.items()}
        ports = {theirs: ours for ours, theirs in (*self.inputs.items(), *self.outputs.items())}
        return {**{theirs: ours for theirs, ours in by_name.items() if ours}, **by_place, **ports}

    @cached_property
    def _draws(self) -> dict[Value, Value]:
        """By name first, since a rewrite may have removed a random op that nothing read."""
        return paired_ports(tuple(self.theirs.draws), tuple(self.ours.draws))

    def results(self) -> dict[Value, Datum]:
        """What they compute for each output of ours, from the same random draws."""
        results = self.theirs.outputs
        if self._draws:
            results = self.theirs.traced(
                lambda v, x: self.ours.tensors[self._draws[v]] if v in self._draws else x
            )
        return self.as_our_outputs(results)

    def first_difference(self, tolerance: Tolerance) -> tuple[Value, Difference] | None:
        """The first output of ours that they get wrong. Raises if they do not run."""
        return next(self._wrong_outputs(self.results(), self.ours.outputs, tolerance), None)

    def _wrong_outputs(
        self, results: Mapping[Value, Datum], outputs: Iterable[Value], tolerance: Tolerance
    ) -> Iterator[tuple[Value, Difference]]:
        for ours in outputs:
            found: Difference | None = Difference(self.ours.module.alias_of(ours), "missing", "is missing")
            if ours in results:
                types = self.theirs.operand_types(self.outputs[ours])
                found = tolerance.difference(self.ours, ours, self.ours.outputs[ours], results[ours], types)
            if found:
                yield ours, found

    def beyond_rounding(self, tolerance: Tolerance) -> tuple[Value, Alignment] | None:
        """An output that is still wrong when no rounding carries over, with that run."""
        wrong = [output for output, _ in self._wrong_outputs(self.results(), self.ours.outputs, tolerance)]
        for each in tolerance.for_single_nodes if wrong else ():
            alignment = self.aligned(each)
            for output, _ in self._wrong_outputs(self.as_our_outputs(alignment.tensors), wrong, each):
                return output, alignment
        return None

    def as_our_outputs(self, tensors: Mapping[Value, Datum]) -> dict[Value, Datum]:
        found = {ours: tensors[theirs] for ours, theirs in self.outputs.items() if theirs in tensors}
        return {ours: converted(datum, self.outputs[ours], ours) for ours, datum in found.items()}

    def aligned(self, tolerance: Tolerance) -> Alignment:
        """Run theirs, going on from our tensor wherever a result equals it, so no error carries over."""
        equals = {theirs: ours for ours, theirs in self.inputs.items()}
        tensors = self.ours.tensors

        def adopt(value: Value, datum: Datum) -> Datum:
            if ours := self._draws.get(value) or self._equal_of(value, datum, tolerance):
                equals[value] = ours
                return _in_type_of(datum, tensors[ours])
            return datum

        return Alignment(tolerance, equals, self.theirs.traced(adopt))

    def difference(self, ours: Value, theirs: Value, datum: Datum, tolerance: Tolerance) -> Difference | None:
        """How what they computed differs from a tensor of ours."""
        expected = self.ours.tensors[ours]
        return tolerance.difference(self.ours, ours, expected, datum, self.theirs.operand_types(theirs))

    def _equal_of(self, value: Value, datum: Datum, tolerance: Tolerance) -> Value | None:
        case, linked = self.ours, self.links.get(value)
        if linked and linked in case.tensors and not self.difference(linked, value, datum, tolerance):
            return linked
        if not isinstance(datum, np.ndarray) or value in self.theirs.graph.outputs:
            return None
        # A fusion moves a result to another node, and between formats nothing is linked at all.
        mark, alike = _magnitude(datum), self._by_type.get((datum.dtype, datum.shape), [])
        place = bisect_left(alike, mark, key=itemgetter(0))
        near = alike[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]
        # Only the numbers vouch for such a match, so it must be close, and by the peak of either side.
        differs = partial(replace(tolerance, is_strict=True).difference, case)
        for _, ours in sorted(near, key=lambda entry: abs(entry[0] - mark)):
            if not (differs(ours, case.tensors[ours], datum) or differs(ours, datum, case.tensors[ours])):
                return ours
        return None

    @cached_property
    def _by_type(self) -> dict[object, list[tuple[float, Value]]]:
        """Our tensors of each type and shape, by magnitude."""
        groups: dict[object, list[tuple[float, Value]]] = defaultdict(list)
        for value, datum in self.ours.tensors.items():
            if isinstance(datum, np.ndarray):
                groups[datum.dtype, datum.shape].append((_magnitude(datum), value))
        return {kind: sorted(group, key=itemgetter(0)) for kind, group in groups.items()}


def _in_type_of(model: Datum, datum: Datum) -> Datum:
    if isinstance(model, np.ndarray) and isinstance(datum, np.ndarray):
        return datum.astype(model.dtype, copy=False)
    return datum


def _magnitude(array: Array) -> float:
    """A number that is close for close arrays, and that tells apart the same elements in another order."""
    if array.dtype.kind not in "biuf":
        return 0.0
    sample = np.abs(array.flat[:: max(1, array.size // _SAMPLED)].astype(float))
    return float(np.where(np.isfinite(sample), sample, 0) @ np.linspace(1, 2, sample.size))
