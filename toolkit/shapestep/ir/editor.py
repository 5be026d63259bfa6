"""Applying patches in time proportional to the patch, and the log from which any version is rebuilt."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from shapestep.errors import PassError
from shapestep.ir.graph import Graph, Node
from shapestep.ir.order import CycleError, in_dependency_order
from shapestep.ir.patch import Patch
from shapestep.ir.value import Value

Position: TypeAlias = tuple[int, ...]
"""A sort key. The nodes that replace (5,) go at (5, 0), (5, 1) and so on, so nothing else moves."""

_WIDE = 64


@dataclass(frozen=True, eq=False)
class Change:
    """What a patch did to a graph. A node that was only edited is in both lists, under one id."""

    removed: tuple[Node, ...]
    added: tuple[Node, ...]
    positions: Mapping[Node, Position]
    outputs: tuple[Value, ...]
    """The graph's outputs afterwards."""

    def then(self, later: Change) -> Change:
        """This change and the next as one."""
        passing = set(self.added) & set(later.removed)
        gone = set(later.removed)
        return Change(
            self.removed + tuple(node for node in later.removed if node not in passing),
            tuple(node for node in self.added if node not in passing) + later.added,
            {node: at for node, at in self.positions.items() if node not in gone} | dict(later.positions),
            later.outputs,
        )


@dataclass(frozen=True, eq=False)
class History:
    """A graph and the changes that were made to it."""

    base: Graph
    changes: Sequence[Change] = ()

    def graph_after(self, count: int) -> Graph:
        """The graph once the first `count` changes are applied."""
        if count == 0:
            return self.base
        positions = _numbered(self.base.nodes)
        for change in self.changes[:count]:
            for node in change.removed:
                del positions[node]
            positions.update(change.positions)
        return replace(self.base, nodes=_sorted(positions), outputs=self.changes[count - 1].outputs)


