"""Our kernels against a runtime or a compiler."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from shapestep.compare.breakdown import breakdown
from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, finding_at, lifted
from shapestep.compare.difference import Difference
from shapestep.compare.finding import Finding, at_sizes
from shapestep.compare.locate_on_peer import PeerLocator, following
from shapestep.compare.peer import NoResult, Peer
from shapestep.compare.subgraphs import body_cases, inlined
from shapestep.compare.tolerance import Tolerance
from shapestep.compare.trials import Trials
from shapestep.errors import ShapestepError
from shapestep.ir import Node, Value
from shapestep.ops import Datum

_MOST_ITERATIONS = 8


class AgainstRuntime(Criterion):
    kind = "runtime"

    def __init__(self, peer: Peer, tolerance: Tolerance) -> None:
        self.name = peer.name
        self.clean_bill = f"The model computes the same on {self.name} as on our kernels"
        self._tolerance = replace(tolerance, coarse_ops=True)
        self._peer = peer

    def settings(self) -> dict[str, Any]:
        return {"runtime": self.name, "tolerance": self._tolerance.share}

    def close(self) -> None:
        self._peer.close()

    def trials(self, case: Case) -> Trials | None:
        return None if case.inference.errors else Trials(case, extreme=True)

    def failure(self, case: Case) -> Difference | NoResult | None:
        """What is wrong in one run, with no attempt to locate it."""
        try:
            wrong = self._mismatch(case)
        except NoResult as lost:
            return lost
        return wrong and wrong[1]

    def observe(self, case: Case) -> Finding | None:
        try:
            wrong = self._mismatch(case)
        except NoResult as lost:
            return self._inside_branches(case) or breakdown(self._peer, case, lost)
        if wrong is None:
            return None
        if (flat := inlined(case)) and (inner := self._observe_derived(flat)):
            return lifted(inner, case)
        if flat and len(flat.unspecified) > len(case.unspecified):
            return None  # A random op in a branch, which could not be shared until now.
        return self._divergence(case, *wrong)

    def _mismatch(self, case: Case) -> tuple[Value, Difference, dict[Value, Datum]] | None:
        ours, unspecified = case.outputs, case.unspecified
        theirs = self._peer.run(case, [*case.graph.outputs, *unspecified] if unspecified else None)
        if unspecified:
            followed = case.traced(lambda value, datum: following(case, value, datum, theirs))
            ours = {value: followed[value] for value in ours if value in followed}
        wrong = self._tolerance.first_difference(case, ours, theirs)
        return wrong and (*wrong, theirs)

    def _inside_branches(self, case: Case) -> Finding | None:
        inner = (flat := inlined(case)) and self._observe_derived(flat)
        return lifted(inner, case) if inner and inner.kind == "divergence" else None

    def _observe_derived(self, case: Case) -> Finding | None:
        try:
            return self.observe(case) if case.runs else None
        except ShapestepError:  # Not every subgraph can be written as a model of its own.
            return None

    def _divergence(
        self, case: Case, output: Value, wrong: Difference, untouched: dict[Value, Datum]
    ) -> Finding:
        kind, node, words = PeerLocator(self._peer, self._tolerance, case).explain(output, wrong, untouched)
        finding = finding_at(
            case,
            node,
            kind,
            wrong.kind,
            f"On {self.name} {at_sizes(case.sizes)}, the output {wrong}.\n{words}",
            expected=f"{self.name} computes what the reference kernels do.",
            seen=f"The output {wrong}.",
        )
        return self._inside_body(case, node, finding) if node and kind == "divergence" else finding

    def _inside_body(self, case: Case, node: Node, finding: Finding) -> Finding:
        """Blame the node in a loop's or a function's body that differs when the body runs by itself."""
        bodies = body_cases(case, node, case.tensors) if node.subgraphs else ()
        for _, (label, body) in zip(range(_MOST_ITERATIONS), bodies):
            inner = self._observe_derived(body)
            if inner and inner.kind == "divergence" and inner.cause in ("values", "nonfinite", "shape"):
                lines = [finding.message.splitlines()[0], f"The cause is inside {node.label}, in {label}."]
                message = "\n".join([*lines, *inner.message.splitlines()[1:]])
                return replace(finding, node=inner.node, op=inner.op, message=message)
        return finding
