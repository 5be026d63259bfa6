"""Shrinking a failing model to a few nodes and small sizes, with its dims still symbolic."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from shapestep.compare.case import Case
from shapestep.compare.cutting import Cutter, bypassed, nearest_ancestors
from shapestep.errors import Cancelled, UsageError
from shapestep.execute.inputs.npz import write_npz
from shapestep.formats.atomic import atomic_write
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.ir import Node
from shapestep.markup import element, notebook_html
from shapestep.progress import Progress, unwatched
from shapestep.reduce.criterion import Criterion, Failing
from shapestep.reduce.finding import Finding
from shapestep.reduce.shrinking import shrink_sizes
from shapestep.report.pages import picture_of_case
from shapestep.report.writer import Report, write_report
from shapestep.text import counted

ModelT = TypeVar("ModelT")
_MOST_LISTED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Generic[ModelT]):
    model: ModelT
    """The reduced model, at the sizes at which it fails."""
    other: ModelT | None
    """The matching piece of the second model, if there was one."""
    finding: Finding
    nodes_before: int
    complete: bool
    """False if the search was interrupted. The model then is the smallest found so far."""
    _case: Case
    _criterion: Criterion

    @property
    def feeds(self) -> dict[str, Any]:
        """The inputs that the failure needs. Empty if those made from the seed will do."""
        return dict(self._case.feeds)

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the model, its dims symbolic, and beside it any second model and inputs. Lists the files."""
        case, target = self._case, Path(path).expanduser()
        case.save(target)
        written = [target]
        if case.other is not None:
            written.append(target.with_name(f"{target.stem}.other.{case.other.module.format}"))
            Case(case.other).save(written[-1])
        if case.feeds:
            written.append(target.with_name(f"{target.stem}.inputs.npz"))
            with atomic_write(written[-1]) as file:
                write_npz(case.feeds, file)
        return written

    def report(
        self, path: str | os.PathLike[str], *, private: bool = False, progress: Progress = unwatched
    ) -> Report:
        """Write a bug report of the reduced model, as `Model.report` does."""
        return write_report(path, self._case, self._criterion, private=private, progress=progress)

    def to_dict(self) -> dict[str, Any]:
        case = self._case
        return {
            "nodes_before": self.nodes_before,
            "nodes_after": len(case.graph.nodes),
            "nodes": [{"name": node.name, "op": node.op} for node in case.graph.nodes],
            "inputs": {name: shape and [*map(_plain, shape)] for name, shape in case.inputs.shapes.items()},
            "complete": self.complete,
            "finding": self.finding.to_dict(),
        }

    def __repr__(self) -> str:
        return f"{self._headline}\n{self.finding}"

    def _repr_html_(self) -> str:
        picture = picture_of_case(self._case, self.finding).image()
        return notebook_html(element("strong", self._headline), element("pre", self.finding.message), picture)

    @property
    def _headline(self) -> str:
        nodes = self._case.graph.nodes
        ops = f": {listing(node.op for node in nodes)}" if 0 < len(nodes) <= _MOST_LISTED else ""
        cut_short = "" if self.complete else " The search was interrupted; this is the best so far."
        return f"Reduced {counted(self.nodes_before, 'node')} to {len(nodes):,}{ops}.{cut_short}"


def _plain(dim: object) -> int | str:
    return dim if isinstance(dim, int) else str(dim)


def reduce(
    case: Case, criterion: Criterion, wrap: Callable[[Inputs], ModelT], progress: Progress = unwatched
) -> Reduction[ModelT]:
    """See `Model.reduce`. `wrap` makes the model that users hold."""
    with criterion:
        found = criterion.first_failure(case, progress)
        if found is None or found.finding.kind == "rounding":
            verdict = f"{criterion.clean_bill}{', but for rounding' if found else ''}"
            raise UsageError(
                f"{verdict}, so there is no failure to reduce. Give the sizes or the inputs at which it "
                "fails, or say what fails: a runtime, a second model, passes or a check."
            )
        search, complete = _Reducer(criterion, found, progress), True
        try:
            search.run()
        except (KeyboardInterrupt, Cancelled):
            complete = False
    best, finding = search.best
    other = wrap(best.other) if best.other else None
    return Reduction(wrap(best.inputs), other, finding, len(case.graph.nodes), complete, best, criterion)


class _Reducer:
    def __init__(self, criterion: Criterion, start: Failing, progress: Progress) -> None:
        self.best = start
        """One attribute, so that an interrupt never finds it half updated."""
        self._criterion, self._original, self._progress = criterion, start.finding, progress
        self._total = len(start.case.graph.nodes)

    @property
    def case(self) -> Case:
        return self.best.case

    def run(self) -> None:
        count = self._total + 1
        while len(self.case.graph.nodes) < count:
            count = len(self.case.graph.nodes)
            self._cut()
            if self.case.other is None:
                self._bypass()
        for smaller in shrink_sizes(self._criterion, *self.best, list(self.case.sizes), self._progress):
            self.best = smaller
        if self.case.feeds:
            self._accepts(replace(self.case, feeds={}))

    def _accepts(self, candidate: Case | None) -> bool:
        count = len(self.case.graph.nodes)
        self._progress(f"Reducing: {counted(count, 'node')} left", self._total - count, self._total)
        finding = self._criterion.recurrence(candidate, self._original) if candidate else None
        if candidate is None or finding is None:
            return False
        self.best = Failing(candidate, finding)
        return True

    def _cut(self) -> None:
        """Keep only the failing node's surroundings, then drop ever smaller runs of what is left."""
        whole, finding = self.best
        needs_data = finding.kind in ("run", "divergence") or (finding.kind == "check" and bool(whole.feeds))
        cutter = Cutter(whole, whole.tensors if needs_data else {})
        complete = self._criterion.completer(whole)
        kept = whole.graph.nodes
        tried = {(), kept}

        def keeps(nodes: Iterable[Node]) -> bool:
            nonlocal kept
            closed = cutter.closed(nodes)
            if closed in tried or len(closed) >= len(kept) or finding.anchor not in (None, *closed):
                return False
            tried.add(closed)
            if accepted := self._accepts(complete(cutter.part(closed, cutter.ends(closed)))):
                kept = closed
            return accepted

        for count in (1 << power for power in range(len(kept).bit_length() + 1)):
            if finding.anchor is None or keeps(nearest_ancestors(whole.graph, finding.anchor, count)):
                break
        length = len(kept)
        while length > 1:
            length, end = (length + 1) // 2, len(kept)
            while end > 0:
                start = max(0, end - length)
                keeps((*kept[:start], *kept[end:]))
                end = min(start, len(kept))

    def _bypass(self) -> None:
        """A node in the middle of a chain cannot be cut out, but one that keeps its shape can be skipped."""
        for name in [node.name for node in reversed(self.case.graph.nodes)]:
            node = next((each for each in self.case.graph.nodes if each.name == name), None)
            if node is not None and node is not self.best.finding.anchor:
                self._accepts(bypassed(self.case, node))
