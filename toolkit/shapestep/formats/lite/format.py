"""TFLite and Circle as entries in the table of formats."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from shapestep.formats.base import Format, Types
from shapestep.formats.contents import Contents
from shapestep.ir import Module


@dataclass(frozen=True)
class LiteFormat(Format):
    name: str
    identifier: bytes
    """Bytes 4 to 8 of a file."""
    schema_version: int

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

    def adopt(self, module: Module) -> Module:
        if module.format == self.name:
            return module
        # Circle gives every op version 1. Given 0, the writer picks the version itself.
        nodes = tuple(replace(node, version=0) for node in module.graph.nodes)
        return replace(module, graph=replace(module.graph, nodes=nodes), format=self.name, native=None)


TFLITE = LiteFormat("tflite", b"TFL3", schema_version=3)
CIRCLE = LiteFormat("circle", b"CIR0", schema_version=0)
