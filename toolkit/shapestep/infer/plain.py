"""Requirements and dims as people read them: for sizes of 1 or more, and one branch at a time.

The exact conditions also cover empty tensors and every value of a flag, which makes them hard to read:
`batch == 0 or use_cache == 0 or past + seq <= 448` is shown as "with a cache: past + seq <= 448".
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from shapestep.dims import (
    Cond,
    Dim,
    Scalar,
    Solver,
    all_of,
    eq,
    ne,
    negate,
    signed_symbol,
    substitute,
    summarize,
    symbol,
    symbols_of,
)
from shapestep.dims.conditions import range_of
from shapestep.dims.nodes import ExprNode, Relation
from shapestep.dims.printing import between
from shapestep.dims.rewriting import is_polynomial, walk
from shapestep.infer.trace import Requirement, Trace

_MOST_CASES = 4
_LONGEST_REASON = 100
_EXACT_NOTATION = re.compile(r" if |\b(f32|broadcast)\(")
_CACHE_FLAG = re.compile("use_(cache|past)")


class FlagCase(NamedTuple):
    """One way to set the flags that choose branches."""

    label: str
    values: Mapping[str, int]
    condition: Cond


ANY_FLAGS = FlagCase("", {}, True)


@dataclass(frozen=True, eq=False)
class PlainView:
    trace: Trace
    exact: Sequence[Requirement]
    """The requirements that the user must meet. Those on data are left out."""
    assumptions: Sequence[Cond]
    nonzero: Collection[str]
    """The symbols to take as 1 or more."""
    flags: Mapping[str, bool]
    """The symbols that stand for an input's value, each with whether it is a boolean."""
    screen_names: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def premises(self) -> list[Cond]:
        """What everything here takes for granted. A size that can only be 0 is not taken as more."""
        positive = (symbol(name) >= 1 for name in self.nonzero)
        return [*self.assumptions, *(c for c in positive if self.trace.solver.decide(c) is not False)]

    @cached_property
    def cases(self) -> list[FlagCase]:
        """The settings of the flags at which the model can run."""
        return [case for case, needs in self._by_case if not _is_impossible(needs)] or [ANY_FLAGS]

    @cached_property
    def requirements(self) -> list[tuple[str, Requirement]]:
        """Each with the label of its case, which is empty for those that every case has."""
        viable = [(case, needs) for case, needs in self._by_case if not _is_impossible(needs)]
        if not viable:
            return [("", requirement) for requirement in self.exact]
        refused = [
            replace(needs[0], condition=negate(case.condition))
            for case, needs in self._by_case
            if _is_impossible(needs)
        ]
        common = set.intersection(*({need.condition for need in needs} for _, needs in viable))
        return [
            *(
                ("", need)
                for need in (*refused, *viable[0][1])
                if need in refused or need.condition in common
            ),
            *((case.label, need) for case, needs in viable for need in needs if need.condition not in common),
        ]

    @cached_property
    def common_needs(self) -> list[Cond]:
        """The conditions that every case requires."""
        return [need.condition for label, need in self.requirements if not label]

    def dim(self, dim: Dim, case: FlagCase = ANY_FLAGS) -> Dim:
        """The plainest formula that equals `dim` at every valid size of 1 or more."""
        dim = substitute(dim, case.values)
        return dim if is_polynomial(dim) else self.solver(case).simplify(dim)

    def conditions(self, condition: Cond) -> list[Cond]:
        """The parts of a condition that the requirements do not imply, at sizes of 1 or more."""
        return [part for part, _ in summarize([condition], [*self.premises, *self.common_needs])]

    def solver(self, case: FlagCase = ANY_FLAGS) -> Solver:
        if case.label not in self._solvers:
            solver = self._solvers[case.label] = self.trace.solver.fork()
            needs = [need.condition for label, need in self.requirements if label in ("", case.label)]
            for condition in (*self.premises, case.condition, *needs):
                solver.assume(condition)
        return self._solvers[case.label]

    @cached_property
    def _solvers(self) -> dict[str, Solver]:
        return {}

    @cached_property
    def _by_case(self) -> list[tuple[FlagCase, list[Requirement]]]:
        outputs = [self.trace.fact(value) for value in self.trace.graph.outputs]
        formulas: list[Scalar] = [need.condition for need in self.exact]
        formulas += [dim for fact in outputs for dim in fact.shape or ()]
        formulas += [fact.choice.condition for fact in outputs if fact.choice]
        return [(case, self._restated(case)) for case in _flag_cases(self.flags, formulas)]

    def _restated(self, case: FlagCase) -> list[Requirement]:
        conditions = [substitute(need.condition, case.values) for need in self.exact]
        plain = summarize(conditions, [*self.premises, case.condition])
        return _ranges_joined([replace(self.exact[index], condition=condition) for condition, index in plain])


