"""TFLite and Circle as entries in the table of formats."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from shapestep.formats.base import Format, TypeOf, Types
from shapestep.formats.contents import Contents
from shapestep.ir import Module, Node


@dataclass(frozen=True)
class LiteFormat(Format):
    name: str
    identifier: bytes
    """Bytes 4 to 8 of a file."""
    schema_version: int
    has_op_versions: bool

    dialect = "lite"
    channels_last = True

    def recognizes(self, contents: Contents) -> bool:
        return contents.data[4:8] == self.identifier

    def read(self, contents: Contents, signature: str | None) -> Module:
        from shapestep.formats.lite import reader

        return reader.read(contents, self, signature)

    def serialize(self, module: Module, types: Types) -> Iterable[bytes | memoryview]:
        from shapestep.formats.lite import writer

        return writer.serialize(module, self, types)

    def weight_files(self, module: Module) -> list[Path]:
        from shapestep.formats.lite.source import StoredModel

        return module.native.file.weight_files.paths if isinstance(module.native, StoredModel) else []

    def incompatibility(self, module: Module, node: Node, type_of: TypeOf) -> str | None:
        from shapestep.formats.lite import opcodes

        return opcodes.why_too_new(module, node, type_of) if self.has_op_versions else None

    def adopt(self, module: Module) -> Module:
        if module.format == self.name:
            return module
        # Circle gives every op version 1. Given 0, the writer picks the version itself.
        nodes = tuple(replace(node, version=0) for node in module.graph.nodes)
        return replace(module, graph=replace(module.graph, nodes=nodes), format=self.name, native=None)


TFLITE = LiteFormat("tflite", b"TFL3", schema_version=3, has_op_versions=True)
CIRCLE = LiteFormat("circle", b"CIR0", schema_version=0, has_op_versions=False)
