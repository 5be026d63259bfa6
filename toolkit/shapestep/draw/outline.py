"""The tree of groups into which a graph folds.

Every group is a run of consecutive nodes in one running order, so folding can never make a cycle.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from shapestep.ir import Node

DEEPEST = 8
"""Name scopes below this depth are ignored."""
WIDEST = 50
"""A group with more parts than this is cut into runs."""
OVERVIEW = 20
"""How many boxes the first view of a large graph aims for."""
FEW = 4
"""A first view with no more boxes than this says too little, so it opens whatever it can."""
AT_A_GLANCE = 12
"""How many boxes fit a widget's pane from top to bottom."""

Path: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Group:
    kind: Literal["scope", "run", "sizes"]
    start: int
    stop: int
    parts: tuple[Part, ...]
    path: Path = ()

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.start}-{self.stop}"

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def has_scopes(self) -> bool:
        return any(isinstance(part, Group) and part.kind == "scope" for part in self.parts)

    @cached_property
    def keys(self) -> frozenset[str]:
        """The keys that open this group whole, its shape arithmetic aside."""
        inner = (part.keys for part in self.parts if isinstance(part, Group) and part.kind != "sizes")
        return frozenset({self.key}).union(*inner)


Part: TypeAlias = Group | int
"""A group, or the position of one node."""


class Outline:
    """`chains` are the ranges of `nodes` that only compute sizes, each for the node that follows it."""

    def __init__(self, nodes: Sequence[Node], chains: Sequence[range] = ()) -> None:
        self.nodes = nodes
        paths = _paths(nodes)
        chain_at = {
            chain.start: Group("sizes", chain.start, chain.stop, _cut([*chain], ())) for chain in chains
        }
        leaves: list[tuple[Part, Path]] = []
        position = 0
        while position < len(nodes):
            leaf = chain_at.get(position, position)
            position = _stop(leaf)
            leaves.append((leaf, paths[min(position, len(nodes) - 1) if isinstance(leaf, Group) else leaf]))
        self.root = Group("scope", 0, len(nodes), _nest(leaves, ()))

    def around(self, position: int) -> list[Group]:
        """The groups that hold a node, outermost first."""
        groups: list[Group] = []
        part: Part = self.root
        while isinstance(part, Group):
            groups.append(part)
            part = next(inner for inner in part.parts if position < _stop(inner))
        return groups

    def page(self, position: int, room: int) -> Group:
        """The largest group around a node that fits, or else the innermost."""
        groups = self.around(position)
        return next((group for group in groups if len(group) <= room), groups[-1])

    def page_keys(self, position: int, room: int) -> frozenset[str]:
        """The keys that open a node's page whole, so that its nodes share a view; none if it is too large."""
        page = self.page(position, room)
        return page.keys if len(page) <= room else frozenset()

    @cached_property
    def overview(self) -> frozenset[str]:
        """The keys for a first look."""
        return [*self._unfoldings()][-1][0]

    def _unfoldings(self) -> Iterator[tuple[frozenset[str], list[Part]]]:
        """Ever more keys, with the parts they show. The largest groups open first, equal ones together."""
        opened, parts = {self.root.key}, list(self.root.parts)
        yield frozenset(opened), parts
        while groups := [p for p in parts if isinstance(p, Group) and (len(parts) <= FEW or p.has_scopes)]:
            largest = max(map(len, groups))
            batch = [group for group in groups if len(group) >= 0.8 * largest]
            if len(parts) + sum(len(g.parts) - 1 for g in batch) > (
                OVERVIEW if len(parts) > FEW else 2 * WIDEST
            ):
                break
            opened.update(group.key for group in batch)
            parts = [p for p in parts if p not in batch] + [p for group in batch for p in group.parts]
            yield frozenset(opened), parts

    def tighten(self) -> None:
        """Make the overview fit a widget: fold the author's scopes if that is enough, or else join runs."""
        is_crowded = len([*self.visible(self.overview)]) > AT_A_GLANCE
        for keys, parts in self._unfoldings():
            groups = [part for part in parts if isinstance(part, Group)]
            are_scopes = all(group.kind == "scope" and 2 * len(group) <= len(self.root) for group in groups)
            if FEW <= len(parts) <= AT_A_GLANCE and are_scopes and is_crowded:
                self.overview = keys
        root, overview, size = self.root, self.overview, 2
        while len([*self.visible(self.overview)]) > AT_A_GLANCE and size < len(root):
            opened: set[str] = set()
            self.root = _regrouped(root, overview, size, opened)
            self.overview, size = frozenset(opened), size + max(size // 4, 1)

    def visible(self, opened: Collection[str]) -> Iterator[tuple[Part, tuple[Group, ...]]]:
        """The nodes and folded groups that show, in order, each with the open groups around it."""

        def inside(group: Group, around: tuple[Group, ...]) -> Iterator[tuple[Part, tuple[Group, ...]]]:
            for part in group.parts:
                if isinstance(part, Group) and part.key in opened:
                    yield from inside(part, (*around, part))
                else:
                    yield part, around

        return inside(self.root, ())


def _start(part: Part) -> int:
    return part.start if isinstance(part, Group) else part


def _stop(part: Part) -> int:
    return part.stop if isinstance(part, Group) else part + 1


def _paths(nodes: Sequence[Node]) -> list[Path]:
    """Each node's scope. Nodes with none, which an exporter slipped in, join the scope around them."""
    paths = [node.source.scope[:DEEPEST] if node.source else _scope(node.known_as) for node in nodes]
    for before, after in itertools.pairwise([index for index, path in enumerate(paths) if path]):
        if after - before > 1:
            shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(paths[before], paths[after]))
            paths[before + 1 : after] = [tuple(name for name, _ in shared)] * (after - before - 1)
    return paths