def _ranges_joined(needs: Iterable[Requirement]) -> list[Requirement]:
    """Two limits that one node puts on one formula become one row, as in `1 <= T % 4 <= 2`."""
    joined: list[Requirement] = []
    for need in needs:
        for index, other in enumerate(joined):
            if other.node is need.node and between(other.condition, need.condition):
                joined[index] = replace(other, condition=all_of(other.condition, need.condition))
                break
        else:
            joined.append(need)
    return joined


def _is_impossible(needs: Sequence[Requirement]) -> bool:
    return any(need.condition is False for need in needs)


def _flag_cases(flags: Mapping[str, bool], formulas: Iterable[Scalar]) -> list[FlagCase]:
    """Every combination of the values that these formulas tell apart, for as many flags as stay readable."""
    nodes = walk(*(f for f in formulas if isinstance(f, ExprNode) and not f.symbols.isdisjoint(flags)))
    tests = [node for node in nodes if isinstance(node, Relation) and len(node.symbols) == 1]
    cases = [ANY_FLAGS]
    for name, is_boolean in flags.items():
        own = list(_cases_of(name, is_boolean, [test for test in tests if name in symbols_of(test)]))
        if 1 < len(own) <= _MOST_CASES // len(cases):
            cases = [_both(*pair) for pair in product(cases, own)]
    return cases


def _cases_of(name: str, is_boolean: bool, tests: Sequence[Relation]) -> Iterator[FlagCase]:
    flag = symbol(name) if is_boolean else signed_symbol(name)
    if is_boolean and tests:
        subject = "a cache" if _CACHE_FLAG.match(name) else name
        yield FlagCase(f"without {subject}", {name: 0}, eq(flag, 0))
        yield FlagCase(f"with {subject}", {name: 1}, eq(flag, 1))
        return
    points = (range_of(test) for test in tests if test.op != ">=")
    values = sorted({int(value) for core, (value, _) in points if core == flag})
    yield from (FlagCase(f"at {name}={value}", {name: value}, eq(flag, value)) for value in values)
    yield FlagCase(f"at any other {name}", {}, all_of(*(ne(flag, value) for value in values)))


def _both(first: FlagCase, second: FlagCase) -> FlagCase:
    label = ", ".join(filter(None, (first.label, second.label)))
    return FlagCase(label, {**first.values, **second.values}, all_of(first.condition, second.condition))


def labelled(label: str, text: object) -> str:
    return f"{label}: {text}" if label else str(text)


def brief(why: str) -> str:
    """A rule's reason, without the formulas that it quotes in brackets if those are long or exact forms."""
    why = re.sub(r"^(in (then|else), )+", "", why)
    if len(why) <= _LONGEST_REASON and not _EXACT_NOTATION.search(why):
        return why
    short = re.sub(r"(?<=target) \[[^][]*\]|(?<=indices) \(.*\)(?= must)", "", why)
    return re.sub(r"\bthe (?:(?!the ).)* elements of", "the elements of", short)
