"""Two models fed alike: which of their inputs, outputs and tensors correspond."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.difference import Difference
from shapestep.compare.tolerance import Tolerance
from shapestep.dims import Cond, Dim, Expr, eq, format_shape, substitute, symbols_of
from shapestep.errors import UsageError
from shapestep.infer import Inputs
from shapestep.infer.requirements import declared_requirements
from shapestep.ir import Module, Value
from shapestep.ir.diff import Diff, paired_ports
from shapestep.ir.matching import match_graphs
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array

_NEIGHBOURS = 2
_SAMPLED = 1024


def paired(
    first: Module, ours: Sequence[Value], second: Module, theirs: Sequence[Value]
) -> dict[Value, Value]:
    """Inputs or outputs paired by name, be it the tensor's or the signature's, and the rest by position."""
    named = {second.alias_of(value): value for value in theirs}
    pairs = {value: named.pop(name) for value in ours if (name := first.alias_of(value)) in named}
    rest = tuple(value for value in ours if value not in pairs and value.default is None)
    return pairs | paired_ports(rest, tuple(value for value in named.values() if value.default is None))


def paired_inputs(first: Module, second: Module) -> dict[Value, Value]:
    pairs = paired(first, first.graph.inputs, second, second.graph.inputs)
    fed = set(pairs.values())
    if extra := [value for value in second.graph.inputs if value not in fed and value.default is None]:
        raise UsageError(
            f"{second.name!r} needs the input {second.alias_of(extra[0])!r}, which {first.name!r} lacks. "
            "Compare two models that take the same inputs."
        )
    return pairs


def shared_conditions(first: Inputs, second: Inputs) -> list[Cond]:
    """What the first model's sizes must meet for the second to accept them as its inputs."""
    ours_for: dict[str, Dim] = {}
    pending: list[tuple[Dim, Dim]] = []
    for ours, theirs in paired_inputs(first.module, second.module).items():
        shape, other = first.shapes[ours.name], second.shapes[theirs.name]
        if shape is None or other is None:
            continue
        if len(shape) != len(other) or any(eq(a, b) is False for a, b in zip(shape, other) if type(b) is int):
            raise UsageError(
                f"The input {first.module.alias_of(ours)!r} is {format_shape(shape)}, but it is "
                f"{format_shape(other)} in {second.module.name!r}. Give both models the same input shapes."
            )
        for dim, their_dim in zip(shape, other):
            pending.append((dim, their_dim))
            if isinstance(their_dim, Expr) and their_dim.name:
                ours_for.setdefault(their_dim.name, dim)
    demands = [*second.conditions, *(need.condition for need in declared_requirements(second))]
    conditions = [
        *(eq(a, substitute(b, ours_for)) for a, b in pending if symbols_of(b) <= ours_for.keys()),
        *(substitute(demand, ours_for) for demand in demands if symbols_of(demand) <= ours_for.keys()),
    ]
    return [condition for condition in dict.fromkeys(conditions) if not isinstance(condition, bool)]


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

    @classmethod
    def of(cls, case: Case, other: Inputs) -> Pair:
        inputs = paired_inputs(case.module, other.module)
        feeds: dict[str, Any] = {theirs.name: case.data[ours] for ours, theirs in inputs.items()}
        return cls(case, Case.of(replace(other, assumptions=()), feeds, case.seed), inputs)

    @cached_property
    def outputs(self) -> dict[Value, Value]:
        ours, theirs = self.ours, self.theirs
        return paired(ours.module, ours.graph.outputs, theirs.module, theirs.graph.outputs)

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
        return tolerance.first_difference(self.ours, self.ours.outputs, self.results())

    def beyond_rounding(self, tolerance: Tolerance) -> tuple[Value, Alignment] | None:
        """An output that is still wrong when no rounding carries over, with that run."""
        expected, results = self.ours.outputs, self.results()
        wrong = {v: x for v, x in expected.items() if tolerance.first_difference(self.ours, {v: x}, results)}
        for each in tolerance.for_single_nodes:
            alignment = self.aligned(each)
            if found := each.first_difference(self.ours, wrong, self.as_our_outputs(alignment.tensors)):
                return found[0], alignment
        return None

    def as_our_outputs(self, tensors: Mapping[Value, Datum]) -> dict[Value, Datum]:
        found = {ours: tensors[theirs] for ours, theirs in self.outputs.items() if theirs in tensors}
        return {value: self._retyped(datum, self.ours.outputs[value]) for value, datum in found.items()}

    def aligned(self, tolerance: Tolerance) -> Alignment:
        """Run theirs, going on from our tensor wherever a result equals it, so no error carries over."""
        equals = {theirs: ours for ours, theirs in self.inputs.items()}
        tensors = self.ours.tensors

        def adopt(value: Value, datum: Datum) -> Datum:
            if ours := self._draws.get(value) or self._equal_of(value, datum, tolerance):
                equals[value] = ours
                return tensors[ours]
            return datum

        return Alignment(tolerance, equals, self.theirs.traced(adopt))

    def _equal_of(self, value: Value, datum: Datum, tolerance: Tolerance) -> Value | None:
        case, linked = self.ours, self.links.get(value)
        if (
            linked in case.tensors
            and linked
            and not tolerance.difference(case, linked, case.tensors[linked], datum)
        ):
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

    def _retyped(self, datum: Datum, expected: Datum) -> Datum:
        """Converters between formats narrow int64 to int32, which is no difference in the numbers."""
        if isinstance(datum, np.ndarray) and isinstance(expected, np.ndarray):
            is_converted = self.ours.module.format != self.theirs.module.format
            if is_converted and datum.dtype.kind == expected.dtype.kind == "i":
                return datum.astype(expected.dtype) if datum.itemsize < expected.itemsize else datum
        return datum


def _magnitude(array: Array) -> float:
    """A number that is close for close arrays, and that tells apart the same elements in another order."""
    if array.dtype.kind not in "biuf":
        return 0.0
    sample = np.abs(array.flat[:: max(1, array.size // _SAMPLED)].astype(float))
    return float(np.where(np.isfinite(sample), sample, 0) @ np.linspace(1, 2, sample.size))
