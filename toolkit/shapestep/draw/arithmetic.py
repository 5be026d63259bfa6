"""Finding the nodes that only compute sizes, and gathering them in front of the node that needs them."""

from collections.abc import Container, Sequence

from shapestep.ir import Node, Value
from shapestep.ops import kind_of
from shapestep.ops.core.fact import SMALL


def gather_shape_arithmetic(
    nodes: Sequence[Node], literals: Container[Value]
) -> tuple[list[Node], list[range]]:
    """The nodes in another running order, and the ranges of it that are shape arithmetic."""
    waiting = _size_makers(nodes, literals)
    position = {node: index for index, node in enumerate(nodes)}
    arithmetic = set(waiting.values())
    ordered: list[Node] = []
    chains: list[range] = []

    def place(chain: set[Node]) -> None:
        if len(chain) > 1:
            chains.append(range(len(ordered), len(ordered) + len(chain)))
        ordered.extend(sorted(chain, key=position.__getitem__))

    for node in nodes:
        if node not in arithmetic:
            place(_take_ancestors(node, waiting))
            ordered.append(node)
    place(set(waiting.values()))
    return ordered, chains


def _size_makers(nodes: Sequence[Node], literals: Container[Value]) -> dict[Value, Node]:
    """The values that come from shapes and small constants alone, with their producers."""
    sizes: dict[Value, Node] = {}
    for node in nodes:
        variables = [
            v for v in node.reads if v not in literals and not (v.constant and v.constant.size <= SMALL)
        ]
        from_sizes = bool(variables) and all(value in sizes for value in variables)
        kind = kind_of(node)
        if kind.category == "measure" or (from_sizes and not kind.grows_from_sizes):
            sizes.update(dict.fromkeys(node.results, node))
    return sizes


def _take_ancestors(node: Node, waiting: dict[Value, Node]) -> set[Node]:
    taken: set[Node] = set()
    pending = node.reads
    while pending:
        if source := waiting.get(pending.pop()):
            taken.add(source)
            pending.extend(source.reads)
            for value in source.results:
                del waiting[value]
    return taken
