"""Writing a bug report: one ZIP file with all that it takes to see a failure again."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion, Failing
from shapestep.compare.finding import Finding
from shapestep.errors import Cancelled, SaveError, ShapestepError
from shapestep.formats.contents import as_path
from shapestep.markup import element, notebook_html
from shapestep.progress import Progress, unwatched
from shapestep.reduce.under_passes import UnderPasses
from shapestep.report import manifest
from shapestep.report.archive import write_archive
from shapestep.report.documents import json_bytes
from shapestep.report.pages import Pages
from shapestep.report.privacy import without_local_details
from shapestep.report.repro import repro_files, repro_usage
from shapestep.report.scrambling import Scrambled, scramble
from shapestep.runtimes.diagnosis import RuntimeCriterion
from shapestep.session import Phase, Session
from shapestep.text import printable_lines, shorten, terminal_safe
from shapestep.validation import validated


@dataclass(frozen=True, repr=False)
class Report:
    path: Path
    finding: Finding | None
    """As the report records it. None if the model did not fail."""
    markdown: str
    """The text to paste into an issue."""
    _manifest: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The manifest."""
        return self._manifest

    @terminal_safe
    def __repr__(self) -> str:
        return f"Wrote {self.path}\n{self._summary}"

    def _repr_html_(self) -> str:
        return notebook_html(element("strong", f"Wrote {self.path}"), element("pre", self._summary))

    @property
    def _summary(self) -> str:
        summary = self.finding.message if self.finding else "It records that nothing fails."
        summary = "\n".join([summary, *self._manifest["notes"]])
        kept = "".join(f"\n  {shorten(line, 110)}" for line in self._manifest.get("kept", ()))
        return printable_lines(f"{summary}\nKept from the original:{kept}" if kept else summary)


@dataclass(frozen=True)
class _Packed:
    fields: dict[str, Any]
    files: dict[str, bytes]
    case: Case
    """The case as it reads back from the fields and files."""
    finding: Finding | None
    kept: list[str]


def write_report(
    path: str | os.PathLike[str],
    case: Case,
    criterion: Criterion,
    *,
    private: bool = False,
    step: tuple[Phase, int] | None = None,
    record_page: Callable[[Session], str] | None = None,
    progress: Progress = unwatched,
) -> Report:
    """See `Model.report`."""
    target = as_path(path)
    with criterion:
        case, original = criterion.first_failure(case, progress) or (case, None)
        packed = _surviving(case, original, criterion, private, progress)
    notes, repro, usage = [], {}, []
    if isinstance(criterion, RuntimeCriterion) and packed.finding:
        file, runtime = packed.fields["model"]["file"], criterion.process.runtime
        notes = criterion.diagnosis(Failing(packed.case, packed.finding), progress, file)
        repro = repro_files(packed.case, criterion, packed.files)
        usage = repro_usage(runtime) if repro else []
    progress("Writing the report", 0, 1)
    finding = packed.finding and shareable(packed.finding)
    session = Session(packed.case.inference)
    if isinstance(criterion, UnderPasses):
        session.set_passes(criterion.passes)
    session.go(*(step or (finding.step if finding else ("shapes", 0))))
    settings = criterion.settings()
    record = {
        "format": manifest.FORMAT,
        "version": manifest.VERSION,
        **packed.fields,
        "test": {"kind": criterion.kind, **settings},
        "step": {"phase": session.phase, "position": session.position},
        "finding": finding and finding.to_dict(),
        "notes": [without_local_details(note) for note in notes],
        "private": private,
        **({"kept": packed.kept} if private else {}),
        "versions": manifest.versions(settings.get("runtime")),
    }
    pages = Pages(packed.case, finding, criterion.clean_bill, record, usage)
    files = {
        manifest.MANIFEST: json_bytes(record),
        "report.md": pages.markdown().encode(),
        "report.html": pages.html(session.step).encode(),
        "report.ipynb": json_bytes(pages.notebook(session, packed.files.get(manifest.INPUTS))),
    }
    if record_page:
        files["steps.html"] = record_page(session).encode()
    write_archive(target, files | packed.files | repro)
    return Report(target, finding, pages.markdown(), record)


def shareable(finding: Finding) -> Finding:
    """The finding without the paths and user names that other programs put into their messages."""
    if finding.kind in ("shape", "rounding"):
        return finding
    cause, message, seen = map(without_local_details, (finding.cause, finding.message, finding.seen))
    return replace(finding, cause=cause, message=message, seen=seen)


def _surviving(
    case: Case, original: Finding | None, criterion: Criterion, private: bool, progress: Progress
) -> _Packed:
    """Pack the case, and check that the packed copy fails in the same way."""
    attempts = itertools.count()

    def check(candidate: Scrambled) -> _Packed | None:
        progress("Checking that the report reproduces", attempt := next(attempts), attempt + 1)
        fields, files = manifest.packed_case(candidate.case)
        copy = manifest.unpacked_case(validated(fields, manifest.StoredCase), files, "The report")
        try:
            found = criterion.first_failure(copy, progress)
        except Cancelled:
            raise
        except ShapestepError:
            return None
        finding = found.finding if found else None
        is_same = _outline(finding) == _outline(original)
        return _Packed(fields, files, copy, finding, candidate.kept) if is_same else None

    if packed := scramble(case, check) if private else check(Scrambled(case, [])):
        return packed
    if private:
        raise SaveError(
            "The failure does not survive scrambling, so it depends on the weights, the inputs or the names. "
            "Reduce the model to a part that you can share, and report that as it is."
        )
    raise SaveError("The model no longer fails in the same way once it is saved without its metadata.")


def _outline(finding: Finding | None) -> object:
    """What identifies a failure after its names were scrambled."""
    return finding and (finding.kind, finding.cause, finding.op, finding.step)
