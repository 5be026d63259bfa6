"""Comparing a model with a runtime or with another model, over several sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.coverage import Coverage
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.finding import Finding
from shapestep.compare.shrinking import shrink_sizes
from shapestep.execute.inputs.generate import USUAL
from shapestep.markup import element, notebook_html
from shapestep.progress import Progress, unwatched
from shapestep.text import terminal_safe


@dataclass(frozen=True, repr=False)
class Comparison:
    """Evidence, not proof: it speaks of these sizes and of generated inputs."""

    subject: str
    against: str
    """The runtime's name, or the second model's."""
    coverage: Coverage
    finding: Finding | None
    """The first divergence, at the smallest sizes found to show it; or else any amplified rounding."""
    notes: Sequence[str] = ()
    feeds: Mapping[str, Any] = field(default_factory=dict)
    """The inputs that show the finding, beside those made from the seed."""

    @property
    def sizes(self) -> Sequence[Mapping[str, int]]:
        """Where the two were compared, up to the first difference."""
        return self.coverage.sizes

    @property
    def ok(self) -> bool:
        """Whether the two agree, but for rounding."""
        return self.finding is None or self.finding.kind == "rounding"

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "model": self.subject,
            "against": self.against,
            **(self.coverage if self.ok else Coverage(self.sizes)).to_dict(),
            "finding": self.finding and self.finding.to_dict(),
            "notes": list(self.notes),
        }

    @terminal_safe
    def __repr__(self) -> str:
        return "\n".join([self._headline, *self._details])

    def _repr_html_(self) -> str:
        return notebook_html(
            element("strong", self._headline), *(element("p", line) for line in self._details)
        )

    @property
    def _headline(self) -> str:
        verdict = "agree" if self.finding is None else "agree but for rounding" if self.ok else "differ"
        return f"{self.subject} and {self.against} {verdict}{self.coverage.caveat if self.ok else ''}."

    @property
    def _details(self) -> list[str]:
        said = self.finding.message.splitlines() if self.finding else []
        tried = [f"Compared {self.coverage.where}.", *self.coverage.gaps] if self.ok else []
        return [*said, *tried, *self.notes]


def compare(case: Case, criterion: Criterion, progress: Progress = unwatched) -> Comparison:
    """See `Model.compare`."""
    case.inference.raise_if_invalid()
    with criterion:
        coverage, found = criterion.search(case, progress)
        if found and found.finding.kind == "divergence":
            passed = coverage.sizes if coverage and found.case.spread == USUAL else ()
            found = _at_smallest_sizes(criterion, found, case.inputs.free_symbols, passed, progress)
        notes = criterion.notes(case, found, progress)
    feeds = found.case.with_usual_spread().feeds if found else {}
    if found and feeds.keys() - case.feeds.keys():
        notes.insert(
            0, f"It shows on inputs with {found.case.spread.words}, which the result holds as `feeds`."
        )
    return Comparison(
        case.module.name, criterion.name, coverage or Coverage(), found and found.finding, notes, feeds
    )


def _at_smallest_sizes(
    criterion: Criterion,
    found: Failing,
    names: Sequence[str],
    passed: Sequence[Mapping[str, int]],
    progress: Progress,
) -> Failing:
    if not names or found.finding.cause.startswith("timeout"):
        return found
    case, finding = [found, *shrink_sizes(criterion, *found, names, progress, passed)][-1]
    message = f"{finding.message}\nThese are the smallest sizes found to show it."
    return Failing(case, replace(finding, message=message))
