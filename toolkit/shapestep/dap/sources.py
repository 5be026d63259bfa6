"""The listings that an editor can open. Each version of a graph has its own, which never changes."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from shapestep.dap.arguments import SourceArguments, SourceName
from shapestep.dap.listing_files import LineIndex, ListingFolder, NodeKey, node_keys
from shapestep.dap.protocol import Json
from shapestep.errors import UsageError
from shapestep.infer import Inference
from shapestep.infer.failures import sizes_text
from shapestep.infer.typed_listing import typed_listing
from shapestep.ir import Graph, Node
from shapestep.ir.listing import Listing
from shapestep.rewriting import RewriteLog
from shapestep.session import PassStep, RewriteStep, Session, Step
from shapestep.session.script import source_of

_FOREIGN = "This is no listing of the model being debugged."


@dataclass(frozen=True, eq=False)
class Source:
    reference: int
    name: str
    write: Callable[[], Listing]
    is_function: bool = False

    @property
    def listing(self) -> Listing:
        return _written(self)


@functools.lru_cache(maxsize=8)
def _written(source: Source) -> Listing:
    return source.write()


class Sources:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, Source] = {}
        self._by_reference: dict[int, Source] = {}
        self._references = itertools.count(1)
        self._model = ""
        self._keys: dict[int, NodeKey] = {}
        self._folder: ListingFolder | None = None
        self._paths: dict[Source, Path] = {}
        self._indexes: dict[tuple[int, str | None], LineIndex] = {}
        """Of the listings that have had breakpoints, by reference and name. They outlast a restart."""

    def describe(self, source: Source) -> Json:
        """A source as the protocol has it: a file if there is a folder for listings, or else a reference."""
        if self._folder and source not in self._paths:
            with suppress(OSError):
                self._paths[source] = self._folder.write(
                    source.name, source.listing.text, self._index(source)
                )
        if source in self._paths:
            return {"name": source.name, "path": str(self._paths[source])}
        return {"name": source.name, "sourceReference": source.reference}

    def index_of(self, given: SourceArguments) -> LineIndex:
        """The lines of a listing of this model, which may be from before a restart or an earlier session."""
        named = given.source or SourceName()
        key = (named.source_reference or 0, named.name)
        if self._folder and named.path and not named.source_reference:
            index = self._folder.index_of(Path(named.path))
        else:
            with suppress(UsageError):
                self._indexes[key] = self._index(self.asked_for(given))
            index = self._indexes.get(key)
        if index is None or index.model != self._model:
            raise UsageError(_FOREIGN)
        return index

    def node_id(self, key: NodeKey) -> int:
        for node_id in (node_id for node_id, each in self._keys.items() if each == key):
            return node_id
        raise UsageError(f"The model no longer has the {key.op} named {key.name!r}.")

    def prune(self) -> None:
        if self._folder:
            self._folder.prune()

    def _index(self, source: Source) -> LineIndex:
        lines = source.listing.node_at.items()
        nodes = [(line, self._keys.get(n.id) or NodeKey(n.known_as, n.op, None)) for line, n in lines]
        return LineIndex(self._model, nodes, source.is_function)

    def asked_for(self, given: SourceArguments) -> Source:
        """The source that a request names. Editors keep references from one session to the next."""
        named = given.source or SourceName()
        source = self._by_reference.get(named.source_reference or given.source_reference)
        source = source or next((each for each, path in self._paths.items() if str(path) == named.path), None)
        if source is None or named.name not in (None, source.name):
            raise UsageError(_FOREIGN)
        return source

    def start_over(self, inference: Inference, folder: str) -> None:
        """Forget all listings. An unchanged model keeps its reference, and so its breakpoints."""
        module = inference.module
        self._model, self._keys = (
            f"{source_of(module)} {module.signature or ''}".strip(),
            node_keys(module.graph),
        )
        self._folder, self._paths = (
            ListingFolder(Path(folder).expanduser().absolute()) if folder else None,
            {},
        )
        earlier = [source for key, source in self._by_key.items() if isinstance(key, Inference)]
        self._by_key, self._by_reference = {}, {}
        source = self.as_loaded(inference)
        if same := next((old for old in earlier if old.listing.text == source.listing.text), None):
            source = replace(source, reference=same.reference)
            self._by_key, self._by_reference = {inference: source}, {source.reference: source}

    def as_loaded(self, inference: Inference) -> Source:
        graph, sizes = inference.module.graph, sizes_text(inference.inputs.sizes)
        return self._source(inference, inference, sizes, lambda: typed_listing(inference, graph, "as loaded"))

    def of_stack(self, session: Session) -> list[Source]:
        """The listing that shows each step of the stack. A function's body has its own."""
        inference, first = session.inference, session.stack[0]
        sources = [self._outermost(session, first)]
        for caller, step in zip(session.stack, session.stack[1:]):
            is_shown = step.node is None or step.node.id in sources[-1].listing.line_of
            sources.append(sources[-1] if is_shown else self._body(inference, caller, step.graph))
        return sources

    def _outermost(self, session: Session, step: Step) -> Source:
        inference = session.inference
        if isinstance(step, RewriteStep):
            log, index = step.log, step.index
            # A closure over the step would keep its graphs in memory for the whole session.
            write = functools.partial(_rewritten, log, index)
            return self._source((log, index), inference, f"rewrite {step.rewrite.number}", write)
        if session.phase != "passes" or session.position == 0:
            return self.as_loaded(inference)
        log, title = session.log, step.title
        count = step.sweep.stop if isinstance(step, PassStep) else len(log.rewrites)
        return self._source(
            (log, title),
            inference,
            title,
            lambda: typed_listing(inference, log.graph_after(count), title, log.fact),
        )

    def _body(self, inference: Inference, caller: Step, graph: Graph) -> Source:
        title = f"body of {caller.title}"
        return self._source(
            (inference, graph),
            inference,
            title,
            lambda: typed_listing(inference, graph, title),
            is_function=True,
        )

    def _source(
        self,
        key: Hashable,
        inference: Inference,
        version: str,
        write: Callable[[], Listing],
        is_function: bool = False,
    ) -> Source:
        if key not in self._by_key:
            # Editors use the name as a file name.
            stem = re.sub(r"[^\w.,=() -]+", "_", f"{inference.module.name[:60]} {version[:60]}".strip())
            source = Source(next(self._references), f"{stem}.shapestep", write, is_function)
            self._by_key[key] = self._by_reference[source.reference] = source
        return self._by_key[key]


def _rewritten(log: RewriteLog, index: int) -> Listing:
    """The graph after a rewrite. What it added or changed is marked, and the old nodes are comments."""
    step = RewriteStep(log, index)
    before, after = ({node.id: node for node in graph.nodes} for graph in (step.before, step.graph))
    old: dict[int | None, Sequence[Node]] = {}
    gone: list[Node] = []
    for node in before.values():
        if after.get(node.id) is not node:
            gone.append(node)
        if gone and node.id in after:
            old[node.id], gone = gone, []
    old[None] = gone
    listing = typed_listing(log.inference, log.graph_after(index + 1), f"after {step.title}", log.fact, old)
    for node in (node for node in after.values() if before.get(node.id) is not node):
        listing.lines[listing.line_of[node.id] - 1] += "  # changed" if node.id in before else "  # added"
    return listing
