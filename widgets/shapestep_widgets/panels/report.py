"""The Report tab: compare with a runtime or another model, reduce a failure, and download a bug report."""

from __future__ import annotations

import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapestep import Model
from shapestep.compare.finding import Finding
from shapestep.errors import UsageError, unknown_name
from shapestep.report.reduction import Reduction
from shapestep.runtimes.runtime import RUNTIMES
from shapestep_widgets import blocks
from shapestep_widgets.panels.graph import back_to_step, show_other
from shapestep_widgets.results import Aspect, ResultKey
from shapestep_widgets.view_state import Json, ViewState, file_stem

ITSELF, PASSES, OTHER = "itself", "passes", "other"
"""What a model can be checked against, besides a runtime."""


@dataclass(frozen=True)
class Diagnosis:
    """What the Report tab last found."""

    against: str
    text: str
    is_bad: bool
    finding: Finding | None = None
    reduction: Reduction[Model] | None = None


DIAGNOSIS = ResultKey[Diagnosis]("the result in the Report tab")


def describe(view_state: ViewState) -> Json:
    diagnosis = _diagnosis(view_state)
    return {
        "choices": _choices(view_state),
        "against": _against(view_state),
        "is_private": view_state.is_private,
        "has_other": view_state.canvas.other is not None,
        "outcome": diagnosis
        and {
            "text": diagnosis.text,
            "is_bad": diagnosis.is_bad,
            "can_go": diagnosis.finding is not None,
            "is_reduced": diagnosis.reduction is not None,
        },
    }


def _choices(view_state: ViewState) -> dict[str, str]:
    other, module = view_state.canvas.other, view_state.now.module
    runtimes = [name for name, runtime in RUNTIMES.items() if module.format in runtime.formats]
    return {
        **{name: f"A difference from {name}" for name in runtimes},
        PASSES: "A fault in the passes",
        OTHER: f"A difference from {other.inference.module.name if other else 'another model…'}",
        ITSELF: "A shape or run error",
    }


def _against(view_state: ViewState) -> str:
    """The user's choice, or else the likeliest."""
    if view_state.against:
        return view_state.against
    if view_state.now.inference.errors:
        return ITSELF
    return OTHER if view_state.canvas.other else next(iter(_choices(view_state)))


def _diagnosis(view_state: ViewState) -> Diagnosis | None:
    diagnosis = view_state.results.get(DIAGNOSIS)
    if diagnosis and diagnosis.against != _against(view_state):
        view_state.results.drop(DIAGNOSIS)
        return None
    return diagnosis


def _keep(view_state: ViewState, diagnosis: Diagnosis) -> None:
    own: dict[str, Collection[Aspect]] = {PASSES: ["passes"], OTHER: ["other"]}
    view_state.results.keep(DIAGNOSIS, diagnosis, ["sizes", "data", *own.get(diagnosis.against, ())])


def _test(view_state: ViewState, against: str) -> dict[str, Any]:
    """The arguments that name a failure to `Model.compare`, `reduce` and `report`."""
    session, other = view_state.now, view_state.canvas.other
    options = session.run_options
    feeds = {value.name: datum for value, datum in options.feeds.data.items()}
    shared = {"feeds": feeds or None, "seed": options.seed, "progress": view_state.progress}
    if against == OTHER:
        if other is None:
            raise UsageError("Choose the other model first: Diff with another model, in the model's menu.")
        return {**shared, "other": Model(other.inference.inputs)}
    if against == PASSES:
        if session.pass_options.skip or session.pass_options.stop_after is not None:
            raise UsageError(
                "Reduce and the report run whole passes, since a smaller or scrambled model has other "
                "rewrites. Undo the skips and the stop above the list of passes, or switch a pass off."
            )
        return {**shared, "passes": session.pass_options.passes}
    if against not in (ITSELF, *RUNTIMES):  # Anything else would be run as a shell command.
        raise unknown_name("runtime", against, RUNTIMES)
    return shared if against == ITSELF else {**shared, "runtime": against}


def look_for(view_state: ViewState, against: str) -> None:
    view_state.against = against


def set_private(view_state: ViewState, on: bool) -> None:
    view_state.is_private = on


def compare(view_state: ViewState) -> None:
    against = _against(view_state)
    if against == PASSES:
        verification = view_state.session.verify()
        _keep(view_state, Diagnosis(against, repr(verification), not verification.ok))
    else:
        comparison = Model(view_state.now.inputs).compare(**_test(view_state, against))
        _keep(view_state, Diagnosis(against, repr(comparison), not comparison.ok, comparison.finding))


def reduce(view_state: ViewState) -> None:
    against = _against(view_state)
    reduction = Model(view_state.now.inputs).reduce(**_test(view_state, against))
    _keep(view_state, Diagnosis(against, repr(reduction), is_bad=True, reduction=reduction))


def go_to_finding(view_state: ViewState) -> None:
    """To the sizes and the step at which the last comparison saw a difference."""
    session, diagnosis = view_state.session, _diagnosis(view_state)
    if diagnosis and (finding := diagnosis.finding):
        view_state.against = diagnosis.against
        if sizes := {
            name: size for name, size in finding.sizes.items() if name in session.inputs.free_symbols
        }:
            session.override(dims=sizes)
        if session.runs_optimized:
            session.run_optimized(False)
        session.go(*finding.step)
        back_to_step(view_state)
        _keep(view_state, diagnosis)  # These are the very sizes that it speaks of.


def load_reduced(view_state: ViewState) -> ViewState:
    """The reduced model at its failure, with all that it takes to fail."""
    diagnosis = _diagnosis(view_state)
    if diagnosis is None or (reduction := diagnosis.reduction) is None:
        raise UsageError("There is no reduced model for these settings. Press Reduce first.")
    reduced = view_state.derived(reduction.model.inputs, "reduced")
    session = reduced.session
    session.set_passes(view_state.now.pass_options.passes)
    session.feed(None)
    session.feed(reduction.feeds, seed=view_state.now.run_options.seed)
    session.go(*reduction.finding.step)
    reduced.catch_up()
    if reduction.other is not None:
        other = Model(ViewState.renamed(reduction.other.inputs, "reduced")).infer()
        show_other(reduced, other)
        reduced.uploads.add(other.module.name)
    reduced.against, reduced.is_private = diagnosis.against, view_state.is_private
    _keep(reduced, Diagnosis(diagnosis.against, repr(reduction.finding), True, reduction.finding))
    return reduced


def write_report(view_state: ViewState) -> Json:
    """After a reduction, the report is of the reduced model."""
    against, diagnosis, private = _against(view_state), _diagnosis(view_state), view_state.is_private
    reduction = diagnosis and diagnosis.reduction
    # The name of a private report must give away no more than its contents do.
    stem = "scrambled" if private else file_stem(view_state.now.module)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.zip")
        if reduction:
            reduction.report(path, private=private, progress=view_state.progress)
        else:
            report = Model(view_state.now.inputs).report(path, private=private, **_test(view_state, against))
            if report.finding is None:
                _keep(
                    view_state,
                    Diagnosis(against, "Nothing fails in that way, and the report says so.", False),
                )
        return blocks.download(f"{stem}{'-reduced' if reduction else ''}-report.zip", path.read_bytes())


COMMANDS = (look_for, set_private, compare, reduce, go_to_finding, load_reduced, write_report)
