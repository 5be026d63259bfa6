"""The table of many models against the stages, and how it differs from a baseline."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from shapestep.checking.stages import STAGES, StageOutcome, Status
from shapestep.errors import LoadError, unknown_name
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import as_path
from shapestep.markup import element, notebook_html, table
from shapestep.report.documents import json_bytes, read_document
from shapestep.text import counted, first_few, printable, shorten

FORMAT = "shapestep-check"
VERSION = 1
_MOST_NAMED = 6

Statuses = Mapping[str, Mapping[str, Status]]


@dataclass(frozen=True, repr=False)
class Checklist:
    models: Mapping[str, Mapping[str, StageOutcome]]
    """By model, then by stage. A runtime's own stage is named as in "tvm compile"."""
    baseline: Statuses | None = None
    dims: Sequence[str] = ()
    """The symbols that the user asked to set."""

    @cached_property
    def regressions(self) -> list[tuple[str, str]]:
        """Each model and stage that passed in the baseline and fails now."""
        return [place for place in self._places("failed") if self._before(*place) == "passed"]

    @property
    def ok(self) -> bool:
        """With a baseline, whether nothing regressed. Without one, whether nothing failed."""
        return not (self._places("failed") if self.baseline is None else self.regressions)

    @cached_property
    def causes(self) -> dict[tuple[str, str], list[str]]:
        """The models that fail at each stage for each cause, the most common cause first."""
        groups: dict[tuple[str, str], list[str]] = {}
        for model, stage in self._places("failed"):
            groups.setdefault((stage, self.models[model][stage].cause), []).append(model)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    def to_dict(self) -> dict[str, Any]:
        """Saved as JSON, this is a baseline."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "ok": self.ok,
            "models": {
                model: {
                    stage: {
                        k: v for k, v in vars(outcome).items() if v and k not in ("symbols", "runtime_stage")
                    }
                    for stage, outcome in row.items()
                }
                for model, row in self.models.items()
            },
            "causes": [{"stage": s, "cause": cause, "models": m} for (s, cause), m in self.causes.items()],
            "regressions": [{"model": model, "stage": stage} for model, stage in self.regressions],
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as a baseline for later checks."""
        with atomic_write(as_path(path)) as file:
            file.write(json_bytes(self.to_dict()))

    def to_markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(_as_markdown, cells))} |"

        grid = [
            line(["model", *self._columns]),
            "|---" * (1 + len(self._columns)) + "|",
            *map(line, self._rows),
        ]
        groups = [
            "\n".join([f"- {_as_markdown(title)}", *(f"  - {_as_markdown(text)}" for text in details)])
            for title, details in self._groups
        ]
        return "\n\n".join(filter(None, ["\n".join(grid), "\n".join(groups), _as_markdown(self._summary)]))

    def __repr__(self) -> str:
        runtimes, _, stages = zip(*(column.rpartition(" ") for column in ("model", *self._columns)))
        above = [name if name != before else "" for before, name in zip(("", *runtimes), runtimes)]
        rows = [*([above] if any(above) else []), stages, *([*map(printable, row)] for row in self._rows)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        grid = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        groups = ["\n  ".join([title, *details]) for title, details in self._groups]
        return "\n\n".join([grid, *groups, self._summary])

    def _repr_html_(self) -> str:
        groups = (element("p", title) + element("pre", "\n".join(details)) for title, details in self._groups)
        return notebook_html(
            table(["model", *self._columns], self._rows), *groups, element("strong", self._summary)
        )

    @property
    def _columns(self) -> list[str]:
        return list(next(iter(self.models.values()), STAGES))

    def _places(self, status: Status) -> list[tuple[str, str]]:
        return [
            (m, stage)
            for m, row in self.models.items()
            for stage in self._columns
            if row[stage].status == status
        ]

    def _before(self, model: str, stage: str) -> Status | None:
        return (self.baseline or {}).get(model, {}).get(stage)

    @property
    def _rows(self) -> list[list[str]]:
        def cell(model: str, stage: str) -> str:
            before, now = self._before(model, stage), self.models[model][stage].status
            return f"{before} → {now}" if {before, now} == {"passed", "failed"} else now

        return [[model, *(cell(model, stage) for stage in self._columns)] for model in self.models]

    @property
    def _groups(self) -> list[tuple[str, list[str]]]:
        groups = []
        for (stage, cause), models in self.causes.items():
            title = f"{counted(len(models), 'model')} failed at {stage}: {cause}"
            details = [f"{model}: {_brief(self.models[model][stage])}" for model in models]
            groups.append((title, _some(details)))
        inferred = (
            (model, row["infer"]) for model, row in self.models.items() if row["infer"].status == "passed"
        )
        if axes := [
            f"{model}: {shorten(line, 240)}" for model, each in inferred for line in each.message.splitlines()
        ]:
            groups.append(("Axes that are dynamic in name only:", axes))
        gaps = (
            (model, gap)
            for model, row in self.models.items()
            for each in row.values()
            for gap in each.uncovered
        )
        if uncovered := [f"{model}: {shorten(gap, 240)}" for model, gap in dict.fromkeys(gaps)]:
            groups.append(("Passed, with gaps:", _some(uncovered)))
        reasons = (self.models[model][stage].message for model, stage in self._places("not run"))
        if reasons_given := [reason for reason in dict.fromkeys(reasons) if reason]:
            groups.append(("Not compared:", _some([shorten(reason, 240) for reason in reasons_given])))
        return groups

    @property
    def _summary(self) -> str:
        failing = len({model for model, _ in self._places("failed")})
        sentences = [f"{counted(len(self.models), 'model')}, {failing or 'none'} with a failure."]
        if self.baseline is not None:
            sentences.append(f"{counted(len(self.regressions), 'regression')} against the baseline.")
            if unchecked := len(self.baseline.keys() - self.models.keys()):
                sentences.append(f"Not checked: {counted(unchecked, 'model')} of the baseline.")
            known_columns = {column for row in self.baseline.values() for column in row}
            if self.baseline and (new := [column for column in self._columns if column not in known_columns]):
                sentences.append(f"The baseline says nothing of {', '.join(new)}.")
        known = dict.fromkeys(name for row in self.models.values() for name in row["load"].symbols)
        sentences += (str(unknown_name("symbol", name, known)) for name in self.dims if name not in known)
        return " ".join(sentences)


@dataclass(frozen=True)
class StoredOutcome:
    status: Status


@dataclass(frozen=True)
class StoredBaseline:
    """The part of a saved result that a later check reads."""

    models: dict[str, dict[str, StoredOutcome]] = field(default_factory=dict)


def read_baseline(path: str | os.PathLike[str]) -> Statuses:
    try:
        text = as_path(path).read_bytes()
    except OSError as error:
        raise LoadError(
            f"Cannot read the baseline {os.fspath(path)!r}: {error.strerror}. "
            "Make one with `shapestep check PATH --json > FILE`."
        ) from None
    stored = read_document(text, f"The baseline {Path(path).name!r}", FORMAT, VERSION, StoredBaseline)
    return {model: {stage: row[stage].status for stage in row} for model, row in stored.models.items()}


def _some(lines: Sequence[str]) -> list[str]:
    return first_few(lines, _MOST_NAMED, "and {:,} more")


def _brief(outcome: StageOutcome) -> str:
    first = outcome.message.partition("\n")[0]
    parts = [shorten(re.sub(r"^Our kernels run the model (.*?), but in the \w+ stage", r"\1", first), 240)]
    if outcome.runtime_stage and outcome.node is not None:
        parts.append(f"The node is {shorten(outcome.node, 80)!r}.")
    return " ".join([*parts, shorten(outcome.fixed_sizes or "", 160)]).strip()


def _as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#@$!]", r"\\\g<0>", printable(text))
