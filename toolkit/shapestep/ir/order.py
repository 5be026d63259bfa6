"""Sorting nodes so that each comes after those it depends on."""

from collections.abc import Sequence

from shapestep.ir.graph import Node


class CycleError(Exception):
    """A node depends on its own result."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"{node.label} depends on its own result")


def in_dependency_order(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Sort topologically. Nodes that are already in order stay as they are."""
    producers = {value: node for node in nodes for value in node.outputs if value is not None}
    placed: dict[Node, None] = {}
    for root in nodes:
        path, open_nodes = [(root, iter(root.reads))], {root}
        while path:
            node, unread = path[-1]
            for value in unread:
                source = producers.get(value)
                if source in open_nodes:
                    raise CycleError(node)
                if source is not None and source not in placed:
                    path.append((source, iter(source.reads)))
                    open_nodes.add(source)
                    break
            else:
                path.pop()
                open_nodes.remove(node)
                placed[node] = None
    return tuple(placed)
