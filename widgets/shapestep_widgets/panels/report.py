"""The Report tab: compare with a runtime or another model, reduce a failure, and download a bug report."""

from __future__ import annotations

import base64
import tempfile
from pathlib import Path
from typing import Any

from shapestep import Model
from shapestep.errors import UsageError
from shapestep.runtimes.runtime import RUNTIMES
from shapestep_widgets.view_state import Diagnosis, Json, ViewState

ITSELF, PASSES, OTHER = "itself", "passes", "other"
"""What a model can be checked against, besides a runtime."""


def describe(view_state: ViewState) -> Json:
    other, outcome, module = view_state.canvas.other, view_state.diagnosis, view_state.now.module
    runtimes = [name for name, runtime in RUNTIMES.items() if module.format in runtime.formats]
    return {
        "choices": {
            **{name: f"A difference from {name}" for name in runtimes},
            OTHER: f"A difference from {other.inference.module.name if other else 'another model…'}",
            PASSES: "A fault in the passes",
            ITSELF: "A shape or run error",
        },
        "suggested": ITSELF
        if view_state.now.inference.errors
        else OTHER
        if other
        else [*runtimes, PASSES][0],
        "has_other": other is not None,
        "outcome": outcome
        and {
            "text": outcome.text,
            "is_bad": outcome.is_bad,
            "can_go": outcome.finding is not None,
            "is_reduced": outcome.reduction is not None,
        },
    }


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
        return {**shared, "passes": session.pass_options.passes}
    return shared if against == ITSELF else {**shared, "runtime": against}


def compare(view_state: ViewState, against: str) -> None:
    if against == PASSES:
        verification = view_state.session.verify()
        view_state.diagnosis = Diagnosis(repr(verification), not verification.ok)
    else:
        comparison = Model(view_state.session.inputs).compare(**_test(view_state, against))
        view_state.diagnosis = Diagnosis(repr(comparison), not comparison.ok, comparison.finding)


def reduce(view_state: ViewState, against: str) -> None:
    reduction = Model(view_state.now.inputs).reduce(**_test(view_state, against))
    view_state.diagnosis = Diagnosis(repr(reduction), is_bad=True, reduction=reduction)


def go_to_finding(view_state: ViewState) -> None:
    """To the sizes and the step at which the last comparison saw a difference."""
    session = view_state.session
    if finding := view_state.diagnosis and view_state.diagnosis.finding:
        sizes = {name: size for name, size in finding.sizes.items() if name in session.inputs.free_symbols}
        session.override(dims=sizes)
        session.go(*finding.step)
        view_state.reveals += 1


def write_report(view_state: ViewState, against: str, private: bool) -> Json:
    """The report as text that the browser saves. After a reduction, it is of the reduced model."""
    reduction = view_state.diagnosis and view_state.diagnosis.reduction
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shapestep-report.zip")
        if reduction:
            reduction.report(path, private=private, progress=view_state.progress)
        else:
            report = Model(view_state.now.inputs).report(path, private=private, **_test(view_state, against))
            if report.finding is None:
                view_state.diagnosis = Diagnosis(
                    "Nothing fails in that way, and the report says so.", is_bad=False
                )
        return {"name": path.name, "base64": base64.b64encode(path.read_bytes()).decode()}


def forget_outcome(view_state: ViewState) -> None:
    view_state.diagnosis = None


COMMANDS = (compare, reduce, go_to_finding, write_report, forget_outcome)
