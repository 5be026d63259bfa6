"""Cutting out the part of a model that lies between some tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from shapestep.compare.case import Case
from shapestep.compare.cutting import Cutter
from shapestep.editing.claims import descendants
from shapestep.errors import UsageError
from shapestep.infer import Inference, Inputs
from shapestep.ir import Graph, Node, Value
from shapestep.ops.layout import Measure


def extracted(
    inference: Inference, inputs: Iterable[str] | str | None, outputs: Iterable[str] | str | None
) -> Inputs:
    """The nodes that compute `outputs` from `inputs`. The model's own inputs stay where they are needed."""
    graph = inference.module.graph
    sources, results = _tensors(inference, inputs), _tensors(inference, outputs)
    if not sources and not results:
        raise UsageError("Say where to cut: name tensors as inputs (--from), as outputs (--to), or both.")
    if constant := next((value for value in sources if value.constant is not None), None):
        raise UsageError(f"{constant.name!r} is a constant, so it cannot be an input. Cut after its reader.")
    rest = _measuring_at(inference, sources)
    if not results:
        after = {
            node
            for value in sources
            for reader in graph.consumers.get(value, ())
            for node in descendants(graph, reader)
        }
        results = [value for value in graph.outputs if graph.producers.get(value) in after]
    nodes = _between(rest, sources, results)
    cutter = Cutter(Case(inference.inputs), {})
    read = cutter.frontier(nodes)
    if unread := next((value for value in sources if value not in read), None):
        raise UsageError(f"The outputs do not depend on {unread.name!r} past the other inputs. Leave it out.")
    if unmade := next((value for value in results if not any(value in node.results for node in nodes)), None):
        raise UsageError(f"No node of the part makes {unmade.name!r}. Choose a tensor after the inputs.")
    part = cutter.part(nodes, results).inputs
    order = {value.name: index for index, value in enumerate(sources)}
    ordered = sorted(part.module.graph.inputs, key=lambda value: order.get(value.name, len(order)))
    return replace(part, module=part.module.with_graph(replace(part.module.graph, inputs=tuple(ordered))))


def _tensors(inference: Inference, names: Iterable[str] | str | None) -> list[Value]:
    values, own = (
        inference.values(*([names] if isinstance(names, str) else names or ())),
        inference.module.graph.values,
    )
    if inner := next((value for value in values if own.get(value.name) is not value), None):
        raise UsageError(f"{inner.name!r} is inside a subgraph. Cut before or after the node that holds it.")
    return values


def _measuring_at(inference: Inference, sources: Sequence[Value]) -> Graph:
    """The graph with each Shape of an earlier tensor reading a source that has the same shape.

    Such a node would otherwise keep all that comes before the cut.
    """
    graph, trace = inference.module.graph, inference.symbolic.trace
    earlier = {value for node in graph.ancestors(sources) for value in node.reads}
    by_shape = {
        shape: value for value in reversed(sources) if (shape := trace.settled(value).shape) is not None
    }

    def rewired(node: Node) -> Node:
        if (
            not isinstance(trace.step_of[node].op, Measure)
            or node.inputs[0] not in earlier
            or node.inputs[0] in sources
        ):
            return node
        twin = by_shape.get(trace.settled(node.input(0)).shape or ())
        return node if twin is None else replace(node, inputs=(twin,))

    return replace(graph, nodes=tuple(map(rewired, graph.nodes)))


def _between(graph: Graph, sources: Sequence[Value], results: Sequence[Value]) -> tuple[Node, ...]:
    needed: set[Node] = set()
    given, worklist = set(sources), list(results)
    while worklist:
        value = worklist.pop()
        node = None if value in given else graph.producers.get(value)
        if node is not None and node not in needed:
            if shared := given.intersection(node.results):
                raise UsageError(
                    f"{node.label} makes both {shared.pop().name!r} and {value.name!r}. Cut at both."
                )
            needed.add(node)
            worklist += node.reads
    return tuple(node for node in graph.nodes if node in needed)
