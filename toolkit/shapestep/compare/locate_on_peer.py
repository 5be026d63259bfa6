"""Finding the node at which a peer's results start to differ from those of our kernels."""

from __future__ import annotations

import functools
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.cutting import Cutter
from shapestep.compare.difference import Difference
from shapestep.compare.finding import Kind
from shapestep.compare.latitude import has_unspecified_order, in_their_order, may_round_coarsely
from shapestep.compare.peer import NoResult, Peer, exposable
from shapestep.compare.tolerance import ROUNDING, Tolerance
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.ir import Node, Value
from shapestep.ops import Datum

_JITTER = 8
"""In rounding errors: how far results are nudged to see whether the model amplifies that."""
_EXPLAINED_SHARE = 0.1
_FAULT = "The first node to diverge is {}: on identical inputs, its result {}.\n{}"
_NOT_ALONE = "It could not be run alone."
_IN_CONTEXT = "Alone it agrees, so the cause is something that {} does across nodes, such as a fusion."
_COARSE = (
    "Each node agrees when given identical inputs, as closely as it must: a runtime may round the "
    "activations that meet integer weights, as accuracy_level and hybrid ops allow."
)
_OVERFLOW = (
    "{} overflows float16. {} seems to carry that result on in float32, which hides an overflow that "
    "hardware with true float16 would have."
)


def following(case: Case, value: Value, datum: Datum, theirs: Mapping[Value, Datum]) -> Datum:
    """Our result, with whatever its op leaves unspecified settled as the peer settled it."""
    if value in theirs and value in case.draws:
        return theirs[value]
    op = case.op_making(value)
    return in_their_order(op, datum, theirs) if op and has_unspecified_order(op) else datum


