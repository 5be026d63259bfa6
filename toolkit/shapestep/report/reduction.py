"""A reduced model, ready to be saved or reported."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.finding import Finding
from shapestep.execute.inputs.npz import write_npz
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import as_path
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.markup import element, notebook_html
from shapestep.progress import Progress, unwatched
from shapestep.reduce.reducer import minimized
from shapestep.report.pages import picture_of_case
from shapestep.report.writer import Report, write_report
from shapestep.runtimes.diagnosis import RuntimeCriterion
from shapestep.text import counted, terminal_safe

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
    notes: Sequence[str] = ()
    """Against a runtime: whether it also fails with the sizes fixed, or without its optimizations."""

    @property
    def feeds(self) -> dict[str, Any]:
        """The inputs that the failure needs. Empty if those made from the seed will do."""
        return dict(self._case.feeds)

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write the model, its dims symbolic, and beside it any second model and inputs. Lists the files."""
        case, target = self._case, as_path(path)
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
            "notes": list(self.notes),
        }

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self._headline}\n{self._details}"

    def _repr_html_(self) -> str:
        picture = picture_of_case(self._case, self.finding).image()
        return notebook_html(element("strong", self._headline), element("pre", self._details), picture)

    @property
    def _details(self) -> str:
        return "\n".join([self.finding.message, *self.notes])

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
    (best, finding), complete = minimized(case, criterion, progress)
    other = wrap(best.other) if best.other else None
    notes = []
    if complete and isinstance(criterion, RuntimeCriterion):
        notes = criterion.diagnosis(Failing(best, finding), progress, "model.onnx")
    return Reduction(
        wrap(best.inputs), other, finding, len(case.graph.nodes), complete, best, criterion, notes
    )
