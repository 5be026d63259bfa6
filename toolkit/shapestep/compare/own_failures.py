"""Failures that need nothing to compare with: a shape error, or a node that cannot run."""

from __future__ import annotations

from dataclasses import replace

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, finding_at
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.dims import symbols_of
from shapestep.errors import RunError, ShapeError, UnsupportedError
from shapestep.infer import Diagnostic


class Alone(Criterion):
    kind = "alone"
    clean_bill = "The model is valid and runs"

    def observe(self, case: Case) -> Finding | None:
        return own_failure(case)


def own_failure(case: Case) -> Finding | None:
    if case.is_invalid:
        return _shape_error(case, case.inference.errors[0])
    if (error := case.error) is None:
        return None
    stuck = next((n for n in case.graph.nodes if any(v not in case.tensors for v in n.results)), None)
    if stuck is None or not isinstance(error, RunError | UnsupportedError):
        raise error
    cause, message = generalized(str(error)), f"Running {at_sizes(case.sizes)}: {error}"
    return finding_at(case, stuck, "run", cause, message, expected="The model runs.", seen=str(error))


def _shape_error(case: Case, error: Diagnostic) -> Finding:
    if error.node is None:
        raise ShapeError(error.message)
    seen = error.message.partition("\n")[0]
    step = case.inference.trace.step_of.get(error.node)
    cause = generalized(step.failure if step and step.failure else seen.rpartition(": ")[2])
    expected = f"The model is valid {at_sizes(case.sizes)}."
    finding = finding_at(case, error.node, "shape", cause, error.message, expected=expected, seen=seen)
    free = case.inference.symbolic.trace.step_of.get(error.node)
    broken = (need.condition for need in (free.needs if free else ()) if case.breaks(need.condition))
    return replace(finding, symbol_count=len(symbols_of(next(broken, False))))
