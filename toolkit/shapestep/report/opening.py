"""Opening a report in the debugger, at its failure. Unlike a replay, this starts no runtime."""

from __future__ import annotations

from pathlib import Path

from shapestep.infer import Inference, infer
from shapestep.passes import PASSES
from shapestep.progress import Progress
from shapestep.report.archive import read_archive
from shapestep.report.manifest import read_report
from shapestep.session import Session


def open_report(path: Path, progress: Progress) -> tuple[Session, Inference | None]:
    """A session on the report's model and inputs, and the model that it was compared with, if any."""
    report, case = read_report(read_archive(path), repr(path.name))
    session = Session(infer(case.module, case.inputs, progress))
    if case.feeds or case.seed:
        session.feed(dict(case.feeds), seed=case.seed)
    # A report carries no code, so a step among its author's own passes cannot be reached.
    if all(name in PASSES for name in report.test.passes):
        if report.test.kind == "passes":
            session.set_passes(report.test.passes)
        session.go(report.step.phase, report.step.position)
    return session, infer(case.other.module, case.other, progress) if case.other else None
