"""What differs between two graphs, given which of their nodes and values correspond."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from shapestep.errors import FileChangedError, LoadError
from shapestep.ir.editor import Change
from shapestep.ir.graph import Graph, Node
from shapestep.ir.literals import literal_text
from shapestep.ir.order import in_dependency_order
from shapestep.ir.value import Value, Weights
from shapestep.text import terminal_safe


class NodeEdit(NamedTuple):
    """One way in which a node differs from its counterpart."""

    words: str
    operand: int | None = None
    """The operand that the words are about. Its name depends on the op, which the IR does not know."""


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    before: Graph
    after: Graph
    nodes: Mapping[Node, Node]
    """Each node of `before` that has a counterpart in `after`."""

    @cached_property
    def values(self) -> Mapping[Value, Value]:
        """The counterparts of `before`'s inputs, and of the results of its matched nodes."""
        return self._paired_values(self.nodes.items())

    @cached_property
    def _replaced_values(self) -> Mapping[Value, Value]:
        """As `values`, without the nodes that both graphs share. After one rewrite, that is nearly all."""
        return self._paired_values((old, new) for old, new in self.nodes.items() if old is not new)

    def _paired_values(self, nodes: Iterable[tuple[Node, Node]]) -> dict[Value, Value]:
        pairs = paired_ports(self.before.inputs, self.after.inputs)
        for old, new in nodes:
            pairs.update((a, b) for a, b in zip(old.outputs, new.outputs) if a and b)
        return pairs

    @cached_property
    def removed(self) -> list[Node]:
        return [node for node in self.before.nodes if node not in self.nodes]

    @cached_property
    def added(self) -> list[Node]:
        matched = set(self.nodes.values())
        return [node for node in self.after.nodes if node not in matched]

    @cached_property
    def changed(self) -> Mapping[Node, list[NodeEdit]]:
        """The nodes of `after` that differ in themselves, not only in where they read from, and how."""
        edited = ((new, self._differences(old, new)) for old, new in self.nodes.items() if old is not new)
        return {node: differences for node, differences in edited if differences}

    def describe(self, node: Node, operand_name: Callable[[Node, int], str]) -> list[str]:
        """How a node of `after` was changed, as in "weight: other contents"."""
        edits = self.changed.get(node, [])
        return [words if index is None else operand_name(node, index) + words for words, index in edits]

    def _differences(self, old: Node, new: Node) -> list[NodeEdit]:
        was = [value and self._replaced_values.get(value, value) for value in old.inputs]
        is_reordered = was != [*new.inputs] and Counter(was) == Counter(new.inputs)
        return [*_own_differences(old, new), *([NodeEdit("operands reordered")] if is_reordered else [])]

    @cached_property
    def rewired(self) -> list[Node]:
        """The matched nodes of `after` that read a computed value from somewhere else than they did."""
        return [
            new for old, new in self.nodes.items() if old is not new and self._moved(old.reads, new.reads)
        ]

    @cached_property
    def outputs_differ(self) -> bool:
        pairs = paired_ports(self.before.outputs, self.after.outputs)
        return len(self.before.outputs) != len(self.after.outputs) or self._moved([*pairs], [*pairs.values()])

    def _moved(self, old: list[Value], new: list[Value]) -> bool:
        was = [self._replaced_values.get(value, value) for value in old if is_computed(value)]
        return was != [value for value in new if is_computed(value)]

    @property
    def summary(self) -> str:
        counts = {"− {:,} removed": self.removed, "+ {:,} added": self.added, "~ {:,} changed": self.changed}
        if said := [words.format(len(nodes)) for words, nodes in counts.items() if nodes]:
            return "   ".join(said)
        return "Only the connections differ" if self else "No differences"

    def __bool__(self) -> bool:
        inputs_differ = len(self.before.inputs) != len(self.after.inputs)
        return bool(
            self.removed or self.added or self.changed or self.rewired or self.outputs_differ or inputs_differ
        )

    @terminal_safe
    def __repr__(self) -> str:
        return f"Diff({self.summary})"


