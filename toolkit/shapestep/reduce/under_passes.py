"""A pass that fails or changes a result, as a criterion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.coverage import Coverage
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.finding import Finding, generalized
from shapestep.ir import Node
from shapestep.progress import Progress
from shapestep.rewriting import Pass, RewriteLog, run_passes, verify


class UnderPasses(Criterion):
    kind = "passes"
    clean_bill = "The passes run and change no result"

    def __init__(self, passes: Sequence[Pass], tolerance: float | None) -> None:
        self.passes = passes
        self._tolerance = tolerance
        self._coverage: Coverage | None = None

    def settings(self) -> dict[str, Any]:
        return {"passes": [each.name for each in self.passes], "tolerance": self._tolerance}

    def trials(self, case: Case) -> None:
        """What a pass does depends on which dims are symbolic. Verification chooses sizes itself."""

    def search(self, case: Case, progress: Progress) -> tuple[Coverage | None, Failing | None]:
        self._coverage = None
        found = super().search(case, progress)[1]
        return self._coverage, found

    def observe(self, case: Case) -> Finding | None:
        log = run_passes(case.inference, self.passes)
        if failure := log.failure:
            cause = f"{failure.rule_name}: {generalized(failure.cause)}"
            finding = Finding("pass", cause, failure.message, "The passes run.", failure.message, case.sizes)
            return _at_rewrite(finding, log, failure.node, len(log.rewrites))
        if not log.rewrites:
            return None
        verification = verify(log, seed=case.seed, tolerance=self._tolerance)
        fault, self._coverage = verification.fault, verification.coverage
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
