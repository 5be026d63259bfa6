"""Comparing two versions of a model on a peer, when our kernels can run only the first."""

from shapestep.compare.case import Case
from shapestep.compare.difference import Difference
from shapestep.compare.peer import NoResult, Peer
from shapestep.compare.ports import paired
from shapestep.compare.tolerance import Tolerance
from shapestep.errors import RunError

_MOST_AMPLIFIED = 10
"""A difference is taken for rounding up to this many times the one between our kernels and the peer's."""


def difference_on_peer(
    peer: Peer, before: Case, after: Case, tolerance: Tolerance
) -> tuple[Difference, bool] | None:
    """The first output that differs, and whether amplified rounding explains that. Raises RunError."""
    try:
        expected, results = peer.run(before), peer.run(after)
    except NoResult as lost:
        raise RunError(f"{peer.name} {lost}") from None
    graph = before.graph
    random = {graph.producers[value] for value in before.unspecified}
    expected = {value: x for value, x in expected.items() if random.isdisjoint(graph.ancestors([value]))}
    outputs = paired(before.module, graph.outputs, after.module, after.graph.outputs)
    actual = {ours: results[theirs] for ours, theirs in outputs.items()}
    if (found := tolerance.first_difference(before, expected, actual)) is None:
        return None
    output, difference = found
    noise = tolerance.difference(before, output, before.outputs[output], expected[output])
    most = _MOST_AMPLIFIED * noise.error if noise and noise.error else 0
    return difference, difference.error is not None and difference.error <= most
