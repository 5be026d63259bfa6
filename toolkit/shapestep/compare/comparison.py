"""Comparing a model with a runtime or with another model, over several sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.finding import Finding, at_sizes
from shapestep.compare.shrinking import shrink_sizes
from shapestep.markup import element, notebook_html
from shapestep.progress import Progress, unwatched


@dataclass(frozen=True, repr=False)
class Comparison:
    """Evidence, not proof: it speaks of these sizes and of one set of inputs at each."""

    subject: str
    against: str
    """The runtime's name, or the second model's."""
    sizes: Sequence[Mapping[str, int]]
    """Where the two were compared, up to the first difference."""
    finding: Finding | None
    """The first divergence, at the smallest sizes found to show it; or else any amplified rounding."""
    notes: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        """Whether the two agree, but for rounding."""
        return self.finding is None or self.finding.kind == "rounding"

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "model": self.subject,
            "against": self.against,
            "sizes": [dict(sizes) for sizes in self.sizes],
            "finding": self.finding and self.finding.to_dict(),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return "\n".join([self._headline, *self._details])

    def _repr_html_(self) -> str:
        return notebook_html(
            element("strong", self._headline), *(element("p", line) for line in self._details)
        )

    @property
    def _headline(self) -> str:
        verdict = "agree" if self.finding is None else "agree but for rounding" if self.ok else "differ"
        return f"{self.subject} and {self.against} {verdict}."

    @property
    def _details(self) -> list[str]:
        said = self.finding.message.splitlines() if self.finding else []
        tried = [f"Compared {at_sizes(sizes)}." for sizes in self.sizes] if self.ok else []
        return [*said, *tried, *self.notes]


def compare(case: Case, criterion: Criterion, progress: Progress = unwatched) -> Comparison:
    """See `Model.compare`."""
    case.inference.raise_if_invalid()
    with criterion:
        trials, found = criterion.search(case, progress)
        if found and found.finding.kind == "divergence":
            found = _at_smallest_sizes(criterion, found, case.inputs.free_symbols, progress)
    sizes, notes = [trial.sizes for trial in trials], criterion.notes(case, found, progress)
    return Comparison(case.module.name, criterion.name, sizes, found and found.finding, notes)


def _at_smallest_sizes(
    criterion: Criterion, found: Failing, names: Sequence[str], progress: Progress
) -> Failing:
    if not names or found.finding.cause.startswith("timeout"):
        return found
    case, finding = [found, *shrink_sizes(criterion, *found, names, progress)][-1]
    message = f"{finding.message}\nThese are the smallest sizes found to show it."
    return Failing(case, replace(finding, message=message))
