"""Everything that is wrong or suspect, from all phases that have been worked on."""

from __future__ import annotations

from collections.abc import Iterator

from shapestep.infer import Diagnostic
from shapestep.infer.naming import renamed
from shapestep.session import Phase, SessionView
from shapestep_widgets import blocks
from shapestep_widgets.extension import offers_for
from shapestep_widgets.panels.inputs import set_sizes
from shapestep_widgets.panels.phases import finished_log, started_stepper
from shapestep_widgets.view_state import Json, ViewState

MOST_LISTED = 100


def describe(view_state: ViewState) -> Json:
    found = [*_problems(view_state.now)]
    found.sort(key=lambda problem: problem[1].severity != "error")
    return {
        "total": len(found),
        "has_errors": any(problem.severity == "error" for _, problem in found),
        "list": [
            {
                "severity": problem.severity,
                "message": problem.message,
                "phase": phase,
                "node": problem.node and problem.node.id,
                "fixes": fixes_for(view_state, problem),
            }
            for phase, problem in found[:MOST_LISTED]
        ],
    }


def fixes_for(view_state: ViewState, problem: Diagnostic) -> list[blocks.Block]:
    """One button for each way out."""
    labels = (", ".join(f"{name} = {size}" for name, size in dims.items()) for dims in problem.offers)
    sizes = [
        blocks.button(
            f"Use {renamed(label, view_state.now.inputs.screen_names)}",
            set_sizes,
            primary=True,
            dims=dict(dims),
        )
        for label, dims in zip(labels, problem.offers)
    ]
    return [*sizes, *offers_for(view_state, problem)]


def _problems(session: SessionView) -> Iterator[tuple[Phase, Diagnostic]]:
    inference = session.inference
    yield from (("shapes", problem) for problem in inference.diagnostics)
    yield from (("run", Diagnostic("warning", None, notice)) for notice in session.notices)
    if (log := finished_log(session)) and log.failure:
        yield "passes", Diagnostic("error", None, log.failure.message)
    if stepper := started_stepper(session):
        if stepper.failure and not inference.errors:
            yield "run", Diagnostic("error", stepper.plan.ops[len(stepper.costs)].node, stepper.failure)
        yield from (("run", problem) for problem in stepper.shape_check.mismatches)
        warnings = (message for message in stepper.warnings if message not in session.notices)
        yield from (("run", Diagnostic("warning", None, message)) for message in warnings)
