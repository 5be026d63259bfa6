"""Failures that need nothing to compare with: a shape error, a node that cannot run, a faulty pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shapestep.compare.case import Case
from shapestep.dims import symbols_of
from shapestep.errors import RunError, ShapeError, UnsupportedError
from shapestep.infer import Diagnostic
from shapestep.ir import Node
from shapestep.reduce.criterion import Criterion, finding_at
from shapestep.reduce.finding import Finding, at_sizes, generalized
from shapestep.rewriting import Pass, RewriteLog, run_passes, verify


class Alone(Criterion):
    kind = "alone"
    clean_bill = "The model is valid and runs"

    def observe(self, case: Case) -> Finding | None:
        return own_failure(case)


def own_failure(case: Case) -> Finding | None:
    if case.inference.errors:
        return _shape_error(case, case.inference.errors[0])
    try:
        case.outputs  # noqa: B018 (for the error that it may raise)
    except (RunError, UnsupportedError) as error:
        stuck = next((n for n in case.graph.nodes if any(v not in case.tensors for v in n.results)), None)
        if stuck is None:
            raise
        cause, message = generalized(str(error)), f"Running {at_sizes(case.sizes)}: {error}"
        return finding_at(case, stuck, "run", cause, message, expected="The model runs.", seen=str(error))
    return None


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


class UnderPasses(Criterion):
    kind = "passes"
    clean_bill = "The passes run and change no result"

    def __init__(self, passes: Sequence[Pass], tolerance: float | None) -> None:
        self.passes = passes
        self._tolerance = tolerance

    def settings(self) -> dict[str, Any]:
        return {"passes": [each.name for each in self.passes], "tolerance": self._tolerance}

    def trials(self, case: Case) -> list[Case]:
        """What a pass does depends on which dims are symbolic. Verification chooses sizes itself."""
        return [case]

    def observe(self, case: Case) -> Finding | None:
        log = run_passes(case.inference, self.passes)
        if failure := log.failure:
            cause = f"{failure.rule_name}: {generalized(failure.cause)}"
            finding = Finding("pass", cause, failure.message, "The passes run.", failure.message, case.sizes)
            return _at_rewrite(finding, log, failure.node, len(log.rewrites))
        fault = verify(log, seed=case.seed, tolerance=self._tolerance).fault if log.rewrites else None
        if fault is None:
            return None
        cause, sizes = f"{fault.rewrite.rule.name}: {fault.kind}", {**case.sizes, **fault.sizes}
        finding = Finding("pass", cause, repr(fault), "The passes change no result.", fault.detail, sizes)
        return _at_rewrite(finding, log, fault.rewrite.node, fault.index)


def _at_rewrite(finding: Finding, log: RewriteLog, node: Node, index: int) -> Finding:
    original = next((each for each in log.inference.module.graph.nodes if each.id == node.id), None)
    # In the timeline, the end of each pass is a step too.
    position = 1 + index + sum(sweep.stop <= index for sweep in log.sweeps)
    # A node that a pass made is named by its rewrite's number, which a smaller model does not keep.
    name = None if node.made_by else node.name
    return replace(finding, node=name, op=node.op, anchor=original, step=("passes", position))
