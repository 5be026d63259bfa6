"""One model against another, both on our kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.coverage import Coverage
from shapestep.compare.criterion import Criterion, Failing, finding_at, lifted
from shapestep.compare.cutting import counterpart
from shapestep.compare.difference import Difference
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.compare.locate_in_pair import changes_between, locate
from shapestep.compare.own_failures import own_failure
from shapestep.compare.pairing import Pair
from shapestep.compare.ports import shared_conditions
from shapestep.compare.precision import precision_note
from shapestep.compare.tolerance import ROUNDING, Tolerance
from shapestep.compare.trials import Trials
from shapestep.errors import RunError, ShapeError
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.ir import Value
from shapestep.ir.diff import Diff
from shapestep.ir.matching import match_graphs
from shapestep.ops import operand_name
from shapestep.progress import Progress

_FEW_CHANGES = 3


class AgainstModel(Criterion):
    kind = "model"
    clean_bill = "The two models compute the same"

    def __init__(self, name: str, tolerance: Tolerance) -> None:
        self.name = name
        self._tolerance = tolerance

    def settings(self) -> dict[str, Any]:
        return {"tolerance": self._tolerance.share}

    def trials(self, case: Case) -> Trials | None:
        if conditions := shared_conditions(case.inputs, _other(case)):
            case = replace(case, inputs=case.inputs.override(assume=conditions))
        if case.inference.errors:
            return None
        # With the same ops on both sides, very large inputs are fair, and may reach a changed bound.
        diff = _small_diff(case)
        return Trials(case, large=bool(diff and diff.changed and not diff.added))

    def search(self, case: Case, progress: Progress) -> tuple[Coverage | None, Failing | None]:
        coverage, found = super().search(case, progress)
        if coverage and not found and (diff := _small_diff(case)):
            coverage = replace(coverage, unseen_changes=_described(diff))
        return coverage, found

    def notes(self, case: Case, found: Failing | None, progress: Progress) -> list[str]:
        notes = []
        if conditions := shared_conditions(case.inputs, _other(case)):
            notes.append(f"Only sizes that {self.name!r} accepts were tried: {listing(conditions)}.")
        if found and (note := precision_note(case.module, _other(case).module)):
            notes.append(note)
        return notes

    def completer(self, whole: Case) -> Callable[[Case], Case | None]:
        pair = Pair.of(whole)
        equals = pair.aligned(self._tolerance).equals
        links = {ours.name: theirs.name for theirs, ours in (*pair.links.items(), *equals.items())}
        links |= {ours.name: theirs.name for theirs, ours in pair.links.items() if equals.get(theirs) is ours}

        def complete(part: Case) -> Case | None:
            piece = counterpart(pair.theirs.module, part.graph, links)
            return replace(part, other=Inputs.of(piece)) if piece else None

        return complete

    def observe(self, case: Case) -> Finding | None:
        if case.error:
            raise case.error
        pair = Pair.of(case)
        try:
            wrong = pair.first_difference(self._tolerance)
        except (RunError, ShapeError):
            if (failure := own_failure(pair.theirs)) is None:
                raise
            return self._breakdown(pair, failure)
        return wrong and self._divergence(pair, *wrong)

    def _breakdown(self, pair: Pair, failure: Finding) -> Finding:
        case, name = pair.ours, pair.theirs.module.name
        seen = failure.message.partition("\n")[0]
        lines = [f"{case.module.name!r} runs {at_sizes(case.sizes)}, but {name!r} does not: {seen}"]
        anchor = next((ours for ours, theirs in pair.diff.nodes.items() if theirs is failure.anchor), None)
        if anchor and failure.anchor:
            equals = pair.aligned(self._tolerance).equals
            lines += changes_between(pair, anchor, failure.anchor, equals)[1]
        cause = f"error: {generalized(failure.cause)}"
        finding = finding_at(
            case, anchor, "divergence", cause, "\n".join(lines), expected="Both models run.", seen=seen
        )
        return replace(finding, node=failure.node, op=failure.op)

    def _divergence(self, pair: Pair, output: Value, wrong: Difference) -> Finding:
        whole, name = pair.ours, pair.theirs.module.name
        pair = pair.inlined if output in pair.outputs else pair
        case = pair.ours
        headline = f"In {name!r} {at_sizes(case.sizes)}, the output {wrong}."
        words = {"expected": "Both models compute the same.", "seen": f"The output {wrong}."}
        if wrong.kind == "missing":
            return finding_at(case, None, "divergence", wrong.kind, headline, **words)
        fault = pair.beyond_rounding(self._tolerance)
        if fault is None:
            return finding_at(case, None, "rounding", wrong.kind, f"{headline}\n{ROUNDING}", **words)
        anchor, culprit, first, lines = locate(pair, *fault)
        message = "\n".join([headline, *lines])
        finding = finding_at(case, anchor, "divergence", (first or wrong).kind, message, **words)
        finding = finding if case is whole else lifted(finding, whole)
        return replace(finding, node=culprit.name, op=culprit.op) if culprit else finding


def _small_diff(case: Case) -> Diff | None:
    """The diff of the two graphs, if they differ only in attributes, constants and a few ops."""
    ours, theirs = case.graph, _other(case).module.graph
    if len(ours.nodes) != len(theirs.nodes) or ours is theirs:
        return None
    diff = match_graphs(ours, theirs)
    return diff if len(diff.added) <= _FEW_CHANGES else None


def _described(diff: Diff) -> list[str]:
    changes = [
        f"{node.label} is changed ({'; '.join(diff.describe(node, operand_name))})" for node in diff.changed
    ]
    changes += [f"{new.label} stands in place of {old.label}" for old, new in zip(diff.removed, diff.added)]
    return changes


def _other(case: Case) -> Inputs:
    assert case.other is not None
    return case.other
