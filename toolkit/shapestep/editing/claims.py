"""The shapes that a file stores for its tensors no longer hold once the graph before them has changed."""

from collections.abc import Iterable
from dataclasses import replace

from shapestep.ir import Graph, Node


def without_stored_shapes(graph: Graph, nodes: Iterable[Node]) -> Graph:
    """The graph with the results of these nodes declared by type alone."""
    stale = (value for node in nodes for value in node.results if value.declared.shape is not None)
    return graph.substituted({v: replace(v, declared=replace(v.declared, shape=None)) for v in stale})


def descendants(graph: Graph, node: Node) -> set[Node]:
    """A node and all that depend on it."""
    found, worklist = {node}, [node]
    while worklist:
        for value in worklist.pop().results:
            readers = [reader for reader in graph.consumers.get(value, ()) if reader not in found]
            found.update(readers)
            worklist += readers
    return found
