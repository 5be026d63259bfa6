"""Finds the plan, and makes sure that it is the only one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shapestep.dims import Cond, evaluate, symbols_of
from shapestep.errors import ShapeError
from shapestep.repair.export import Export
from shapestep.repair.freedom import holds, probes
from shapestep.repair.readings import ChoicePoint, ChoiceStack, Conflict
from shapestep.repair.walk import RepairPlan, RepairWalk, SecondExport

_MOST_QUESTIONS = 6
_MOST_TRIED_APART = 12


@dataclass(frozen=True)
class OpenQuestion:
    """Baked numbers that have several readings, all of which fit the rest of the graph."""

    name: str
    subject: str
    readings: Mapping[int, str]
    """By the number with which the user chooses each."""

    def __str__(self) -> str:
        return "\n".join(
            [f"{self.subject} may be", *(f"  {self.name}={n}  {t}" for n, t in self.readings.items())]
        )

    def to_dict(self) -> dict[str, Any]:
        readings = [{"number": number, "text": text} for number, text in self.readings.items()]
        return {"name": self.name, "subject": self.subject, "readings": readings}


class AmbiguousRepair(ShapeError):
    """Several repairs agree at the exported size and differ at others."""

    def __init__(self, questions: Sequence[OpenQuestion]) -> None:
        self.questions = list(questions)
        first = questions[0]
        number = next(iter(first.readings))
        super().__init__(
            "\n".join(
                [
                    "The file does not say what some of its numbers stood for.",
                    *map(str, questions),
                    "Give a second export in which those sizes differ (like=, --like), or choose a reading, "
                    f"as in choose={{{first.name!r}: {number}}} or --choose '{first.name}={number}'.",
                ]
            )
        )


class PlanSearch:
    def __init__(self, export: Export, chosen: Mapping[str, int], second: SecondExport | None = None) -> None:
        self.export, self.chosen, self.second = export, chosen, second
        self._ties = False
        self._probes = list(probes(export.sizes))

    def best(self) -> RepairPlan:
        """The most plausible plan, with the readings that allow the most sizes. Raises `Conflict`."""
        try:
            plan = self._run(self.chosen)
        except Conflict as conflict:
            if not conflict.is_tie:
                raise
            self._ties = True
            plan = self._run(self.chosen)
        settled: dict[str, int] = {}
        for name in [choice.name for choice in _first_of_each(plan) if choice in plan.restricting]:
            for index in self._others(plan, name, plausible=False):
                if plan.choices[name].readings[index].needs_evidence:
                    continue
                other = self._variant(plan, {**settled, name: index})
                is_wider = other and len(self._valid(other.conditions)) > len(self._valid(plan.conditions))
                if other and is_wider and not self.differ(plan, other, name):
                    plan, settled[name] = other, index
        return plan

    def rivals(self, plan: RepairPlan, *, plausible: bool = True) -> Iterator[tuple[ChoicePoint, RepairPlan]]:
        """The plans that read one choice otherwise, fit the graph too, and give other results."""
        guesses = [choice for choice in plan.choices.values() if choice.is_guess]
        # Places that look alike may still differ, as the height and the width of a square image do.
        tries_all = not plausible and len(guesses) <= _MOST_TRIED_APART
        for choice in guesses if tries_all else _first_of_each(plan):
            for index in self._others(plan, choice.name, plausible=plausible):
                other = self._variant(plan, {choice.name: index})
                if other and self.differ(plan, other, choice.name):
                    yield choice, other

    def require_settled(self, plan: RepairPlan, told_apart_at: Mapping[str, int] | None = None) -> None:
        """Raise unless the plan has no rival, or a second export at these sizes has ruled each one out."""
        open_: dict[ChoicePoint, list[int]] = {}
        for choice, other in self.rivals(plan):
            if told_apart_at is None or not _differ_at(choice, other.choices[choice.name], told_apart_at):
                if choice not in open_ and len(open_) == _MOST_QUESTIONS:
                    break
                open_.setdefault(choice, [choice.untried[0]]).append(other.choices[choice.name].untried[0])
        if open_:
            raise AmbiguousRepair(
                [
                    OpenQuestion(
                        choice.name,
                        choice.subject,
                        {at + 1: choice.readings[at].text for at in sorted(found)},
                    )
                    for choice, found in open_.items()
                ]
            )

    def differ(self, plan: RepairPlan, other: RepairPlan, name: str) -> bool:
        """Whether two plans read a choice as different sizes anywhere that both of them work."""
        shared = self._valid([*plan.conditions, *other.conditions])
        ours, theirs = plan.choices[name], other.choices[name]
        names = ours.symbols
        telling = [sizes for sizes in shared if any(sizes[each] != self.export.sizes[each] for each in names)]
        return not telling or any(_differ_at(ours, theirs, sizes) for sizes in telling)

    def _others(self, plan: RepairPlan, name: str, *, plausible: bool) -> list[int]:
        choice = plan.choices.get(name)
        if choice is None or name in self.chosen:
            return []
        readings = enumerate(choice.readings)
        return [
            at for at, each in readings if at != choice.untried[0] and (each.is_plausible or not plausible)
        ]

    def _variant(self, plan: RepairPlan, forced: Mapping[str, int]) -> RepairPlan | None:
        """The plan with some readings changed. The choices before them stay."""
        made = {name: choice.untried[0] for name, choice in plan.choices.items()}
        names = list(made)
        last = max(map(names.index, forced.keys() & made.keys()))
        kept = {name: made[name] for name in names[:last] if plan.choices[name].is_guess}
        try:
            other = self._run({**kept, **self.chosen, **forced}, made)
        except Conflict:
            return None
        return other if names[last] in other.choices else None

    def _run(self, forced: Mapping[str, int], fallbacks: Mapping[str, int] | None = None) -> RepairPlan:
        stack = ChoiceStack(forced, fallbacks)
        return RepairWalk(self.export, stack, self.second, ties=self._ties).run()

    def _valid(self, conditions: Sequence[Cond]) -> list[dict[str, int]]:
        known = [each for each in conditions if symbols_of(each) <= self.export.sizes.keys()]
        return [sizes for sizes in self._probes if all(holds(each, sizes) for each in known)]


def _first_of_each(plan: RepairPlan) -> list[ChoicePoint]:
    """One guess for each place in a repeated block. The others follow it."""
    first: dict[object, ChoicePoint] = {}
    for choice in plan.choices.values():
        if choice.is_guess:
            first.setdefault((choice.pattern, choice.untried[0]), choice)
    return list(first.values())


def _differ_at(ours: ChoicePoint, theirs: ChoicePoint, sizes: Mapping[str, int]) -> bool:
    pairs = zip(ours.reading.sizes, theirs.reading.sizes)
    return any(evaluate(one, sizes) != evaluate(other, sizes) for one, other in pairs)
