"""Listings as files, so that an editor keeps their breakpoints from one session to the next.

VS Code gives a source that has only a reference a new address in each session, and a breakpoint stays with
the old one. A file's path here depends on its contents alone.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from shapestep.errors import UsageError
from shapestep.ir import Graph
from shapestep.validation import validated

_INDEX = "lines.json"
_VERSION = 1
_MOST_KEPT = 200


@dataclass(frozen=True)
class NodeKey:
    """Identifies a node when the model is loaded again, which its id does not."""

    name: str
    op: str
    occurrence: int | None
    """Among the model's nodes of that name and op. None for a node of a pass's or in a function's body."""


@dataclass(frozen=True)
class LineIndex:
    """What it takes to set a breakpoint in a listing, even one from an earlier session."""

    model: str
    nodes: list[tuple[int, NodeKey]]
    """By line, in order."""
    is_function: bool
    version: int = _VERSION


def node_keys(graph: Graph) -> dict[int, NodeKey]:
    """The key of each node of a model as loaded, by its id."""
    seen, keys = Counter[tuple[str, str]](), {}
    for node in graph.all_nodes():
        keys[node.id] = NodeKey(node.known_as, node.op, seen[node.known_as, node.op])
        seen[node.known_as, node.op] += 1
    return keys


@dataclass(frozen=True)
class ListingFolder:
    path: Path

    def write(self, name: str, text: str, index: LineIndex) -> Path:
        contents = json.dumps(asdict(index)).encode()
        folder = self.path / hashlib.sha256(contents + text.encode()).hexdigest()[:12]
        folder.mkdir(parents=True, exist_ok=True)
        for file, data in ((folder / _INDEX, contents), (folder / name, text.encode())):
            if not (file.exists() and file.read_bytes() == data):
                file.write_bytes(data)
        os.utime(folder)
        return folder / name

    def index_of(self, listing: Path) -> LineIndex | None:
        with suppress(OSError, ValueError, UsageError):
            if listing.parent.parent.samefile(self.path):
                os.utime(listing.parent)  # It has breakpoints, so `prune` should keep it.
                index = validated(json.loads(listing.with_name(_INDEX).read_bytes()), LineIndex)
                return index if index.version == _VERSION else None
        return None

    def prune(self) -> None:
        """Keep the listings that were used last."""
        with suppress(OSError):
            ours = (index.parent for index in self.path.glob(f"{'[0-9a-f]' * 12}/{_INDEX}"))
            for folder in sorted(ours, key=os.path.getmtime)[:-_MOST_KEPT]:
                shutil.rmtree(folder)
