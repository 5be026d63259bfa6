"""What counts as a failure. Comparing, reducing, reporting and replaying all ask this one question."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

from shapestep.compare.case import Case
from shapestep.compare.coverage import Coverage
from shapestep.compare.finding import Finding, Kind, at_sizes
from shapestep.compare.subgraphs import enclosing
from shapestep.compare.trials import Trials
from shapestep.errors import Cancelled, ShapestepError
from shapestep.execute.inputs.generate import USUAL
from shapestep.infer.naming import renamed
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

    def trials(self, case: Case) -> Trials | None:
        """The variations of the case that are worth trying. None to judge it just as it is."""
        return None if case.inference.errors else Trials(case)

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

    def search(self, case: Case, progress: Progress) -> tuple[Coverage | None, Failing | None]:
        """What was tried, and the first failure. Rounding counts only if there is no other."""
        trials, found = self.trials(case), None
        for done, trial in enumerate([case] if trials is None else trials):
            progress(f"Trying {at_sizes(trial.sizes)}", done, max(len(trials or ()), done + 1))
            finding = self.observe(trial)
            if finding and finding.kind != "rounding":
                found = Failing(trial, finding)
                break
            # That a model amplifies rounding on inputs unlike its own is of no interest.
            if finding and not found and trial.spread == USUAL:
                found = Failing(trial, finding)
        return None if trials is None else trials.coverage, found

    def first_failure(self, case: Case, progress: Progress) -> Failing | None:
        found = self.search(case, progress)[1]
        return found and Failing(found.case.with_usual_spread(), found.finding)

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
    message = renamed(message, case.inputs.screen_names) if kind != "shape" else message
    if node and node.source and str(node.source) not in message:
        message += f"\n{node.label} was made {'at ' if node.source.frames else ''}{node.source}"
    finding = Finding(kind, cause, message, expected, seen, case.sizes)
    if node is None or node not in case.graph.nodes:
        return finding
    position = case.graph.nodes.index(node) + 1
    finding = replace(finding, node=node.name, op=node.op, anchor=node)
    return replace(finding, step=("shapes" if kind == "shape" else "run", position))


def lifted(finding: Finding, case: Case) -> Finding:
    """A finding in an inlined copy of the case. It names the inner node, and opens at the outer one."""
    outer = finding.anchor and enclosing(case.graph, finding.anchor)
    position = case.graph.nodes.index(outer) + 1 if outer else 0
    return replace(finding, anchor=outer, step=("run", position) if outer else ("shapes", 0))
