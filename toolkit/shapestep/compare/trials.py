"""The sizes at which two computations are compared."""

from collections.abc import Iterator, Mapping

from shapestep.compare.case import Case
from shapestep.dims import choose_sizes, negate, symbols_of
from shapestep.execute.inputs.generate import pick_sizes
from shapestep.infer import Inference

_MOST_EMPTY_TRIALS = 4
_MOST_NEW_REQUIREMENTS = 4
_MOST_GROWN = 8


def trial_cases(case: Case, *, empty: bool = False, rewritten: Inference | None = None) -> list[Case]:
    """The case at each size worth trying, small ones first. `rewritten` should accept all that it does."""
    planned = trial_sizes(case.inference, seed=case.seed, empty=empty)
    if rewritten is not None:
        planned += [sizes for sizes in _excluded_by(rewritten, case.inference) if sizes not in planned]
    return [_running_near(case, sizes) for sizes in planned]


def trial_sizes(inference: Inference, *, seed: int = 0, empty: bool = False) -> list[dict[str, int]]:
    """Valid sizes for the free symbols, no two alike: the smallest, odd ones, and all different ones.

    Mixing up two axes goes unnoticed where they are equal or 1, and a wrong rounding where they are even.
    With `empty`, sizes follow that each have a symbol at 0, where the model allows it.
    """
    trials = [pick_sizes(inference, style=style, seed=seed) for style in ("smallest", "odd", "distinct")]
    names = inference.inputs.free_symbols
    for name in names[:_MOST_EMPTY_TRIALS] if empty else ():
        if sizes := choose_sizes(inference.conditions, names, fixed={name: 0}, seed=seed):
            trials.append(sizes)
    return [sizes for index, sizes in enumerate(trials) if sizes not in trials[:index]]


def _excluded_by(after: Inference, before: Inference) -> Iterator[dict[str, int]]:
    """Sizes that the original accepts and that break a requirement which the rewrites brought in."""
    names, known = before.inputs.free_symbols, before.conditions
    new = [c for c in after.conditions if symbols_of(c) <= {*names} and not before.trace.solver.proves(c)]
    for condition in new[:_MOST_NEW_REQUIREMENTS]:
        if sizes := choose_sizes([*known, negate(condition)], names, style="smallest"):
            yield sizes


def _running_near(case: Case, sizes: Mapping[str, int]) -> Case:
    """Some requirements show only in a run, as when a mask must cover both the cache and the new tokens."""
    planned = case.at(sizes)
    if planned.runs or len(sizes) < 2:
        return planned
    grown = (case.at({**sizes, name: sum(sizes.values())}) for name in list(sizes)[:_MOST_GROWN])
    return next((trial for trial in grown if trial.runs), planned)