def diff_graphs(before: Graph, after: Graph) -> Diff:
    """The diff of two versions of one graph, in which an edited node keeps its id."""
    by_id = {node.id: node for node in after.nodes}
    return Diff(before, after, {node: by_id[node.id] for node in before.nodes if node.id in by_id})


def diff_change(change: Change, before: Graph) -> Diff:
    """The diff that a change makes to the graph that it was applied to."""
    edited = {node.id: node for node in change.added}
    removed = set(change.removed)
    last = max((index for index, node in enumerate(before.nodes) if node in removed), default=0)
    kept = [edited.pop(node.id, None) if node in removed else node for node in before.nodes]
    nodes = [node for node in (*kept[:last], *edited.values(), *kept[last:]) if node]
    ordered = in_dependency_order(nodes) if edited else tuple(nodes)
    return diff_graphs(before, replace(before, nodes=ordered, outputs=change.outputs))


def is_computed(value: Value) -> bool:
    return value.constant is None and not value.is_state


def paired_ports(before: tuple[Value, ...], after: tuple[Value, ...]) -> dict[Value, Value]:
    """Inputs or outputs paired by name, and the rest in order."""
    named = {value.name: value for value in after}
    pairs = {value: named.pop(value.name) for value in before if value.name in named}
    taken = set(pairs.values())
    pairs.update(zip([v for v in before if v not in pairs], [v for v in after if v not in taken]))
    return pairs


def same_literal(a: object, b: object) -> bool:
    """Whether two attributes or constants are equal. Weights that cannot be read count by type and shape."""
    if a is b:
        return True
    if isinstance(a, Weights) and isinstance(b, Weights):
        try:
            return (a.dtype, a.shape) == (b.dtype, b.shape) and _same_contents(a, b)
        except FileChangedError:
            raise
        except LoadError:
            return True
    if isinstance(a, Graph) and isinstance(b, Graph):
        return _same_subgraph(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same_literal, a, b))
    return type(a) is type(b) and (bool(np.all(a == b)) or repr(a) == repr(b) == "nan")


def _same_contents(a: Weights, b: Weights) -> bool:
    ours, theirs = a.transient(), b.transient()
    if a.dtype.kind in "OUST":
        return bool(np.array_equal(ours, theirs))
    return bool(np.array_equal(np.ravel(ours).view(np.uint8), np.ravel(theirs).view(np.uint8)))


def _same_subgraph(a: Graph, b: Graph) -> bool:
    if len(a.nodes) != len(b.nodes):
        return False
    # What the subgraphs capture is compared by the nodes that hold them.
    old, new = (replace(graph, inputs=(*graph.inputs, *graph.captures)) for graph in (a, b))
    return not Diff(old, new, dict(zip(a.nodes, b.nodes)))


def _own_differences(old: Node, new: Node) -> Iterator[NodeEdit]:
    if old.op != new.op:
        yield NodeEdit(f"was {old.op}")
    for key in {**old.attrs, **new.attrs}:
        if not same_literal(old.attrs.get(key), new.attrs.get(key)):
            yield NodeEdit(key + _transition(old.attrs.get(key), new.attrs.get(key)))
    for index, (was, now) in enumerate(zip_longest(old.inputs, new.inputs)):
        if was is not now and (words := _operand_difference(was, now)):
            yield NodeEdit(words, index)
    if len(old.results) != len(new.results):
        yield NodeEdit(f"outputs: {len(old.results)} → {len(new.results)}")
    elif not all(a.quantized_like(b) for a, b in zip(old.results, new.results)):
        yield NodeEdit("quantized differently")


def _operand_difference(was: Value | None, now: Value | None) -> str | None:
    if was is None or now is None:
        return " dropped" if was else " added"
    if was.constant and now.constant:
        if not same_literal(was.constant, now.constant):
            return _transition(was.constant, now.constant)
        return None if was.quantized_like(now) else " quantized differently"
    if was.constant or now.constant:
        return f" now {'constant' if now.constant else 'computed'}"
    return None


def _transition(old: object, new: object) -> str:
    was, now = ("unset" if item is None else literal_text(item) for item in (old, new))
    return ": other contents" if was == now else f": {was} → {now}"
