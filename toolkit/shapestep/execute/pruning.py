"""Cutting out the part of a graph that a run needs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from shapestep.ir import Graph, Node, Value


def part_for(graph: Graph, wanted: Sequence[Value], supplied: Collection[Value]) -> Graph:
    """The graph that computes `wanted`, with the `supplied` values as further inputs."""
    stand_ins = {value: replace(value, constant=None) for value in supplied}

    def detached(node: Node) -> Node:
        """The node, reading the supplied values. If it defines one of them, that result is unused."""
        if not any(value in stand_ins for value in (*node.reads, *node.results)):
            return node
        return replace(node.substituted(stand_ins), outputs=node.outputs)

    outputs = tuple(stand_ins.get(value, value) for value in wanted)
    whole = replace(graph, nodes=tuple(map(detached, graph.nodes)))
    return replace(
        whole, nodes=whole.ancestors(outputs), inputs=(*graph.inputs, *stand_ins.values()), outputs=outputs
    )