@dataclass(frozen=True)
class PeerLocator:
    peer: Peer
    tolerance: Tolerance
    case: Case

    def explain(
        self, output: Value, wrong: Difference, untouched: Mapping[Value, Datum]
    ) -> tuple[Kind, Node | None, str]:
        """Whether a wrong output is a fault or rounding, the node to blame, and the words for it."""
        case, suspects = self.case, self._feeding(output)
        try:
            exposed = self.peer.run(case, [*case.graph.outputs, *suspects, *case.unspecified])
        except NoResult:
            return self._in_context(output)
        for tolerance in self.tolerance.for_single_nodes:
            if fault := self._first_fault(exposed, suspects, tolerance):
                if is_sound := self._agrees_alone(fault[0], exposed, tolerance):
                    return self._in_context(output)
                alone = "It differs when it runs alone too, so this is no amplified rounding."
                words = _FAULT.format(
                    fault[0].label, fault[1].detail, _NOT_ALONE if is_sound is None else alone
                )
                return "divergence", fault[0], words
        is_coarse = any(op and may_round_coarsely(op) for op in map(case.op_making, suspects))
        # Coarse rounding turns the slightest change of a fusion into a large one.
        judge = Tolerance(wrong.error) if is_coarse and wrong.error else self.tolerance
        is_fused = judge.difference(case, output, exposed[output], untouched[output]) is not None
        if is_fused and not self._rounding_explains(output, wrong):
            return self._in_context(output)
        drifted = self.tolerance.first_difference(case, _of(case.tensors, suspects), exposed)
        amplifier = drifted and case.graph.producers[drifted[0]]
        where = f" It first passes the tolerance at {amplifier.label}." if amplifier and not is_coarse else ""
        return "rounding", amplifier, (_COARSE if is_coarse else ROUNDING) + where

    def _feeding(self, output: Value) -> list[Value]:
        """The results that an output is computed from, and itself. One that nobody reads is no cause."""
        nodes = self.case.graph.ancestors([output])
        read = {output, *(value for node in nodes for value in node.reads)}
        return exposable(self.case, [value for node in nodes for value in node.results if value in read])

    def _first_fault(
        self, theirs: Mapping[Value, Datum], suspects: Iterable[Value], tolerance: Tolerance
    ) -> tuple[Node, Difference] | None:
        """Run each of our nodes on the peer's own tensors, so that no error carries over."""
        case, judged = self.case, set(suspects)
        faults: list[tuple[Node, Difference]] = []

        def adopt(value: Value, datum: Datum) -> Datum:
            datum = following(case, value, datum, theirs)
            if faults or value not in judged:
                return datum
            if found := tolerance.difference(case, value, datum, theirs[value]):
                faults.append((case.graph.producers[value], found))
                return datum
            return theirs[value]

        case.traced(adopt)
        return next(iter(faults), None)

    def _agrees_alone(self, node: Node, given: Mapping[Value, Datum], tolerance: Tolerance) -> bool | None:
        """None if the node cannot be run by itself."""
        case = self.case
        cutter = Cutter(case, {**case.data, **given})
        used = [
            value for value in node.results if value in case.graph.consumers or value in case.graph.outputs
        ]
        with suppress(NoResult, RunError, ShapeError, UnsupportedError, UsageError):
            part = cutter.part(cutter.closed([node]), used)
            return tolerance.first_difference(part, part.outputs, self.peer.run(part)) is None
        return None

    def _in_context(self, output: Value) -> tuple[Kind, Node | None, str]:
        """Where exposing every tensor changes what the peer does, ask for one at a time."""
        case, graph = self.case, self.case.graph
        if overflowing := self._first_overflow(output):
            return "divergence", overflowing, _OVERFLOW.format(overflowing.label, self.peer.name)

        @functools.cache
        def is_wrong(value: Value) -> bool:
            if not exposable(case, [value]) or value not in graph.producers:
                return False
            with suppress(NoResult):
                theirs = self.peer.run(case, [value], graph.nodes.index(graph.producers[value]) + 1)
                return self.tolerance.first_difference(case, _of(case.tensors, [value]), theirs) is not None
            return False

        node, suspect = None, output if output in graph.producers else None
        while suspect is not None:
            earlier = [value for value in self._feeding(suspect) if value is not suspect]
            node = graph.producers[[*earlier, suspect][bisect_left(earlier, True, key=is_wrong)]]
            # Bisection finds some node that is wrong after one that is right, which may be on another branch.
            suspect = next(filter(is_wrong, node.reads), None)
        if node is None:
            return "divergence", None, ""
        is_sound = self._agrees_alone(node, case.tensors, self.tolerance)
        words = _IN_CONTEXT.format(self.peer.name) if is_sound else "It differs when it runs alone too."
        words = _NOT_ALONE if is_sound is None else words
        return "divergence", node, f"The first node to diverge is {node.label}. {words}"

    def _first_overflow(self, output: Value) -> Node | None:
        def has_infinity(value: Value) -> bool:
            datum = value.constant.array if value.constant else self.case.tensors.get(value)
            return (
                isinstance(datum, np.ndarray) and datum.dtype == np.float16 and bool(np.isposinf(datum).any())
            )

        nodes = self.case.graph.ancestors([output])
        return next(
            (n for n in nodes if any(map(has_infinity, n.results)) and not any(map(has_infinity, n.reads))),
            None,
        )

    def _rounding_explains(self, output: Value, wrong: Difference) -> bool:
        """Whether our own result moves about as much when each node rounds a little differently."""
        case, rng = self.case, np.random.default_rng(self.case.seed)

        def jittered(value: Value, datum: Datum) -> Datum:
            if not isinstance(datum, np.ndarray) or datum.dtype.char not in "efd":
                return datum
            if case.inference.fact(value).has_elements:  # It may decide a shape.
                return datum
            error = rng.uniform(-_JITTER, _JITTER, datum.shape) * float(np.finfo(datum.dtype).eps)
            return np.asarray(datum * (1 + error), datum.dtype)

        moved = self.tolerance.first_difference(case, {output: case.outputs[output]}, case.traced(jittered))
        error = moved and moved[1].error
        return bool(error and wrong.error and error >= _EXPLAINED_SHARE * wrong.error)


def _of(tensors: Mapping[Value, Datum], values: Iterable[Value]) -> dict[Value, Datum]:
    return {value: tensors[value] for value in values}
