"""What counts as a failure. Comparing, reducing, reporting and replaying all ask this one question."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

from shapestep.compare.case import Case
from shapestep.compare.finding import Finding, Kind, at_sizes
from shapestep.compare.trials import trial_cases
from shapestep.errors import Cancelled, ShapestepError
from shapestep.ir import Node
from shapestep.progress import Progress


class Failing(NamedTuple):
    case: Case
    finding: Finding


class Criterion(ABC):
    kind: ClassVar[str]
    """What a report calls it."""
    name: str = ""
    """Of the runtime or the second model, if the case is compared with one."""
    clean_bill: str
    """What can be said of a model in which it finds nothing."""

    @abstractmethod
    def observe(self, case: Case) -> Finding | None:
        """The failure of a case just as it is."""

    def trials(self, case: Case) -> list[Case]:
        """The case at each of the sizes worth trying, small ones first."""
        if case.inference.errors:
            return [case]
        trials = trial_cases(case)
        return [trial for trial in trials if trial.runs] or trials

    def completer(self, whole: Case) -> Callable[[Case], Case | None]:
        """A function that adds to a part of `whole` whatever else is needed to judge it."""
        return lambda part: part

    def settings(self) -> dict[str, Any]:
        """What a report must record to ask the same question again."""
        return {}

    def notes(self, case: Case, found: Failing | None, progress: Progress) -> list[str]:
        """What else a reader of the verdict should know."""
        return []

    def close(self) -> None:  # noqa: B027 (most have nothing to end)
        """End any child process. It starts again when it is needed."""

    def search(self, case: Case, progress: Progress) -> tuple[list[Case], Failing | None]:
        """The trials that were made, and the first failure. Rounding counts only if there is no other."""
        trials, rounding = self.trials(case), None
        for done, trial in enumerate(trials):
            progress(f"Trying {at_sizes(trial.sizes)}", done, len(trials))
            if (finding := self.observe(trial)) is None:
                continue
            if finding.kind != "rounding":
                return trials[: done + 1], Failing(trial, finding)
            rounding = rounding or Failing(trial, finding)
        return trials, rounding

    def first_failure(self, case: Case, progress: Progress) -> Failing | None:
        return self.search(case, progress)[1]

    def recurrence(self, case: Case, original: Finding) -> Finding | None:
        """The same failure in a case that we derived, and that may well be unfit to run."""
        try:
            finding = self.observe(case)
        except Cancelled:
            raise
        except ShapestepError:
            return None
        return finding if finding and finding.is_same_failure(original) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def finding_at(
    case: Case, node: Node | None, kind: Kind, cause: str, message: str, *, expected: str, seen: str
) -> Finding:
    """A finding that blames a node of the case's graph, and opens the debugger there."""
    finding = Finding(kind, cause, message, expected, seen, case.sizes)
    if node is None or node not in case.graph.nodes:
        return finding
    position = case.graph.nodes.index(node) + 1
    finding = replace(finding, node=node.name, op=node.op, anchor=node)
    return replace(finding, step=("shapes" if kind == "shape" else "run", position))
