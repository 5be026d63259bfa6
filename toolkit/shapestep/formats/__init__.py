"""Model files to IR and back. The format is told by content, and its reader is imported on demand."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from shapestep import examples
from shapestep.errors import UsageError, unknown_name
from shapestep.formats.contents import Contents
from shapestep.formats.sniff import identify
from shapestep.ir import Module

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["Source", "read"]

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto"


def read(source: Source, signature: str | None = None) -> Module:
    """Read a path, bytes, an `onnx.ModelProto` or "example:NAME". Raises LoadError if it is no model."""
    contents = _contents_of(source)
    kind = identify(contents)
    if kind == "lite":
        from shapestep.formats import lite

        return lite.read(contents.data, name=contents.name, path=contents.path, signature=signature)
    if signature is not None:
        raise unknown_name("signature", signature, ())
    from shapestep.formats.onnx import reader

    return reader.read(contents, kind)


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