class Editor:
    """A working copy of a graph, with def-use chains. A patch that would break it is refused whole."""

    def __init__(self, graph: Graph) -> None:
        self.base = graph
        self.outputs = graph.outputs
        self._output_set = set(graph.outputs)
        self._additions = itertools.count()
        self._given = {*graph.inputs, *graph.captures}
        self._positions: dict[Node, Position] = {}
        self._by_id: dict[int, Node] = {}
        self._producers: dict[Value, Node] = {}
        self._consumers: dict[Value, dict[Node, None]] = {}
        self._sorted: tuple[Node, ...] | None = None
        self._link(_numbered(graph.nodes))

    def __contains__(self, node: Node) -> bool:
        return node in self._positions

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def nodes(self) -> tuple[Node, ...]:
        if self._sorted is None:
            self._sorted = _sorted(self._positions)
        return self._sorted

    def graph(self) -> Graph:
        return replace(self.base, nodes=self.nodes, outputs=self.outputs)

    def position(self, node: Node) -> Position:
        return self._positions[node]

    def producer(self, value: Value) -> Node | None:
        return self._producers.get(value)

    def readers(self, value: Value) -> Collection[Node]:
        return self._consumers.get(value, {}).keys()

    def current(self, node: Node) -> Node | None:
        """The node, or the edited copy that has taken its place; None if it is gone."""
        return node if node in self._positions else self._by_id.get(node.id)

    def is_output(self, value: Value) -> bool:
        return value in self._output_set

    def is_used(self, value: Value) -> bool:
        return bool(self._consumers.get(value)) or value in self._output_set

    def is_read_only_by(self, value: Value, nodes: Collection[Node]) -> bool:
        readers = self._consumers.get(value, ())
        return len(readers) <= len(nodes) and all(reader in nodes for reader in readers)

    def obstacle(self, patch: Patch) -> str | None:
        """Why a correct patch cannot be applied, such as that it would merge two named outputs into one."""
        claimed: set[Value] = set()
        for old, new in patch.substitute.items():
            if new.is_state:
                return f"{new.name!r} is a variable, which may change before {old.name!r} is read"
            if old in self._output_set and new.constant is None:
                if new in self._given or new in self._output_set or new in claimed:
                    return f"the output {old.name!r} must keep its name, and so must {new.name!r}"
                claimed.add(new)
        return None

    def apply(self, patch: Patch) -> Change:
        """Apply a patch, or raise PassError saying how it would break the graph."""
        if obstacle := self.obstacle(patch):
            raise PassError(obstacle)
        if stranger := next((node for node in patch.remove if node not in self), None):
            raise PassError(f"it removes {stranger.label}, which is not in the graph")
        values = self._renaming(patch)
        removed = {node: self._positions[node] for node in patch.remove}
        anchor = self._anchor(patch, removed) if patch.add else ()
        added = {
            (node.substituted(values) if values else node): (*anchor, index)
            for index, node in enumerate(patch.add)
        }
        for node in self._touched_by(values, patch):
            if node not in removed:
                removed[node] = added[_rewired(node, values, patch)] = self._positions[node]
        outputs = self.outputs
        if not self._output_set.isdisjoint(values):
            outputs = tuple(values.get(value, value) for value in outputs)
        self._check_ssa(removed, added, outputs)
        self._unlink(removed)
        self._link(added)
        try:
            positions = added if all(map(self._is_in_order, added)) else self._renumber()
        except CycleError as cycle:
            self._unlink(added)
            self._link(removed)
            raise PassError(f"it makes a cycle: {cycle}") from None
        if outputs is not self.outputs:
            self.outputs, self._output_set = outputs, set(outputs)
        return Change(tuple(removed), tuple(added), positions, outputs)

    def _anchor(self, patch: Patch, removed: Mapping[Node, Position]) -> Position:
        """New nodes take the place of the last removed node, or of the first if a use comes between."""
        if not removed:
            return (-1, next(self._additions))
        first, last = min(removed.values()), max(removed.values())
        results = (value for node in patch.add for value in node.results)
        readers = (n for value in results for n in self.readers(value) if n not in removed)
        return first if first != last and any(self._positions[n] < last for n in readers) else last

    def _renaming(self, patch: Patch) -> dict[Value, Value]:
        """Where a replaced value should stay, have its replacement's producer write that value instead.

        An output stays for its name. So does an input of a wide node, which is costly to copy each time.
        """
        substitute = patch.substitute
        renamed = {
            new: old
            for old, new in substitute.items()
            if not new.constant and (self.is_output(old) or self._spares_wide_node(patch, old, new))
        }
        values = dict(renamed)
        for old, new in substitute.items():
            if not self.is_output(old) and renamed.get(new) is not old:
                values[old] = renamed.get(new, new)
            elif new.constant is not None:
                values[old] = replace(old, constant=new.constant)
        return values

    def _spares_wide_node(self, patch: Patch, old: Value, new: Value) -> bool:
        if len(patch.substitute) > 1 or not any(len(node.inputs) > _WIDE for node in self.readers(old)):
            return False
        producer, readers = self._producers.get(new), self.readers(new)
        if producer is None or self.is_output(new) or self._producers.get(old) not in patch.remove:
            return False
        is_narrow = len(readers) <= _WIDE and all(len(node.inputs) <= _WIDE for node in (producer, *readers))
        return is_narrow and old.quantized_like(new)

    def _touched_by(self, values: Mapping[Value, Value], patch: Patch) -> list[Node]:
        readers = [node for value in values for node in self._consumers.get(value, ())]
        renamed = (value for value in values if value not in patch.substitute)
        return readers + [self._producers[value] for value in renamed if value in self._producers]

    def _check_ssa(
        self, removed: Mapping[Node, Position], added: Iterable[Node], outputs: tuple[Value, ...]
    ) -> None:
        """Every value that is used must have exactly one definition."""
        made: set[Value] = set()

        def is_defined(value: Value) -> bool:
            kept = value in self._producers and self._producers[value] not in removed
            return kept or value in made or value in self._given or bool(value.constant) or value.is_state

        for node in added:
            if node in self._positions and node not in removed:
                raise PassError(f"it adds {node.label}, which is already in the graph")
            for value in node.results:
                if is_defined(value):
                    raise PassError(f"{node.label} would define {value.name!r} a second time")
                made.add(value)
        for node in added:
            if missing := next((value for value in node.reads if not is_defined(value)), None):
                raise PassError(f"{node.label} would read {missing.name!r}, which nothing produces")
        if outputs is not self.outputs and (missing := next((v for v in outputs if not is_defined(v)), None)):
            raise PassError(f"nothing would produce the output {missing.name!r}")
        for lost in (value for node in removed for value in node.results if value not in made):
            if lost in self._output_set and lost in outputs:
                raise PassError(f"nothing would produce the output {lost.name!r}")
            if reader := next((n for n in self._consumers.get(lost, ()) if n not in removed), None):
                raise PassError(f"{reader.label} still reads {lost.name!r}, which nothing would produce")

    def _is_in_order(self, node: Node) -> bool:
        positions, here = self._positions, self._positions[node]
        sources = (self._producers[value] for value in node.reads if value in self._producers)
        readers = (reader for value in node.results for reader in self._consumers.get(value, ()))
        return all(positions[n] < here for n in sources) and all(here < positions[n] for n in readers)

    def _renumber(self) -> dict[Node, Position]:
        self._sorted = in_dependency_order(self.nodes)
        self._positions = _numbered(self._sorted)
        return dict(self._positions)

    def _link(self, positions: Mapping[Node, Position]) -> None:
        self._positions.update(positions)
        self._sorted = None
        for node in positions:
            self._by_id[node.id] = node
            for value in node.reads:
                self._consumers.setdefault(value, {})[node] = None
            for value in node.results:
                self._producers[value] = node

    def _unlink(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            del self._positions[node]
            self._by_id.pop(node.id, None)
            for value in node.reads:
                self._consumers[value].pop(node, None)
            for value in node.results:
                del self._producers[value]


def _rewired(node: Node, values: Mapping[Value, Value], patch: Patch) -> Node:
    """The node with its operands replaced. It still defines any result whose uses were replaced."""
    edited = node.substituted(values)
    if patch.substitute.keys().isdisjoint(node.results):
        return edited
    pairs = zip(node.outputs, edited.outputs)
    return replace(edited, outputs=tuple(old if old in patch.substitute else new for old, new in pairs))


def _numbered(nodes: Sequence[Node]) -> dict[Node, Position]:
    return {node: (index,) for index, node in enumerate(nodes)}


def _sorted(positions: Mapping[Node, Position]) -> tuple[Node, ...]:
    return tuple(sorted(positions, key=positions.__getitem__))
