"""What every file format provides. Code above `formats/` asks a `Format` and never tests its name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from shapestep.errors import UsageError
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import Contents
from shapestep.ir import Declared, Module, Node, Value

Types: TypeAlias = Mapping[Value, Declared]
"""The types to write for some values, in place of those that the file had."""
TypeOf: TypeAlias = Callable[[Value], Declared]


class Format(ABC):
    """Subclasses import their reader and writer on first use, so that a format costs nothing until then."""

    name: str
    """The value of `Module.format`."""
    dialect: str
    """The dialect of its standard ops."""
    channels_last = False
    """Whether images are NHWC by convention, rather than NCHW."""
    is_writable = True
    zero_is_dynamic = False
    """Whether an input's dim of 0 may stand for a dynamic one."""

    @property
    def suffix(self) -> str:
        return f".{self.name}"

    @abstractmethod
    def recognizes(self, contents: Contents) -> bool:
        """Whether the bytes look like this format. `read` may still find them damaged."""

    @abstractmethod
    def read(self, contents: Contents, signature: str | None) -> Module: ...

    @abstractmethod
    def serialize(self, module: Module, types: Types) -> Iterable[bytes | memoryview]:
        """The chunks of one binary file that has all the weights inside."""

    def write(self, module: Module, path: Path, types: Types, external_data: bool | None) -> None:
        chunks = self.serialize(module, types)
        if external_data:
            raise UsageError("Only ONNX keeps weights in a separate file. Save without external data.")
        with atomic_write(path) as file:
            file.writelines(chunks)

    def weight_files(self, module: Module) -> list[Path]:
        """The files beside the model's own that hold its weights."""
        return []

    def incompatibility(self, module: Module, node: Node, type_of: TypeOf) -> str | None:
        """Why a new or changed node would keep the file from loading wherever it does now."""
        return None

    def stored_name(self, node: Node) -> str:
        """What other tools call a node. Empty if the file has no name for it, and ours is made up."""
        return node.name

    def parse(self, data: bytes) -> object:
        """A serialized model as the object that this format's own Python tools take."""
        return data

    def strip_metadata(self, module: Module, types: Types) -> bytes:
        """The file without its notes and metadata, in which exporters leave stack traces and paths."""
        return b"".join(self.serialize(replace(module, native=None), types))

    def adopt(self, module: Module) -> Module:
        """A module of this format or of a sibling with the same dialect, as one of this format."""
        return module
