"""Replaying a report: does it still fail as it recorded?"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from shapestep.compare.finding import Finding
from shapestep.errors import UsageError
from shapestep.formats.contents import as_path
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.markup import element, notebook_html
from shapestep.passes import PASSES, PassChoice, PassLike, choose_passes
from shapestep.progress import Progress, unwatched
from shapestep.reduce.criteria import choose_criterion
from shapestep.report.archive import read_archive
from shapestep.report.manifest import read_report, versions
from shapestep.report.writer import shareable
from shapestep.runtimes.onnxruntime_passes import onnxruntime_passes
from shapestep.runtimes.runtime import COMMAND, EXAMPLE_COMMAND, ONNXRUNTIME, TIMEOUT
from shapestep.session import Phase
from shapestep.text import terminal_safe

ModelT = TypeVar("ModelT")


@dataclass(frozen=True, eq=False, repr=False)
class Replay(Generic[ModelT]):
    recorded: Finding | None
    finding: Finding | None
    """What happens now."""
    model: ModelT
    """The report's model, at the report's sizes."""
    other: ModelT | None
    feeds: dict[str, Any]
    step: tuple[Phase, int]
    """Where the report opens the debugger, ready for `session.go(*step)`."""
    changed_versions: dict[str, tuple[str, str]]
    """The recorded and the current version of each package that has changed."""

    @property
    def reproduces(self) -> bool:
        then, now = self.recorded, self.finding
        if then is None or now is None:
            return then is now
        # A later version may reword our own errors, so for those the node and the op identify the failure.
        is_ours = then.kind in ("shape", "run") and then.node is not None
        return replace(now, symbol_count=0, cause=then.cause if is_ours else now.cause).is_same_failure(then)

    def to_dict(self) -> dict[str, Any]:
        return {
            "reproduces": self.reproduces,
            "recorded": self.recorded and self.recorded.to_dict(),
            "finding": self.finding and self.finding.to_dict(),
            "changed_versions": {name: list(pair) for name, pair in self.changed_versions.items()},
        }

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self._headline}\n{self._details}".strip()

    def _repr_html_(self) -> str:
        return notebook_html(element("strong", self._headline), element("pre", self._details))

    @property
    def _headline(self) -> str:
        if self.reproduces:
            return "The report reproduces." if self.finding else "Nothing fails, as the report recorded."
        return f"The report does not reproduce: {'something else' if self.finding else 'nothing'} fails now."

    @property
    def _details(self) -> str:
        lines = [self.finding.message] if self.finding else []
        if not self.reproduces:
            lines.append(f"It recorded: {self.recorded or 'no failure.'}")
        lines += [f"{name} was {then} and is {now}." for name, (then, now) in self.changed_versions.items()]
        return "\n".join(lines)


def replay(
    path: str | os.PathLike[str],
    wrap: Callable[[Inputs], ModelT],
    *,
    passes: PassChoice = None,
    check: str | Callable[[Inputs], object] | None = None,
    runtime: str | None = None,
    timeout: float = TIMEOUT,
    progress: Progress = unwatched,
) -> Replay[ModelT]:
    """See `shapestep.replay`. `wrap` makes the model that users hold."""
    source = as_path(path)
    report, case = read_report(read_archive(source), repr(source.name))
    if (report.test.kind == "check") != (check is not None):
        raise UsageError(
            "This report is about its author's own check, and reports carry no code. "
            "Give that check yourself, as --check 'COMMAND {}' or check=."
            if check is None
            else "This report is about no check of its author's. Replay it without one."
        )
    if (report.test.runtime == COMMAND) != (runtime is not None):
        raise UsageError(
            "This report is about its author's own command, and reports carry no commands. "
            f"Give it yourself, as --runtime {EXAMPLE_COMMAND!r} or runtime=."
            if runtime is None
            else "This report is about no command of its author's. Replay it without one."
        )
    with choose_criterion(
        case,
        runtime=runtime or report.test.runtime,
        passes=_passes(report.test.passes, passes) if report.test.kind == "passes" else None,
        check=check,
        tolerance=report.test.tolerance,
        timeout=timeout,
    ) as criterion:
        found = criterion.first_failure(case, progress)
    now = versions(report.test.runtime)
    changed = {
        name: (then, now[name]) for name, then in report.versions.items() if now.get(name, then) != then
    }
    models = wrap(case.inputs), wrap(case.other) if case.other else None
    recorded = Finding(**vars(report.finding)) if report.finding else None
    step = report.step.phase, report.step.position
    return Replay(recorded, found and shareable(found.finding), *models, dict(case.feeds), step, changed)


def _passes(names: Sequence[str], own: PassChoice) -> Sequence[PassLike]:
    known = {**PASSES, **{each.name: each for each in choose_passes(() if own is None else own)}}
    if not known.keys() >= {*names} and ONNXRUNTIME.is_installed:
        known = {**{each.name: each for each in onnxruntime_passes()}, **known}
    if missing := [repr(name) for name in names if name not in known]:
        raise UsageError(
            f"This report needs {listing(missing)}, which is no pass of ours, and reports carry no code. "
            "Give it yourself, as shapestep.replay(path, passes=[...])."
        )
    return [known[name] for name in names]
