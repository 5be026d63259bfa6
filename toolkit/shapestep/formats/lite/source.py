"""The file that a module was read from, and the `native` records that tie the IR back to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from shapestep.formats.contents import Bytes, Contents
from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.layout import Record
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import Graph, Quantization, Value
from shapestep_kernels.arrays import Array

T = TypeVar("T")


def item(items: Sequence[T] | None, index: int, kind: str) -> T:
    """`items[index]`, for an index that came from the file."""
    if not items or not 0 <= index < len(items):
        raise Malformed(f"it refers to {kind} {index}, but has {len(items or ())} of them")
    return items[index]


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="backslashreplace")


@dataclass(frozen=True, eq=False)
class File:
    """A decoded model file."""

    name: str
    format: str
    contents: Contents
    model: Record
    weight_files: WeightFiles = field(default_factory=WeightFiles)
    conversions: dict[tuple[object, ...], Array] = field(default_factory=dict)
    """Blockwise scales and zero points in the IR's dtypes, so that tensors which share them share these."""

    @property
    def subgraphs(self) -> list[Record]:
        return self.model["subgraphs"] or []

    @property
    def signatures(self) -> list[Record]:
        return self.model["signatures"] or []

    @cached_property
    def marks_ranks(self) -> bool:
        """Whether the program that wrote the file knew of `has_rank`."""
        return any(tensor["has_rank"] for graph in self.subgraphs for tensor in graph["tensors"] or ())

    @cached_property
    def external_buffers(self) -> Mapping[int, Record]:
        return {buffer["id"]: buffer for buffer in self.model["external_buffers"] or ()}

    def buffer(self, index: int) -> Buffer:
        """Buffer 0 is the empty one by convention, and some files leave it out."""
        if index == 0 and not self.model["buffers"]:
            return Buffer(index, memoryview(b""))
        record = item(self.model["buffers"], index, "buffer")
        if record["offset"] > 1:
            return Buffer(index, self.span(record["offset"], record["size"]), is_outside=True)
        return Buffer(index, record["data"] or memoryview(b""))

    def span(self, offset: int, size: int) -> Bytes:
        """Data that is stored after the flatbuffer."""
        if offset + size > len(self.contents.data):
            raise Malformed(
                f"it has data up to byte {offset + size:,} but ends at {len(self.contents.data):,}, "
                "so it may have been cut short"
            )
        return self.contents.span(offset, offset + size)


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    index: int
    data: Bytes
    is_outside: bool = False
    """Whether it is an offset buffer, stored after the flatbuffer."""


@dataclass(frozen=True, slots=True, eq=False)
class StoredData:
    """`Weights.native`: a constant's bytes, and the tensor that says how they are coded."""

    file: File
    buffer: Buffer
    tensor: Record


@dataclass(frozen=True, slots=True, eq=False)
class StoredTensor:
    """`Value.native`. The name and quantization are as they were read, to tell whether they were edited."""

    file: File
    index: int
    record: Record
    name: str
    quantization: Quantization | None
    parameters: Mapping[str, Value]
    """The tensors that hold blockwise scales and zero points, by the field that points at them."""


@dataclass(frozen=True, slots=True, eq=False)
class StoredOperator:
    """`Node.native`. The op, version and attrs are as they were read."""

    index: int
    record: Record
    code: Record
    op: str
    attrs: Mapping[str, Any]
    custom_options: memoryview | None
    sparse_inputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class StoredSubgraph:
    """`Graph.native`."""

    index: int
    record: Record
    values: Sequence[Value]
    """One for each tensor, used or not."""


@dataclass(frozen=True, eq=False)
class StoredModel:
    """`Module.native`: the file, and the subgraph that was opened as it was then."""

    file: File
    index: int
    graph: Graph
