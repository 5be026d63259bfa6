"""The listings that an editor can open. Each version of a graph has its own, which never changes."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from shapestep.dap.arguments import SourceArguments, SourceName
from shapestep.dap.protocol import Json
from shapestep.errors import UsageError
from shapestep.infer import Inference
from shapestep.infer.failures import sizes_text
from shapestep.infer.typed_listing import typed_listing
from shapestep.ir import Graph, Node
from shapestep.ir.listing import Listing
from shapestep.rewriting import RewriteLog
from shapestep.session import PassStep, RewriteStep, Session, Step


@dataclass(frozen=True, eq=False)
class Source:
    reference: int
    name: str
    write: Callable[[], Listing]
    is_function: bool = False

    @property
    def listing(self) -> Listing:
        return _written(self)

    def to_json(self) -> Json:
        return {"name": self.name, "sourceReference": self.reference}


@functools.lru_cache(maxsize=8)
def _written(source: Source) -> Listing:
    return source.write()


class Sources:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, Source] = {}
        self._by_reference: dict[int, Source] = {}
        self._references = itertools.count(1)

    def asked_for(self, given: SourceArguments) -> Source:
        """The source that a request names. Editors keep references from one session to the next."""
        named = given.source or SourceName()
        source = self._by_reference.get(named.source_reference or given.source_reference)
        if source is None or named.name not in (None, source.name):
            raise UsageError("This is no listing of the model being debugged.")
        return source

    def start_over(self, inference: Inference) -> None:
        """Forget all listings. An unchanged model keeps its reference, and so its breakpoints."""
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
    """The graph after a rewrite, with the nodes that it removed as comments where they stood."""
    step = RewriteStep(log, index)
    staying = {node.id for node in step.graph.nodes}
    removed: dict[int | None, Sequence[Node]] = {}
    gone: list[Node] = []
    for node in step.before.nodes:
        if node.id not in staying:
            gone.append(node)
        elif gone:
            removed[node.id], gone = gone, []
    removed[None] = gone
    return typed_listing(log.inference, log.graph_after(index + 1), f"after {step.title}", log.fact, removed)
