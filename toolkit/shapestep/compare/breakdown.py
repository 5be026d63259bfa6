"""A peer that computes nothing: its stage, its message, and the node that it fails on."""

from bisect import bisect_left
from dataclasses import replace

from shapestep.compare.case import Case
from shapestep.compare.criterion import finding_at
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.compare.peer import NoResult, Peer, exposable
from shapestep.ir import Graph, Node, Value


def breakdown(peer: Peer, case: Case, lost: NoResult) -> Finding:
    # Each probe of a hang would take the whole timeout.
    can_locate = case.graph.nodes and lost.kind != "timeout"
    node, words = _first_to_break(peer, case, lost) if can_locate else (None, "")
    seen = f"in the {lost.stage} stage, {peer.name} {str(lost).rstrip('. ')}."
    message = f"Our kernels run the model {at_sizes(case.sizes)}, but {seen}\n{words}".strip()
    expected = f"{peer.name} runs it."
    finding = finding_at(
        case, node, "divergence", _cause(lost), message, expected=expected, seen=f"I{seen[1:]}"
    )
    return replace(finding, stage=lost.stage)


def _cause(lost: NoResult) -> str:
    return f"{lost.kind}: {generalized(str(lost))}"


def _first_to_break(peer: Peer, case: Case, lost: NoResult) -> tuple[Node, str]:
    """Bisect for the shortest prefix of the graph that fails in the same way."""
    graph = case.graph
    running = {0}

    def breaks(index: int) -> bool:
        try:
            if ends := exposable(case, _live_after(graph, index + 1)):
                peer.run(case, ends, index + 1)
                running.add(index + 1)
        except NoResult as again:
            return (again.stage, _cause(again)) == (lost.stage, _cause(lost))
        return False

    index = bisect_left(range(len(graph.nodes) - 1), True, key=breaks)
    node = graph.nodes[index]
    if index == 0:
        return node, f"It fails on the first node, {node.label}."
    if index in running:
        return node, f"It runs the nodes before {node.label}, and not that one."
    return node, f"The nodes before {node.label} do not fail in this way, and with that one they do."


def _live_after(graph: Graph, count: int) -> list[Value]:
    """The results of the first `count` nodes that are live after them, or that nothing reads."""
    needed = {*graph.outputs, *(value for node in graph.nodes[count:] for value in node.reads)}
    made = (value for node in graph.nodes[:count] for value in node.results)
    return [value for value in made if value in needed or value not in graph.consumers]
