"""The manifest of a report: its schema, and packing a case into the archive's files and back."""

from __future__ import annotations

import io
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any, Literal

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.finding import Kind
from shapestep.compare.peer import Stage
from shapestep.errors import LoadError, UnsupportedError, UsageError
from shapestep.execute import InputFile
from shapestep.execute.inputs.npz import write_npz
from shapestep.infer import Inputs
from shapestep.report.archive import opened
from shapestep.report.documents import read_document
from shapestep.report.privacy import bare_file
from shapestep.runtimes.runtime import COMMAND, RUNTIMES
from shapestep.session.steps import Phase

FORMAT = "shapestep-report"
VERSION = 1
MANIFEST = "manifest.json"
INPUTS = "inputs.npz"


@dataclass(frozen=True)
class StoredOverrides:
    shapes: dict[str, list[int | str]] = field(default_factory=dict)
    dims: dict[str, int | str] = field(default_factory=dict)
    assume: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelEntry:
    file: str
    overrides: StoredOverrides = field(default_factory=StoredOverrides)


@dataclass(frozen=True, kw_only=True)
class StoredCase:
    model: ModelEntry
    other: ModelEntry | None = None
    inputs: str | None = None
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 1 << 64:
            raise ValueError("'seed' is out of range")


@dataclass(frozen=True)
class StoredTest:
    kind: Literal["alone", "model", "runtime", "passes", "check"]
    runtime: str | None = None
    passes: list[str] = field(default_factory=list)
    tolerance: float | None = None

    def __post_init__(self) -> None:
        names = [*RUNTIMES, COMMAND]  # Never a command itself, which a replay would run.
        if self.runtime not in (names if self.kind == "runtime" else [None]):
            raise ValueError(f"'test.runtime' is one of {', '.join(names)}, in a test of that kind only")
        if self.tolerance is not None and not 0 <= self.tolerance < 1e300:
            raise ValueError("'tolerance' is out of range")


@dataclass(frozen=True)
class StoredStep:
    phase: Phase
    position: int


@dataclass(frozen=True)
class StoredFinding:
    kind: Kind
    cause: str
    message: str
    expected: str
    seen: str
    sizes: dict[str, int] = field(default_factory=dict)
    node: str | None = None
    op: str | None = None
    stage: Stage | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest(StoredCase):
    """The schema of manifest.json."""

    test: StoredTest
    step: StoredStep
    finding: StoredFinding | None = None
    versions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.test.kind == "model") != (self.other is not None):
            raise ValueError("'other' is for a test of the kind 'model', which needs it")


def packed_case(case: Case) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest's fields that describe a case, and the files that they name."""
    files: dict[str, bytes] = {}

    def entry(stem: str, inputs: Inputs) -> dict[str, Any]:
        name = f"{stem}.{inputs.module.format}"
        files[name] = bare_file(Case(inputs))
        # TFLite keeps no dim names, so the overrides must start from the file as it will be read.
        return {"file": name, "overrides": replace(inputs, module=formats.read(files[name])).as_overrides()}

    fields = {"model": entry("model", case.inputs), "other": case.other and entry("other", case.other)}
    if any(datum is None or isinstance(datum, list) for datum in case.feeds.values()):
        raise UnsupportedError("A report cannot hold a sequence or an empty optional. Leave that input out.")
    if case.feeds:
        write_npz(case.feeds, buffer := io.BytesIO())
        files[INPUTS] = buffer.getvalue()
    return {**fields, "inputs": INPUTS if case.feeds else None, "seed": case.seed}, files


def unpacked_case(stored: StoredCase, files: Mapping[str, bytes], label: str) -> Case:
    def contents(name: str) -> bytes:
        if name not in files:
            raise LoadError(f"{label} is incomplete: it lacks the file {name[:100]!r}.")
        return files[name]

    def model(stem: str, entry: ModelEntry) -> Inputs:
        module = formats.read(contents(entry.file))
        module = replace(module, name=f"{stem}.{module.format}")  # Messages name it as the archive does.
        return Inputs.of(module).override(**vars(entry.overrides))

    feeds = None
    if stored.inputs is not None:
        with opened(contents(stored.inputs), f"The inputs file of {label}"):
            feeds = InputFile(INPUTS, contents(stored.inputs))
    try:
        other = model("other", stored.other) if stored.other else None
        return Case.of(model("model", stored.model), feeds, stored.seed, other)
    except UsageError as error:
        raise LoadError(f"{label} is damaged: its parts do not fit together. {error}") from None


def read_report(files: Mapping[str, bytes], label: str) -> tuple[Manifest, Case]:
    """Reading a report runs nothing."""
    if MANIFEST not in files:
        raise LoadError(f"{label} is no report: it has no {MANIFEST}. Make one with `shapestep report`.")
    manifest = read_document(files[MANIFEST], label, FORMAT, VERSION, Manifest)
    return manifest, unpacked_case(manifest, files, label)


def versions(runtime: str | None) -> dict[str, str]:
    """The versions of the software that can affect the result. The host name is left out."""
    found = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    packages = RUNTIMES[runtime].packages.values() if runtime in RUNTIMES else ()
    for name in ("shapestep", "numpy", "onnx", *packages):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
