"""Model files to IR and back. The format is told by content, and its reader is imported on demand."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from shapestep import examples
from shapestep.errors import LoadError, SaveError, UnsupportedError, UsageError, unknown_name
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import Contents
from shapestep.formats.sniff import identify
from shapestep.heap import collector_paused
from shapestep.ir import Declared, Module, Value

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["Source", "files_of", "read", "to_bytes", "write"]

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto"


@collector_paused()
def read(source: Source, signature: str | None = None) -> Module:
    """Read a path, bytes, an `onnx.ModelProto` or "example:NAME". Raises LoadError if it is no model."""
    contents = _contents_of(source)
    kind = identify(contents)
    if kind == "lite":
        from shapestep.formats import lite

        return lite.read(contents.data, name=contents.name, path=contents.path, signature=signature)
    if kind == "pt2":
        from shapestep.formats.pt2 import reader as pt2

        return pt2.read(contents, signature)
    if signature is not None:
        raise unknown_name("signature", signature, ())
    from shapestep.formats.onnx import reader

    return reader.read(contents, kind)


def files_of(module: Module) -> list[Path]:
    """The file that a model was read from, and an ONNX model's weight files."""
    if module.path is None:
        return []
    if module.format != "onnx":
        return [module.path]
    from shapestep.formats.onnx import writer

    return [module.path, *writer.weight_files(module).paths]


def write(
    module: Module,
    path: str | os.PathLike[str],
    declared: Mapping[Value, Declared] | None = None,
    *,
    external_data: bool | None = None,
) -> None:
    """Save a model in the format it came from. If that fails with SaveError, no file has changed.

    `declared` has types to state in place of the file's own. `external_data` says whether ONNX weights
    go in a file beside the model; by default they do if they came from one or do not fit in 2 GB.
    """
    target = Path(os.path.expanduser(path))
    with _saving(module):
        if module.format == "onnx":
            from shapestep.formats.onnx import writer

            writer.write(module, target, declared or {}, external_data)
        elif external_data:
            raise UsageError("Only ONNX keeps weights in a separate file. Save without external data.")
        else:
            from shapestep.formats import lite

            with atomic_write(target) as file:
                file.writelines(lite.serialize(module, declared or {}))


def to_bytes(module: Module, declared: Mapping[Value, Declared] | None = None) -> bytes:
    """The model as one binary file, with all its weights inside."""
    with _saving(module):
        if module.format == "onnx":
            from shapestep.formats.onnx import writer

            return writer.to_bytes(module, declared or {})
        from shapestep.formats import lite

        return b"".join(lite.serialize(module, declared or {}))


@contextmanager
def _saving(module: Module) -> Iterator[None]:
    if module.format == "pt2":
        raise SaveError("A .pt2 model cannot be saved. Export it from PyTorch as ONNX, and load that.")
    try:
        yield
    except (LoadError, UnsupportedError) as error:
        raise SaveError(f"Cannot save {module.name!r}. {error}") from None


def _contents_of(source: Source) -> Contents:
    if isinstance(source, str) and source.startswith(examples.PREFIX):
        return Contents.of_file(examples.example_path(source))
    if isinstance(source, str | os.PathLike):
        return Contents.of_file(Path(os.path.expanduser(source)))
    if isinstance(source, bytes | bytearray | memoryview):
        return Contents(memoryview(bytes(source)))
    # Nobody holds a ModelProto without having imported onnx.
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        from shapestep.formats.onnx import reader

        return reader.snapshot(source)
    raise UsageError(
        f"Cannot load a model from {type(source).__name__}. "
        'Give a path, bytes, an onnx.ModelProto or a name such as "example:yamnet".'
    )
