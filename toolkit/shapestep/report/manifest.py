"""The manifest of a report, version 1: from a case to the archive's files, and back."""

from __future__ import annotations

import io
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, get_args

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.finding import Finding, Kind
from shapestep.errors import LoadError, UnsupportedError, UsageError
from shapestep.execute import InputFile
from shapestep.execute.inputs.npz import write_npz
from shapestep.infer import Inputs
from shapestep.report.archive import opened
from shapestep.report.documents import Fields
from shapestep.report.privacy import bare_file
from shapestep.runtimes.runtime import RUNTIMES
from shapestep.session.steps import PHASES, Phase

FORMAT = "shapestep-report"
VERSION = 1
MANIFEST = "manifest.json"
INPUTS = "inputs.npz"
_TESTS = ("alone", "model", "runtime", "passes", "check")


@dataclass(frozen=True)
class Recorded:
    """A report as it was read. Nothing in it has run."""

    case: Case
    test: str
    runtime: str | None
    passes: list[str]
    tolerance: float | None
    finding: Finding | None
    step: tuple[Phase, int]
    versions: dict[str, str]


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


def unpacked_case(manifest: Fields, files: Mapping[str, bytes]) -> Case:
    def contents(fields: Fields, key: str) -> bytes:
        if (name := fields.get(key, str)) not in files:
            raise LoadError(f"{manifest.label} is incomplete: it lacks the file {name[:100]!r}.")
        return files[name]

    def model(key: str) -> Inputs:
        entry = manifest.inside(key)
        module = formats.read(contents(entry, "file"))
        module = replace(module, name=f"{key}.{module.format}")  # Messages name it as the archive does.
        return Inputs.of(module).override(**_overrides(entry.inside("overrides")))

    if not 0 <= (seed := manifest.get("seed", int)) < 1 << 64:
        raise manifest.damaged("seed")
    feeds = None
    if manifest.optional("inputs", str) is not None:
        with opened(contents(manifest, "inputs"), f"The inputs file of {manifest.label}"):
            feeds = InputFile(INPUTS, contents(manifest, "inputs"))
    try:
        return Case.of(model("model"), feeds, seed, model("other") if manifest.inside("other").data else None)
    except UsageError as error:
        raise LoadError(f"{manifest.label} is damaged: its parts do not fit together. {error}") from None


def read_report(files: Mapping[str, bytes], label: str) -> Recorded:
    if MANIFEST not in files:
        raise LoadError(f"{label} is no report: it has no {MANIFEST}. Make one with `shapestep report`.")
    manifest = Fields.of(files[MANIFEST], label, FORMAT, VERSION)
    test, step = manifest.inside("test"), manifest.inside("step")
    kind, case = test.choice("kind", _TESTS), unpacked_case(manifest, files)
    if (kind == "model") != (case.other is not None):
        raise manifest.damaged("other")
    tolerance = test.data.get("tolerance")
    if tolerance is not None and not (type(tolerance) in (int, float) and 0 <= tolerance < 1e300):
        raise test.damaged("tolerance")
    return Recorded(
        case,
        kind,
        test.choice("runtime", RUNTIMES) if kind == "runtime" else None,
        test.items("passes", str),
        tolerance,
        _finding(found) if (found := manifest.inside("finding")).data else None,
        (step.choice("phase", PHASES), step.get("position", int)),
        manifest.inside("versions").each(str),
    )


def versions(runtime: str | None) -> dict[str, str]:
    """Of what has a say in the result. No host name is among them."""
    found = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    for name in ("shapestep", "numpy", "onnx", *([RUNTIMES[runtime].distribution] if runtime else [])):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _overrides(fields: Fields) -> dict[str, Any]:
    shapes, dims = fields.inside("shapes"), fields.inside("dims")
    if wrong := [name for name, dim in dims.data.items() if type(dim) not in (int, str)]:
        raise dims.damaged(wrong[0])
    return {
        "shapes": {name: shapes.items(name, int, str) for name in shapes.data},
        "dims": dims.data,
        "assume": fields.items("assume", str),
        "values": fields.inside("values").data,
    }


def _finding(fields: Fields) -> Finding:
    kind: Kind = fields.choice("kind", get_args(Kind))
    cause, message, expected, seen = (
        fields.get(key, str) for key in ("cause", "message", "expected", "seen")
    )
    node, op = fields.optional("node", str), fields.optional("op", str)
    return Finding(kind, cause, message, expected, seen, fields.inside("sizes").each(int), node, op)
