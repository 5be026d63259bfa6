"""The Report tab: compare with a runtime or another model, reduce a failure, and download a bug report."""

from __future__ import annotations

import base64
import tempfile
from pathlib import Path
from typing import Any

from shapestep import Model
from shapestep.diagnose import RUNTIMES
from shapestep.errors import UsageError
from shapestep_widgets.workbench import Json, Outcome, Workbench

ITSELF, PASSES, OTHER = "itself", "passes", "other"
"""What a model can be checked against, besides a runtime."""


def describe(bench: Workbench) -> Json:
    other, outcome, module = bench.canvas.other, bench.outcome, bench.session.module
    runtimes = [name for name, runtime in RUNTIMES.items() if module.format in runtime.formats]
    return {
        "choices": {
            **{name: f"A difference from {name}" for name in runtimes},
            OTHER: f"A difference from {other.inference.module.name if other else 'another model…'}",
            PASSES: "A fault in the passes",
            ITSELF: "A shape or run error",
        },
        "suggested": ITSELF if bench.session.inference.errors else OTHER if other else [*runtimes, PASSES][0],
        "has_other": other is not None,
        "outcome": outcome
        and {
            "text": outcome.text,
            "is_bad": outcome.is_bad,
            "can_go": outcome.finding is not None,
            "is_reduced": outcome.reduction is not None,
        },
    }


def _test(bench: Workbench, against: str) -> dict[str, Any]:
    """The arguments that name a failure to `Model.compare`, `reduce` and `report`."""
    session, other = bench.session, bench.canvas.other
    options = session.run_options
    feeds = {value.name: datum for value, datum in options.feeds.data.items()}
    shared = {"feeds": feeds or None, "seed": options.seed, "progress": bench.progress}
    if against == OTHER:
        if other is None:
            raise UsageError("Choose the other model first: Diff with another model, in the model's menu.")
        return {**shared, "other": Model(other.inference.inputs)}
    if against == PASSES:
        return {**shared, "passes": session.pass_options.passes}
    return shared if against == ITSELF else {**shared, "runtime": against}


def compare(bench: Workbench, against: str) -> None:
    if against == PASSES:
        verification = bench.session.verify()
        bench.outcome = Outcome(repr(verification), not verification.ok)
    else:
        comparison = Model(bench.session.inputs).compare(**_test(bench, against))
        bench.outcome = Outcome(repr(comparison), not comparison.ok, comparison.finding)


def reduce(bench: Workbench, against: str) -> None:
    reduction = Model(bench.session.inputs).reduce(**_test(bench, against))
    bench.outcome = Outcome(repr(reduction), is_bad=True, reduction=reduction)


def go_to_finding(bench: Workbench) -> None:
    """To the sizes and the step at which the last comparison saw a difference."""
    session = bench.session
    if finding := bench.outcome and bench.outcome.finding:
        sizes = {name: size for name, size in finding.sizes.items() if name in session.inputs.free_symbols}
        session.override(dims=sizes)
        session.go(*finding.step)
        bench.reveals += 1


def write_report(bench: Workbench, against: str, private: bool) -> Json:
    """The report as text that the browser saves. After a reduction, it is of the reduced model."""
    reduction = bench.outcome and bench.outcome.reduction
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shapestep-report.zip")
        if reduction:
            reduction.report(path, private=private, progress=bench.progress)
        else:
            report = Model(bench.session.inputs).report(path, private=private, **_test(bench, against))
            if report.finding is None:
                bench.outcome = Outcome("Nothing fails in that way, and the report says so.", is_bad=False)
        return {"name": path.name, "base64": base64.b64encode(path.read_bytes()).decode()}


def forget_outcome(bench: Workbench) -> None:
    bench.outcome = None


COMMANDS = (compare, reduce, go_to_finding, write_report, forget_outcome)
