"""Our kernels against a runtime, and the node at which the two start to differ."""

from __future__ import annotations

import functools
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing, finding_at
from shapestep.compare.cutting import Cutter
from shapestep.compare.difference import Difference
from shapestep.compare.finding import Finding, Kind, at_sizes, generalized
from shapestep.compare.peer import NoResult, Peer
from shapestep.compare.tolerance import ROUNDING, Tolerance
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Datum
from shapestep.progress import Progress

_JITTER = 8
"""In rounding errors: how far results are nudged to see whether the model amplifies that."""
_EXPLAINED_SHARE = 0.1
_FAULT = (
    "The first node to diverge is {}: on identical inputs, its result {}.\n"
    "It differs when it runs alone too, so this is no amplified rounding."
)
_IN_CONTEXT = "Alone it agrees, so the cause is something that {} does across nodes, such as a fusion."


class AgainstRuntime(Criterion):
    kind = "runtime"

    def __init__(self, peer: Peer, tolerance: Tolerance) -> None:
        self.name = peer.name
        self.clean_bill = f"The model computes the same on {self.name} as on our kernels"
        self._tolerance = tolerance
        self._peer = peer

    def settings(self) -> dict[str, Any]:
        return {"runtime": self.name, "tolerance": self._tolerance.share}

    def close(self) -> None:
        self._peer.close()

    def notes(self, case: Case, found: Failing | None, progress: Progress) -> list[str]:
        if not (found and found.finding.kind == "divergence" and (plain := self._peer.unoptimized())):
            return []
        progress(f"Trying {plain.name}", 0, 1)
        with AgainstRuntime(plain, self._tolerance) as criterion:
            again = criterion.observe(found.case)
        verb = "differs too" if again and again.kind == "divergence" else "agrees"
        return [f"With its optimizations off, as {plain.name}, it {verb}."]

    def observe(self, case: Case) -> Finding | None:
        case.inference.raise_if_invalid()
        ours = case.outputs
        try:
            theirs = self._peer.run(case, [*case.graph.outputs, *case.draws] if case.draws else None)
        except NoResult as lost:
            return self._breakdown(case, lost)
        if case.draws:
            followed = case.traced(lambda value, datum: theirs[value] if value in case.draws else datum)
            ours = {value: followed[value] for value in ours if value in followed}
        wrong = self._tolerance.first_difference(case, ours, theirs)
        return wrong and self._divergence(case, *wrong, theirs)

    def _breakdown(self, case: Case, lost: NoResult) -> Finding:
        cause = f"{lost.kind}: {generalized(str(lost))}"
        # Each probe of a hang would take the whole timeout.
        node = None if lost.kind == "timeout" or not case.graph.nodes else self._first_to_break(case, lost)
        seen = f"{self.name} {str(lost).rstrip('. ')}."
        lines = [f"Our kernels run the model {at_sizes(case.sizes)}, but {seen}"]
        lines += [f"It runs the nodes before {node.label}, and not that one."] if node else []
        return finding_at(
            case, node, "divergence", cause, "\n".join(lines), expected=f"{self.name} runs it.", seen=seen
        )

    def _divergence(
        self, case: Case, output: Value, wrong: Difference, untouched: Mapping[Value, Datum]
    ) -> Finding:
        kind, node, words = self._explain(case, output, wrong, untouched)
        return finding_at(
            case,
            node,
            kind,
            wrong.kind,
            f"On {self.name} {at_sizes(case.sizes)}, the output {wrong}.\n{words}",
            expected=f"{self.name} computes what the reference kernels do.",
            seen=f"The output {wrong}.",
        )

    def _explain(
        self, case: Case, output: Value, wrong: Difference, untouched: Mapping[Value, Datum]
    ) -> tuple[Kind, Node | None, str]:
        suspects = _exposable(case, [v for node in case.graph.ancestors([output]) for v in node.results])
        try:
            exposed = self._peer.run(case, [*case.graph.outputs, *suspects])
        except NoResult:
            return self._in_context(case, output)
        for tolerance in self._tolerance.for_single_nodes:
            if fault := _first_fault(case, _of(exposed, suspects), tolerance):
                if self._agrees_alone(case, fault[0], exposed, tolerance):
                    return self._in_context(case, output)
                return "divergence", fault[0], _FAULT.format(fault[0].label, fault[1].detail)
        is_fused = self._tolerance.difference(case, output, exposed[output], untouched[output]) is not None
        if is_fused and not self._rounding_explains(case, output, wrong):
            return self._in_context(case, output)
        drifted = self._tolerance.first_difference(case, _of(case.tensors, suspects), exposed)
        amplifier = drifted and case.graph.producers[drifted[0]]
        where = f" It first passes the tolerance at {amplifier.label}." if amplifier else ""
        return "rounding", amplifier, ROUNDING + where

    def _agrees_alone(
        self, case: Case, node: Node, given: Mapping[Value, Datum], tolerance: Tolerance
    ) -> bool:
        cutter = Cutter(case, {**case.data, **given})
        with suppress(NoResult, RunError, ShapeError, UnsupportedError, UsageError):
            part = cutter.part(cutter.closed([node]), node.results)
            return tolerance.first_difference(part, part.outputs, self._peer.run(part)) is None
        return False

    def _in_context(self, case: Case, output: Value) -> tuple[Kind, Node | None, str]:
        """Where exposing every tensor changes what the runtime does, ask for one at a time."""
        graph = case.graph

        @functools.cache
        def is_wrong(value: Value) -> bool:
            if not _exposable(case, [value]) or value not in graph.producers:
                return False
            with suppress(NoResult):
                theirs = self._peer.run(case, [value], graph.nodes.index(graph.producers[value]) + 1)
                return self._tolerance.first_difference(case, _of(case.tensors, [value]), theirs) is not None
            return False

        node, suspect = None, output if output in graph.producers else None
        while suspect is not None:
            earlier = _exposable(case, [v for each in graph.ancestors([suspect])[:-1] for v in each.results])
            node = graph.producers[[*earlier, suspect][bisect_left(earlier, True, key=is_wrong)]]
            # Bisection finds some node that is wrong after one that is right, which may be on another branch.
            suspect = next(filter(is_wrong, node.reads), None)
        if node is None:
            return "divergence", None, ""
        is_sound = self._agrees_alone(case, node, case.tensors, self._tolerance)
        words = _IN_CONTEXT.format(self.name) if is_sound else "It differs when it runs alone too."
        return "divergence", node, f"The first node to diverge is {node.label}. {words}"

    def _first_to_break(self, case: Case, lost: NoResult) -> Node:
        graph = case.graph

        def breaks(index: int) -> bool:
            try:
                if ends := _exposable(case, _alive_after(graph, index + 1)):
                    self._peer.run(case, ends, index + 1)
            except NoResult as again:
                return again.kind == lost.kind
            return False

        return graph.nodes[bisect_left(range(len(graph.nodes) - 1), True, key=breaks)]

    def _rounding_explains(self, case: Case, output: Value, wrong: Difference) -> bool:
        """Whether our own result moves about as much when each node rounds a little differently."""
        rng = np.random.default_rng(case.seed)

        def jittered(value: Value, datum: Datum) -> Datum:
            if not isinstance(datum, np.ndarray) or datum.dtype.char not in "efd":
                return datum
            if case.inference.fact(value).has_elements:  # It may decide a shape.
                return datum
            error = rng.uniform(-_JITTER, _JITTER, datum.shape) * float(np.finfo(datum.dtype).eps)
            return np.asarray(datum * (1 + error), datum.dtype)

        moved = self._tolerance.first_difference(case, {output: case.outputs[output]}, case.traced(jittered))
        error = moved and moved[1].error
        return bool(error and wrong.error and error >= _EXPLAINED_SHARE * wrong.error)


