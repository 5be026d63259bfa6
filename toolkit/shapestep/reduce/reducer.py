"""Shrinking a failing model to a few nodes and small sizes, with its dims still symbolic."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.cutting import Cutter, bypassed, nearest_ancestors
from shapestep.compare.shrinking import shrink_sizes
from shapestep.errors import Cancelled, UsageError
from shapestep.ir import Node
from shapestep.progress import Progress
from shapestep.text import counted


def minimized(case: Case, criterion: Criterion, progress: Progress) -> tuple[Failing, bool]:
    """The smallest case found that fails alike, and whether the search ran to its end."""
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
    return search.best, complete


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
