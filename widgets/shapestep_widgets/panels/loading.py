"""Opening a model: by path, by upload or from the examples."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from shapestep import examples, formats
from shapestep.errors import LoadError, UsageError
from shapestep.execute import InputFile
from shapestep.infer import infer
from shapestep.ir import Module
from shapestep.progress import Progress, unwatched
from shapestep.session import Session, source_of
from shapestep_widgets.extension import all_tools
from shapestep_widgets.hosts.paths import located
from shapestep_widgets.view_state import Json, ViewState

_SUFFIXES = (".onnx", ".tflite", ".circle", ".pt2")
MOST_COMPLETIONS = 50


def describe(view_state: ViewState | None) -> Json:
    offered = [
        {"source": examples.PREFIX + name, "name": name, "about": example.description}
        for name, example in examples.EXAMPLES.items()
    ]
    if view_state is None:
        return {"examples": offered}
    module, other = view_state.now.module, view_state.canvas.other
    return {
        "examples": offered,
        "stamp": view_state.stamp("model", module),
        "name": module.name,
        "format": module.format,
        "nodes": len(module.graph.nodes),
        "signature": module.signature,
        "signatures": [*module.signatures],
        "parent": view_state.parent and view_state.parent.now.module.name,
        "origin": view_state.origin,
        "is_made": view_state.is_made,
        "changed": [m.name for m in (module, other and other.inference.module) if m and is_outdated(m)],
        "tabs": {name: tool.title for name, tool in all_tools().items() if tool.tab},
    }


def is_outdated(module: Module) -> bool:
    return module.is_as_read and formats.has_changed(module)


def typed_path(text: str) -> str:
    return located(text.strip().strip("\"'"))


def is_report(source: str | InputFile) -> bool:
    return isinstance(source, str) and typed_path(source).lower().endswith(".zip")


def read_module(
    source: str | InputFile, signature: str | None = None, progress: Progress = unwatched
) -> Module:
    if isinstance(source, str):
        return formats.read(typed_path(source), signature, progress)
    try:
        return replace(formats.read(source.data, signature), name=source.name)
    except LoadError as error:
        raise LoadError(f"{source.name}: {error}") from None


def load(source: str | InputFile, progress: Progress, signature: str | None = None) -> ViewState:
    inference = infer(read_module(source, signature, progress), progress=progress)
    view_state = ViewState(Session(inference), progress)
    if isinstance(source, InputFile):
        view_state.uploads.add(source.name)
    return view_state


def choose_signature(view_state: ViewState, signature: str) -> ViewState:
    module = view_state.now.module
    return load(
        source_of(module) or InputFile(module.name, formats.to_bytes(module)), view_state.progress, signature
    )


def go_back(view_state: ViewState) -> ViewState:
    """To the model from which this one was made, as it was left."""
    if view_state.parent is None:
        raise UsageError("This model was not made from another.")
    return view_state.parent


def complete_path(text: str) -> list[str]:
    """The folders and model files whose paths begin with this text."""
    folder, start = os.path.split(text)
    try:
        entries = sorted(Path(located(folder or ".")).expanduser().iterdir())
        names = [
            entry.name + (os.sep if entry.is_dir() else "")
            for entry in entries
            if entry.name.startswith(start) and (start or not entry.name.startswith("."))
            if entry.suffix.lower() in _SUFFIXES or entry.is_dir()
        ]
    except (OSError, RuntimeError, ValueError):
        return []
    return [os.path.join(folder, name) for name in names[:MOST_COMPLETIONS]]


COMMANDS = (choose_signature, go_back)
