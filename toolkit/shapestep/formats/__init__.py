"""Model files to IR and back. `FORMATS` is the table of formats, which are told apart by content."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from shapestep import examples
from shapestep.errors import FileChangedError, LoadError, SaveError, UnsupportedError, UsageError
from shapestep.formats import hub
from shapestep.formats.base import Format, Types
from shapestep.formats.contents import Contents, Stamp, as_path, names_in
from shapestep.formats.lite.format import CIRCLE, TFLITE
from shapestep.formats.onnx.format import ONNX
from shapestep.formats.pt2.format import PT2
from shapestep.formats.sniff import not_a_model
from shapestep.heap import collector_paused
from shapestep.ir import Module
from shapestep.ir.module import Origin
from shapestep.progress import Progress, unwatched

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.export import ExportedProgram

__all__ = [
    "FORMATS",
    "SUFFIXES",
    "Format",
    "Source",
    "files_of",
    "format_of",
    "has_changed",
    "read",
    "to_bytes",
    "write",
]

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto | ExportedProgram"

FORMATS: Mapping[str, Format] = {format.name: format for format in (TFLITE, CIRCLE, PT2, ONNX)}
"""By name, in the order in which they are tried. ONNX has no magic number, so it comes last."""

SUFFIXES = sorted(format.suffix for format in FORMATS.values())


def is_name(source: str) -> bool:
    """Whether a text names a bundled model or one on the Hub, and so is no path."""
    return source.startswith((examples.PREFIX, hub.PREFIX))


def format_of(module: Module) -> Format:
    return FORMATS[module.format]


@collector_paused()
def read(source: Source, signature: str | None = None, progress: Progress = unwatched) -> Module:
    """Read a path, bytes, a model in memory, "example:NAME" or "hf://...". Raises LoadError if it is none."""
    if isinstance(source, str) and source.startswith(hub.PREFIX):
        address, path = hub.HubAddress.parse(source).model(SUFFIXES, progress)
        module = read(path, signature)
        return read(path, signature) if address.download_beside(path, files_of(module), progress) else module
    if not isinstance(source, str | os.PathLike) and "torch" in sys.modules:
        from shapestep.formats.pt2 import live

        if live.is_program(source):
            return live.read_program(source)
        if live.is_torch_module(source):
            raise UsageError("A module needs example inputs. Use shapestep.from_torch(module, args).")
    contents = _contents_of(source)
    if not contents.data:
        raise LoadError(f"{contents.label} is empty. Download or export the model again.")
    for format in FORMATS.values():
        if format.recognizes(contents):
            module = format.read(contents, signature)
            stamps = {path: Stamp.at(path) for path in files_of(module)}
            return replace(module, origin=Origin(module.graph, stamps)) if stamps else module
    raise not_a_model(contents)


def files_of(module: Module) -> list[Path]:
    """The file that a model was read from, and those that hold its weights."""
    return [module.path, *format_of(module).weight_files(module)] if module.path else []


def has_changed(module: Module) -> bool:
    """Whether any of a model's files is no longer the one that was read."""
    stamps = module.origin.stamps if module.origin else {}
    return any(Stamp.at(path) != stamp for path, stamp in stamps.items())


def write(
    module: Module,
    path: str | os.PathLike[str],
    declared: Types | None = None,
    *,
    external_data: bool | None = None,
) -> None:
    """Save a model in the format it came from. If that fails with SaveError, no file has changed.

    `declared` has types to state in place of the file's own. `external_data` says whether ONNX weights
    go in a file beside the model; by default they do if they came from one or do not fit in 2 GB.
    """
    with _saving(module):
        format_of(module).write(module, as_path(path), declared or {}, external_data)


def to_bytes(module: Module, declared: Types | None = None, *, metadata: bool = True) -> bytes:
    """The model as one binary file, with all its weights inside."""
    format, types = format_of(module), declared or {}
    with _saving(module):
        return b"".join(format.serialize(module, types)) if metadata else format.strip_metadata(module, types)


@contextmanager
def _saving(module: Module) -> Iterator[None]:
    try:
        yield
    except FileChangedError:
        raise
    except (LoadError, UnsupportedError) as error:
        raise SaveError(f"Cannot save {module.name!r}. {error}") from None


def _contents_of(source: Source) -> Contents:
    if isinstance(source, str) and source.startswith(examples.PREFIX):
        return Contents.of_file(examples.example_path(source))
    if isinstance(source, str | os.PathLike):
        path = as_path(source)
        if os.path.isdir(path):
            raise LoadError(f"{str(path)!r} is a folder, not a model file. {_advice_on_folder(path)}")
        return Contents.of_file(path)
    if isinstance(source, bytes | bytearray | memoryview):
        return Contents(memoryview(bytes(source)))
    # Nobody holds a ModelProto without having imported onnx.
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        from shapestep.formats.onnx import reader

        return reader.snapshot(source)
    raise UsageError(
        f"Cannot load a model from {type(source).__name__}. "
        'Give a path, bytes, an onnx.ModelProto, an ExportedProgram or a name such as "example:yamnet".'
    )


def _advice_on_folder(folder: Path) -> str:
    names = names_in(folder)
    if models := [name for name in names if Path(name).suffix.lower() in SUFFIXES]:
        return f"Give one of the files in it: {', '.join(map(repr, models[:8]))}."
    if "saved_model.pb" in names:
        return "It holds a TensorFlow SavedModel: convert that with tf.lite.TFLiteConverter or tf2onnx."
    return "Give the path of an ONNX, TFLite or Circle file."
