"""Matching the nodes of two graphs that share no ids, such as a model before and after another tool."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeAlias

from shapestep.errors import LoadError
from shapestep.ir.diff import Diff, is_computed, paired_ports
from shapestep.ir.graph import Graph, Node
from shapestep.ir.value import Value, Weights

ROUNDS = 6
"""Each round is linear, and most models need two."""
SAMPLED = 64
"""How many elements of a constant go into its fingerprint. The diff compares all of them."""

Key: TypeAlias = Callable[[Node], Hashable]


def match_graphs(before: Graph, after: Graph) -> Diff:
    """The diff of two unrelated graphs, matched by name and then by structure.

    Tools renumber names such as `Add_7`, so names are ignored if that gives a smaller diff.
    """
    signature = functools.cache(_signature)
    named = _matched(before, after, signature, by_name=True)
    return min(named, _matched(before, after, signature, by_name=False), key=_size) if named else named


def _size(diff: Diff) -> int:
    return len(diff.removed) + len(diff.added) + len(diff.changed) + len(diff.rewired)


def _matched(before: Graph, after: Graph, signature: Key, *, by_name: bool) -> Diff:
    ahead = _Matching(before, after, {}, {})
    behind = _Matching(after, before, ahead.taken, ahead.pairs)
    if by_name:
        ahead.unique(_name)
    for _ in range(ROUNDS):
        count = len(ahead.pairs)
        # From the strongest evidence to the weakest.
        ahead.forward(signature)
        ahead.backward(signature)
        ahead.unique(signature)
        ahead.forward(signature, bridging=True)
        behind.forward(signature, bridging=True)
        ahead.backward(signature)
        ahead.forward(signature, _op)
        ahead.backward(_op)
        if len(ahead.pairs) in (count, len(before.nodes), len(after.nodes)):
            break
    return Diff(before, after, {node: ahead.pairs[node] for node in before.nodes if node in ahead.pairs})


class _Matching:
    """Ways to find counterparts in `other` for the nodes of `graph`. `taken` is `pairs` inverted."""

    def __init__(self, graph: Graph, other: Graph, pairs: dict[Node, Node], taken: dict[Node, Node]) -> None:
        self.graph, self.other, self.pairs, self.taken = graph, other, pairs, taken

    def pair(self, node: Node, counterpart: Node) -> None:
        self.pairs[node], self.taken[counterpart] = counterpart, node

    def unique(self, key: Key) -> None:
        """Pair the nodes whose key occurs once on each side."""
        theirs = _grouped(self.other.nodes, self.taken, key)
        for shared, ours in _grouped(self.graph.nodes, self.pairs, key).items():
            if len(ours) == len(theirs.get(shared, ())) == 1:
                self.pair(ours[0], theirs[shared][0])

    def forward(self, *keys: Key, bridging: bool = False) -> None:
        """Pair nodes that read matching values, by the first key that fits.

        When bridging, a node with no counterpart is taken to pass its first input on, as if it were bypassed.
        """
        indexes = [
            (key, _grouped(self.other.nodes, self.taken, functools.partial(_site, key))) for key in keys
        ]
        values = paired_ports(self.graph.inputs, self.other.inputs)
        for node in self.graph.nodes:
            sources = tuple(values.get(value) for value in node.reads if is_computed(value))
            for key, index in indexes:
                candidates = index.get((key(node), sources))
                while candidates and node not in self.pairs:
                    if (candidate := candidates.popleft()) not in self.taken:
                        self.pair(node, candidate)
            if node in self.pairs:
                values.update((a, b) for a, b in zip(node.outputs, self.pairs[node].outputs) if a and b)
            elif bridging and sources and sources[0]:
                values.update(dict.fromkeys(node.results, sources[0]))

    def backward(self, key: Key) -> None:
        """Pair the producers of matching outputs, and of the operands of matched nodes."""

        def pair_producers(values: Iterable[tuple[Value | None, Value | None]]) -> None:
            for a, b in values:
                ours, theirs = a and self.graph.producers.get(a), b and self.other.producers.get(b)
                free = ours not in self.pairs and theirs not in self.taken
                if ours and theirs and free and key(ours) == key(theirs):
                    self.pair(ours, theirs)

        pair_producers(paired_ports(self.graph.outputs, self.other.outputs).items())
        for node in reversed(self.graph.nodes):
            if node in self.pairs:
                pair_producers(zip(node.inputs, self.pairs[node].inputs))


def _grouped(nodes: Iterable[Node], matched: Mapping[Node, Node], key: Key) -> dict[Hashable, deque[Node]]:
    groups: dict[Hashable, deque[Node]] = defaultdict(deque)
    for node in nodes:
        if node not in matched:
            groups[key(node)].append(node)
    return groups


def _op(node: Node) -> Hashable:
    return node.op


def _name(node: Node) -> Hashable:
    return node.op, node.name or tuple(value.name for value in node.results) or node


def _site(key: Key, node: Node) -> Hashable:
    return key(node), tuple(value for value in node.reads if is_computed(value))


def _signature(node: Node) -> Hashable:
    """All that a node is apart from its name and its place."""
    attrs = tuple((name, _fingerprint(node.attrs[name])) for name in sorted(node.attrs))
    return node.op, attrs, tuple(value and _fingerprint(value.constant) for value in node.inputs)


def _fingerprint(item: object) -> Hashable:
    if isinstance(item, Weights):
        try:
            sample = item.transient().flat[:: max(1, item.size // SAMPLED)]
        except LoadError:
            return item.dtype, item.shape
        return item.dtype, item.shape, repr(sample.tolist()) if item.dtype.kind in "OT" else sample.tobytes()
    if isinstance(item, Graph):
        return tuple(node.op for node in item.nodes)
    return tuple(map(_fingerprint, item)) if isinstance(item, tuple) else repr(item)
