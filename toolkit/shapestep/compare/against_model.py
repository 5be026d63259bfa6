"""One model against another, both on our kernels, and the change that makes them differ."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing, finding_at
from shapestep.compare.cutting import counterpart
from shapestep.compare.difference import Difference, difference
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.compare.own_failures import own_failure
from shapestep.compare.pairing import Alignment, Pair, shared_conditions
from shapestep.compare.tolerance import ROUNDING, Tolerance
from shapestep.dims import Shape
from shapestep.errors import RunError, ShapeError
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.ir import Graph, Node, Value
from shapestep.ops import operand_name
from shapestep.progress import Progress

_MOST_NAMED = 3


class AgainstModel(Criterion):
    kind = "model"
    clean_bill = "The two models compute the same"

    def __init__(self, name: str, tolerance: Tolerance) -> None:
        self.name = name
        self._tolerance = tolerance

    def settings(self) -> dict[str, Any]:
        return {"tolerance": self._tolerance.share}

    def trials(self, case: Case) -> list[Case]:
        if conditions := shared_conditions(case.inputs, _other(case)):
            case = replace(case, inputs=case.inputs.override(assume=conditions))
        return super().trials(case)

    def notes(self, case: Case, found: Failing | None, progress: Progress) -> list[str]:
        conditions = shared_conditions(case.inputs, _other(case))
        return (
            [f"Only sizes that {self.name!r} accepts were tried: {listing(conditions)}."]
            if conditions
            else []
        )

    def completer(self, whole: Case) -> Callable[[Case], Case | None]:
        pair = Pair.of(whole, _other(whole))
        equals = pair.aligned(self._tolerance).equals
        links = {ours.name: theirs.name for theirs, ours in (*pair.links.items(), *equals.items())}
        links |= {ours.name: theirs.name for theirs, ours in pair.links.items() if equals.get(theirs) is ours}

        def complete(part: Case) -> Case | None:
            piece = counterpart(pair.theirs.module, part.graph, links)
            return replace(part, other=Inputs.of(piece)) if piece else None

        return complete

    def observe(self, case: Case) -> Finding | None:
        case.inference.raise_if_invalid()
        if case.error:
            raise case.error
        pair = Pair.of(case, _other(case))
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
            lines += _changes(pair, anchor, failure.anchor, equals)[1]
        cause = f"error: {generalized(failure.cause)}"
        finding = finding_at(
            case, anchor, "divergence", cause, "\n".join(lines), expected="Both models run.", seen=seen
        )
        return replace(finding, node=failure.node, op=failure.op)

    def _divergence(self, pair: Pair, output: Value, wrong: Difference) -> Finding:
        case, name = pair.ours, pair.theirs.module.name
        headline = f"In {name!r} {at_sizes(case.sizes)}, the output {wrong}."
        words = {"expected": "Both models compute the same.", "seen": f"The output {wrong}."}
        if output not in pair.outputs:
            return finding_at(case, None, "divergence", wrong.kind, headline, **words)
        fault = pair.beyond_rounding(self._tolerance)
        if fault is None:
            return finding_at(case, None, "rounding", wrong.kind, f"{headline}\n{ROUNDING}", **words)
        anchor, culprit, first, lines = _locate(pair, *fault)
        message = "\n".join([headline, *lines])
        finding = finding_at(case, anchor, "divergence", (first or wrong).kind, message, **words)
        return replace(finding, node=culprit.name, op=culprit.op) if culprit else finding


def _other(case: Case) -> Inputs:
    assert case.other is not None
    return case.other


class _Origin(NamedTuple):
    anchor: Node | None
    """Our node at which the results start to differ."""
    culprit: Node | None
    difference: Difference | None
    lines: list[str]


def _locate(pair: Pair, output: Value, alignment: Alignment) -> _Origin:
    """Where the wrong output has its origin."""
    tolerance, equals, tensors = alignment
    case, graph, end = pair.ours, pair.theirs.graph, pair.outputs[output]
    # A difference that heals, as between a Conv and a Conv with its BatchNorm folded in, is left out.
    unmatched = _upstream(graph, graph.producers.get(end), equals)
    for node in unmatched:
        for value in (value for value in node.results if value not in equals and value in tensors):
            ours = pair.links.get(value)
            if ours is None or ours not in case.tensors or (value is end and not pair.diff.nodes):
                continue
            if found := tolerance.difference(case, ours, case.tensors[ours], tensors[value]):
                anchor = case.graph.producers.get(ours)
                culprit, changes = _changes(pair, anchor, node, equals)
                first = f"The first result to differ is that of {node.label}"
                lines = [*changes, f"{first}." if value is end else f"{first}, which {found.detail}."]
                return _Origin(anchor, culprit or node, found, lines)
    return _after_last_agreement(pair, output, unmatched, equals)


def _after_last_agreement(
    pair: Pair, output: Value, unmatched: list[Node], equals: Mapping[Value, Value]
) -> _Origin:
    """With no node in common, as between formats, only the numbers tell how far the two agree.

    Masks and tables that each model builds in its own way have no equals either, but they branch off early.
    """
    graph, fact = pair.ours.graph, pair.theirs.inference.fact
    order = {value: place for place, value in enumerate((*graph.inputs, *graph.producers))}
    entries: dict[Node, Value] = {}
    for node in unmatched:
        operands = [value for value in node.reads if fact(value).data is None]
        if operands and all(value in equals for value in operands):
            entries[node] = max((equals[value] for value in operands), key=lambda value: order.get(value, 0))
    if not entries:
        return _Origin(graph.producers.get(output), None, None, [])

    matched = set(equals.values())

    def suspicion(node: Node) -> tuple[bool, int]:
        shapes = {fact(value).shape for value in node.results}
        has_counterpart = not shapes.isdisjoint(_unmatched_next(pair.ours, entries[node], matched))
        return has_counterpart, order.get(entries[node], 0)

    first = max(entries, key=suspicion)
    words = (
        f"The two agree on {entries[first].name!r}, and what {first.label} makes of it has no equal. "
        "With no node in common, that is the likeliest place, not a certain one."
    )
    return _Origin(graph.producers.get(output), first, None, [words])


def _unmatched_next(case: Case, source: Value, matched: Container[Value]) -> Iterator[Shape | None]:
    """The shapes of what is made from a tensor, or from a copy of it, and has no equal in the other model."""
    pending = [source]
    while pending:
        for value in (v for node in case.graph.consumers.get(pending.pop(), ()) for v in node.results):
            if not difference("", case.tensors[source], case.tensors.get(value), tolerance=0):
                pending.append(value)
            elif value not in matched:
                yield case.inference.shape(value)


def _changes(
    pair: Pair, ours: Node | None, theirs: Node, equals: Mapping[Value, Value]
) -> tuple[Node | None, list[str]]:
    """What differs in the two graphs between a pair of nodes and the last tensors that correspond."""
    diff, name = pair.diff, pair.theirs.module.name
    settled = {value: equal for value, equal in equals.items() if pair.links.get(value) is equal}
    their_side = _upstream(pair.theirs.graph, theirs, settled)
    added = set(diff.added)
    extra = [node for node in their_side if node in added]
    changed = [node for node in their_side if node in diff.changed]
    missing = [
        node for node in _upstream(pair.ours.graph, ours, {*settled.values()}) if node not in diff.nodes
    ]
    lines = [
        f"{n.label} is changed ({'; '.join(diff.describe(n, operand_name))})." for n in changed[-_MOST_NAMED:]
    ]
    if extra and missing:
        lines.append(f"{name!r} has {_named(extra)} in place of {_named(missing)}.")
    elif extra or missing:
        lines.append(
            f"{name!r} has an extra {_named(extra)}." if extra else f"{name!r} lacks {_named(missing)}."
        )
    elif not changed and theirs in diff.rewired:
        lines.append(f"{theirs.label} reads another tensor in {name!r}.")
    return next(reversed(extra or changed or missing), None), lines


def _upstream(graph: Graph, last: Node | None, known: Container[Value]) -> list[Node]:
    """A node and those that lie between it and the known tensors, in running order."""
    pending = [last] if last else []
    found = set(pending)
    while pending:
        for value in pending.pop().reads:
            source = graph.producers.get(value)
            if source is not None and source not in found and value not in known:
                found.add(source)
                pending.append(source)
    return [node for node in graph.nodes if node in found]


def _named(nodes: list[Node]) -> str:
    rest = len(nodes) - _MOST_NAMED
    return listing([*(node.label for node in nodes[-_MOST_NAMED:]), *([f"{rest} more"] if rest > 0 else [])])