def _scope(name: str) -> Path:
    """`/layers.0/attn/MatMul`, `layers/attn/add;fused/with` and `layers.0.attn.add` all have two levels."""
    name = name.partition(";")[0]
    if "/" in name:
        return tuple(filter(None, name.split("/")[:-1]))[:DEEPEST]
    return tuple(re.split(r"\.(?!\d)", name)[:-1][:DEEPEST]) if "." in name else ()


def _nest(leaves: Sequence[tuple[Part, Path]], scope: Path) -> tuple[Part, ...]:
    depth = len(scope) + 1
    parts: list[Part] = []
    for path, run in itertools.groupby(leaves, lambda leaf: leaf[1][:depth]):
        members = list(run)
        if path == scope or len(members) < 3:
            parts.extend(part for part, _ in members)
            continue
        inner = _nest(members, path)
        parts.append(
            inner[0] if len(inner) == 1 else Group("scope", _start(inner[0]), _stop(inner[-1]), inner, path)
        )
    return _cut(parts, scope)


def _cut(parts: list[Part], scope: Path) -> tuple[Part, ...]:
    """Nest a long row of parts into runs of about 50 nodes, then 500, and so on. Large parts stay alone."""
    size = WIDEST
    while len(parts) > (WIDEST if size == WIDEST else OVERVIEW):
        parts = _in_runs(parts, size, scope)
        size *= 10 if len(parts) > 2 * WIDEST else 5
    return tuple(parts)


def _in_runs(parts: Sequence[Part], size: int, scope: Path) -> list[Part]:
    runs: list[list[Part]] = []
    for part in parts:
        if runs and _stop(part) - _start(runs[-1][0]) <= size:
            runs[-1].append(part)
        else:
            runs.append([part])
    return [r[0] if len(r) == 1 else Group("run", _start(r[0]), _stop(r[-1]), tuple(r), scope) for r in runs]


def _regrouped(group: Group, overview: Collection[str], size: int, opened: set[str]) -> Group:
    """An open group whose small parts are joined into runs of `size` nodes. Its key goes into `opened`."""
    opened.add(group.key)
    parts = [
        _regrouped(part, overview, size, opened)
        if isinstance(part, Group) and part.key in overview and len(part) > size
        else part
        # Runs that were cut before would make the new ones uneven. A long row of parts needs them, though.
        for part in (_out_of_runs(group) if len(group) <= AT_A_GLANCE * WIDEST else group.parts)
    ]
    return replace(group, parts=tuple(_in_runs(parts, size, group.path)))


def _out_of_runs(group: Group) -> Iterator[Part]:
    for part in group.parts:
        yield from _out_of_runs(part) if isinstance(part, Group) and part.kind == "run" else [part]
