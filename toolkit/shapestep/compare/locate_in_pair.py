"""Finding the node at which two models start to differ, and the change that is behind it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from shapestep.compare.case import Case
from shapestep.compare.difference import Difference, difference
from shapestep.compare.pairing import Alignment, Pair
from shapestep.compare.subgraphs import body_cases
from shapestep.dims import Shape
from shapestep.infer.failures import listing
from shapestep.ir import Graph, Node, Value
from shapestep.ir.diff import paired_ports
from shapestep.ops import operand_name

_MOST_NAMED = 3


class Divergence(NamedTuple):
    anchor: Node | None
    """Our node at which the results start to differ."""
    culprit: Node | None
    difference: Difference | None
    lines: list[str]


def locate(pair: Pair, output: Value, alignment: Alignment) -> Divergence:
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
            if found := pair.difference(ours, value, tensors[value], tolerance):
                anchor = case.graph.producers.get(ours)
                if inner := anchor and _inside_body(pair, anchor, node, alignment):
                    return inner
                culprit, changes = changes_between(pair, anchor, node, equals)
                first = f"The first result to differ is that of {node.label}"
                lines = [*changes, f"{first}." if value is end else f"{first}, which {found.detail}."]
                return Divergence(anchor, culprit or node, found, lines)
    return _after_last_agreement(pair, output, unmatched, equals)


def _inside_body(pair: Pair, ours: Node, theirs: Node, alignment: Alignment) -> Divergence | None:
    """The origin, in the first run of a body that turns equal inputs into a fault."""
    if not (ours.subgraphs and theirs.subgraphs):
        return None
    tolerance = alignment.tolerance
    bodies = zip(
        body_cases(pair.ours, ours, pair.ours.tensors), body_cases(pair.theirs, theirs, alignment.tensors)
    )
    for (label, body), (their_label, their_body) in bodies:
        inputs = paired_ports(body.graph.inputs, their_body.graph.inputs)
        if label != their_label or not (body.runs and their_body.runs):
            return None
        if any(tolerance.difference(body, a, body.data[a], their_body.data[b]) for a, b in inputs.items()):
            return None
        inner = Pair(
            body, their_body, inputs, dict(zip(body.graph.outputs, their_body.graph.outputs))
        ).inlined
        if (fault := inner.beyond_rounding(tolerance)) and fault[0] in inner.outputs:
            origin = locate(inner, *fault)
            lines = [f"The cause is inside {theirs.label}, in {label}.", *origin.lines]
            return origin._replace(anchor=ours, culprit=origin.culprit or theirs, lines=lines)
    return None


def _after_last_agreement(
    pair: Pair, output: Value, unmatched: list[Node], equals: Mapping[Value, Value]
) -> Divergence:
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
        return Divergence(graph.producers.get(output), None, None, [])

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
    return Divergence(graph.producers.get(output), first, None, [words])


def _unmatched_next(case: Case, source: Value, matched: Container[Value]) -> Iterator[Shape | None]:
    """The shapes of what is made from a tensor, or from a copy of it, and has no equal in the other model."""
    pending = [source]
    while pending:
        for value in (v for node in case.graph.consumers.get(pending.pop(), ()) for v in node.results):
            if not difference("", case.tensors[source], case.tensors.get(value), tolerance=0):
                pending.append(value)
            elif value not in matched:
                yield case.inference.shape(value)


def changes_between(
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