def _first_fault(
    case: Case, theirs: Mapping[Value, Datum], tolerance: Tolerance
) -> tuple[Node, Difference] | None:
    """Run each of our nodes on the runtime's own tensors, so that no error carries over."""
    faults: list[tuple[Node, Difference]] = []

    def adopt(value: Value, datum: Datum) -> Datum:
        if faults or value not in theirs:
            return datum
        if value not in case.draws and (found := tolerance.difference(case, value, datum, theirs[value])):
            faults.append((case.graph.producers[value], found))
            return datum
        return theirs[value]

    case.traced(adopt)
    return next(iter(faults), None)


def _exposable(case: Case, values: Sequence[Value]) -> list[Value]:
    """Those that a runtime can hand back as plain arrays."""

    def is_plain(datum: Datum) -> bool:
        return isinstance(datum, np.ndarray) and datum.dtype.kind in "biufc" and datum.dtype.isbuiltin == 1

    return [
        value for value in values if value.declared.kind == "tensor" and is_plain(case.tensors.get(value))
    ]


def _alive_after(graph: Graph, count: int) -> list[Value]:
    """What the first `count` nodes make and do not use up themselves."""
    needed = {*graph.outputs, *(value for node in graph.nodes[count:] for value in node.reads)}
    made = (value for node in graph.nodes[:count] for value in node.results)
    return [value for value in made if value in needed or value not in graph.consumers]


def _of(tensors: Mapping[Value, Datum], values: Sequence[Value]) -> dict[Value, Datum]:
    return {value: tensors[value] for value in values}
