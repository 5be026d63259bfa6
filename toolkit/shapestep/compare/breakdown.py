"""A peer that fails, crashes or hangs on a model which our kernels run, and the node at which it does."""

from bisect import bisect_left

from shapestep.compare.case import Case
from shapestep.compare.criterion import finding_at
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.compare.peer import NoResult, Peer, exposable
from shapestep.ir import Graph, Node, Value


def breakdown(peer: Peer, case: Case, lost: NoResult) -> Finding:
    cause = f"{lost.kind}: {generalized(str(lost))}"
    # Each probe of a hang would take the whole timeout.
    node = None if lost.kind == "timeout" or not case.graph.nodes else _first_to_break(peer, case, lost)
    seen = f"{peer.name} {str(lost).rstrip('. ')}."
    lines = [f"Our kernels run the model {at_sizes(case.sizes)}, but {seen}"]
    lines += [f"It runs the nodes before {node.label}, and not that one."] if node else []
    return finding_at(
        case, node, "divergence", cause, "\n".join(lines), expected=f"{peer.name} runs it.", seen=seen
    )


def _first_to_break(peer: Peer, case: Case, lost: NoResult) -> Node:
    graph = case.graph

    def breaks(index: int) -> bool:
        try:
            if ends := exposable(case, _alive_after(graph, index + 1)):
                peer.run(case, ends, index + 1)
        except NoResult as again:
            return again.kind == lost.kind
        return False

    return graph.nodes[bisect_left(range(len(graph.nodes) - 1), True, key=breaks)]


def _alive_after(graph: Graph, count: int) -> list[Value]:
    """What the first `count` nodes make and do not use up themselves."""
    needed = {*graph.outputs, *(value for node in graph.nodes[count:] for value in node.reads)}
    made = (value for node in graph.nodes[:count] for value in node.results)
    return [value for value in made if value in needed or value not in graph.consumers]
