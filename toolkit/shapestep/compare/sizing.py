"""Choosing the sizes at which to compare. They follow from the model's formulas, never from a dim's name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from shapestep.compare.boundaries import boundaries, branch_conditions
from shapestep.compare.ports import symbols_as_ours
from shapestep.compare.workload import RunCost, Workload
from shapestep.dims import Cond, all_of, choose_sizes, eq, negate, substitute, symbol, symbols_of
from shapestep.execute.inputs.generate import no_sizes
from shapestep.heap import available_memory
from shapestep.infer import Inference

LONG = 1031
"""A prime past 1,024, where most buffers, tiles and traced lengths end."""
_LONG_BUDGET = RunCost(1e10, 3e8)
_BOUNDARY_BUDGET = RunCost(1.2e11, 2e9)
_LARGEST_BOUNDARY = 1 << 21
"""Beyond lie only the limits of number types."""
_MOST_BRANCHES, _MOST_BOUNDARIES, _MOST_LONG, _MOST_EMPTY = 4, 24, 8, 4


_Purpose: TypeAlias = Literal["small", "spread", "boundary", "long", "empty"]


class PlannedTrial(NamedTuple):
    sizes: dict[str, int]
    purpose: _Purpose


class SizePlan:
    """Valid sizes, no two alike.

    Each main branch gets the smallest, odd ones, all different ones, and each symbol long. Mixing up two axes
    goes unnoticed where they are equal or 1, and a wrong rounding where they are even. Then come both sides
    of every boundary in the formulas of the model and of `other`, and with `empty` each symbol at 0.
    """

    def __init__(
        self, inference: Inference, other: Inference | None = None, *, seed: int = 0, empty: bool = False
    ) -> None:
        self.trials: list[PlannedTrial] = []
        self.skipped: list[tuple[dict[str, int], str]] = []
        """Sizes that deserve a trial and get none, each with the reason."""
        self._inference, self._seed, self._names = inference, seed, inference.free_symbols
        smallest = self._solve(True, "smallest")
        if smallest is None:
            raise no_sizes(inference)
        if not self._names:
            self.trials.append(PlannedTrial({}, "small"))
            return
        self._workload = Workload(inference.trace)
        self._least_work = self._workload.at(smallest)
        branches, goals = self._goals(other)
        outermost = self._about_inputs(branch_conditions(inference.trace, nested=False))
        mains = [*islice(filter(self._is_affordable, outermost), _MOST_BRANCHES)] or [True]
        self._add(smallest, "small")
        for branch in mains:
            self._add(self._solve(branch, "smallest"), "small")
            for style in ("odd", "distinct"):
                self._add(self._unused(branch, style), "small")
        for goal in dict.fromkeys([*branches, *goals]):
            self._reach(goal, goal in branches)
        for branch in mains:
            roomy = {name: 6 + place % 4 for place, name in enumerate(self._independent)}
            self._add(self._unused(branch, "distinct", roomy), "spread")
        for branch in mains:
            for name in self._independent[:_MOST_LONG]:
                self._lengthen(name, branch)
        for name in inference.inputs.free_symbols[:_MOST_EMPTY] if empty else ():
            self._add(self._solve(eq(symbol(name), 0), "distinct"), "empty")

    def shorter(self, sizes: Mapping[str, int]) -> dict[str, int] | None:
        """Long sizes halved, for a model that has a limit which inference does not know."""
        longest = max(sizes[name] for name in self._independent)
        hints = {n: sizes[n] // 2 if sizes[n] == longest else sizes[n] for n in self._independent}
        found = self._solve(True, "smallest", hints)
        return found if found and sum(found.values()) < sum(sizes.values()) and longest > 16 else None

    @property
    def _independent(self) -> list[str]:
        return [name for name in self._names if name not in self._inference.ties]

    def _goals(self, other: Inference | None) -> tuple[list[Cond], list[Cond]]:
        """The conditions that some trial should meet: those of branches, and all others."""
        branches, goals = branch_conditions(self._inference.trace), boundaries(self._inference.trace)
        if other is not None:
            ours = symbols_as_ours(self._inference.inputs, other.inputs)

            def translated(conditions: Iterable[Cond]) -> list[Cond]:
                return [substitute(each, ours) for each in conditions if symbols_of(each) <= ours.keys()]

            branches += translated(branch_conditions(other.trace))
            # Where the other model needs more than this one does, it fails.
            goals += translated([*map(negate, other.safe_conditions), *boundaries(other.trace)])
        return self._about_inputs(branches), self._about_inputs(goals)

    def _is_affordable(self, branch: Cond) -> bool:
        return (sizes := self._solve(branch, "smallest")) is not None and self._fits(sizes, _LONG_BUDGET)

    def _about_inputs(self, conditions: Iterable[Cond]) -> list[Cond]:
        names = {*self._names}
        return [c for c in dict.fromkeys(conditions) if not isinstance(c, bool) and symbols_of(c) <= names]

    def _solve(
        self,
        goal: Cond,
        style: Literal["smallest", "odd", "distinct"],
        hints: Mapping[str, int] | None = None,
    ) -> dict[str, int] | None:
        conditions = [*self._inference.safe_conditions, goal]
        return choose_sizes(
            conditions, self._names, style=style, hints=hints, seed=self._seed, ties=self._inference.ties
        )

    def _unused(
        self, branch: Cond, style: Literal["odd", "distinct"], hints: Mapping[str, int] | None = None
    ) -> dict[str, int] | None:
        """Where few small sizes are valid, as when they must be multiples of 32, go on to the next ones."""
        sizes = self._solve(branch, style, hints)
        names = [name for name in self._independent if name in self._in_shapes]
        if names and any(trial.sizes == sizes for trial in self.trials):
            small = (trial.sizes for trial in self.trials if trial.purpose == "small")
            larger = symbol(names[-1]) > max(each[names[-1]] for each in small)
            sizes = self._solve(all_of(branch, larger), style, hints)
            return sizes if sizes and self._fits(sizes, _LONG_BUDGET) else None
        return sizes

    def _add(self, sizes: dict[str, int] | None, purpose: _Purpose) -> None:
        if sizes is None or any(trial.sizes == sizes for trial in self.trials):
            return
        if purpose == "small" or self._fits(sizes, _BOUNDARY_BUDGET):
            self.trials.append(PlannedTrial(sizes, purpose))

    def _fits(self, sizes: Mapping[str, int], budget: RunCost) -> bool:
        room = min(budget.bytes, (available_memory() or budget.bytes * 4) / 4)
        return self._workload.at(sizes).fits(RunCost(budget.flops, room), self._least_work)

    def _reach(self, goal: Cond, is_branch: bool) -> None:
        planned = [*(trial.sizes for trial in self.trials), *(sizes for sizes, _ in self.skipped)]
        if (
            any(_holds(goal, sizes) for sizes in planned)
            or self._inference.trace.solver.decide(goal) is False
        ):
            return
        last = None
        for last in self._ways_to(goal, is_branch):
            if self._fits(last, _BOUNDARY_BUDGET):
                if sum(trial.purpose == "boundary" for trial in self.trials) < _MOST_BOUNDARIES:
                    self._add(last, "boundary")
                else:
                    self.skipped.append((last, f"only {_MOST_BOUNDARIES} boundaries are tried"))
                return
        if last is not None:
            self.skipped.append((last, f"it would take {self._workload.at(last)}"))

    def _ways_to(self, goal: Cond, is_branch: bool) -> Iterator[dict[str, int]]:
        """Sizes that tell the axes apart if those are cheap, and else the smallest."""
        smallest = self._solve(goal, "smallest")
        if not smallest and is_branch:
            yield from islice(filter(None, self._with_a_negative_flag(goal)), 1)
        if not smallest or not all(size <= _LARGEST_BOUNDARY for size in smallest.values()):
            return
        if any(size == 0 and name in self._in_shapes for name, size in smallest.items()) and not is_branch:
            return  # Only an empty tensor gets there.
        if (distinct := self._solve(goal, "distinct")) and self._fits(distinct, _LONG_BUDGET):
            yield distinct
        yield smallest

    def _with_a_negative_flag(self, goal: Cond) -> Iterator[dict[str, int] | None]:
        """The search for sizes never goes below 0, but a flag may."""
        conditions = [*self._inference.safe_conditions, goal]
        bounded = {name for bound in self._inference.inputs.value_bounds for name in symbols_of(bound)}
        for name in sorted(symbols_of(goal) - self._in_shapes - bounded):
            for number in (-1, -2, -LONG):
                yield choose_sizes(conditions, self._names, fixed={name: number}, ties=self._inference.ties)

    @property
    def _in_shapes(self) -> set[str]:
        """The symbols that are sizes, as opposed to flags."""
        dims = (dim for shape in self._inference.inputs.shapes.values() for dim in shape or ())
        return {name for dim in dims for name in symbols_of(dim)}

    def _lengthen(self, name: str, branch: Cond) -> None:
        there = [trial for trial in self.trials if _holds(branch, trial.sizes)]
        reached = max((trial.sizes[name] for trial in there), default=0)
        # Past the furthest boundary, if there is one.
        target = max([LONG, *(2 * trial.sizes[name] + 1 for trial in there if trial.purpose != "long")])
        while target > reached:
            sizes = self._solve(branch, "smallest", {name: target})
            if sizes is None or sizes[name] <= reached:
                return
            if self._fits(sizes, _LONG_BUDGET):
                self._add(sizes, "long")
                return
            target = min(target, sizes[name]) // 2 | 1 if target > 3 else 0


def _holds(condition: Cond, sizes: Mapping[str, int]) -> bool:
    try:
        return substitute(condition, sizes) is True
    except ZeroDivisionError:
        return False
