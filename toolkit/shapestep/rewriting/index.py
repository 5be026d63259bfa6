"""An index for value numbering: the earliest value with a given key, in a graph that keeps changing."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

from shapestep.ir import Editor, Node, Value
from shapestep.ir.editor import Position

_Entry: TypeAlias = tuple[Position, int, Node | None, Value]


class ValueIndex:
    """Files the inputs and results of a graph under keys. Nodes that have gone are dropped when met."""

    def __init__(self, editor: Editor, keys_of: Callable[[Value], Iterable[Hashable]]) -> None:
        self._editor = editor
        self._keys_of = keys_of
        self._heaps: dict[Hashable, list[_Entry]] = {}
        self._serials = itertools.count()
        self.unfiled: list[Node] = list(editor.nodes)
        """Nodes that are filed at the next search, if they are still there by then."""
        for value in editor.base.inputs:
            self._file(value, None, ())

    def earliest(self, key: Hashable, before: Node) -> Value | None:
        """The first value with this key, if it is defined before a node."""
        editor = self._editor
        while self.unfiled:
            if (node := self.unfiled.pop()) in editor:
                for value in node.results:
                    self._file(value, node, editor.position(node))
        heap = self._heaps.get(key)
        while heap:
            position, _, producer, value = heap[0]
            if producer is None or producer in editor:
                return value if position < editor.position(before) else None
            heapq.heappop(heap)
        return None

    def _file(self, value: Value, producer: Node | None, position: Position) -> None:
        for key in self._keys_of(value):
            heapq.heappush(self._heaps.setdefault(key, []), (position, next(self._serials), producer, value))
