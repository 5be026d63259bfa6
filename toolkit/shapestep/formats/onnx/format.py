"""ONNX as an entry in the table of formats."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from shapestep.errors import unknown_name
from shapestep.formats.base import Format, Types
from shapestep.formats.contents import Contents
from shapestep.formats.sniff import HEAD_BYTES, as_text, describe_foreign
from shapestep.ir import Module, Node

Syntax: TypeAlias = Literal["protobuf", "textproto", "json", "onnxtxt"]

_TEXT_SYNTAXES: dict[Syntax, str] = {
    "json": r'\s*\{.*"(ir_?[vV]ersion|opset_?[iI]mport|op_?[tT]ype)"\s*:',
    "textproto": r"(\s|#[^\n]*+)*+((ir_version|producer_name)\s*:|(graph|opset_import)\s*:?\s*[{<])",
    "onnxtxt": r"(\s|#[^\n]*+)*+<[^>]*\b(ir_version|opset_import)\s*:",
}

# The tags of ModelProto's fields. Writers put ir_version first, but they do not have to.
_FIRST_BYTES = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca\xd2"


class OnnxFormat(Format):
    name = "onnx"
    dialect = "onnx"
    zero_is_dynamic = True  # As old exporters write it.

    def recognizes(self, contents: Contents) -> bool:
        return _syntax_of(contents) is not None

    def read(self, contents: Contents, signature: str | None) -> Module:
        if signature is not None:
            raise unknown_name("signature", signature, ())
        from shapestep.formats.onnx import reader

        return reader.read(contents, _syntax_of(contents) or "protobuf")

    def serialize(self, module: Module, types: Types) -> Iterable[bytes]:
        from shapestep.formats.onnx import writer

        return [writer.to_bytes(module, types)]

    def write(self, module: Module, path: Path, types: Types, external_data: bool | None) -> None:
        from shapestep.formats.onnx import writer

        writer.write(module, path, types, external_data)

    def weight_files(self, module: Module) -> list[Path]:
        from shapestep.formats.onnx import writer

        return writer.weight_files(module).paths

    def stored_name(self, node: Node) -> str:
        from shapestep.formats.onnx.graph_reader import NodeRecord
        from shapestep.formats.onnx.names import text

        record = node.native if isinstance(node.native, NodeRecord) else None
        return text(record.proto.name) if record and node.name == record.name else node.name

    def parse(self, data: bytes) -> object:
        from onnx import ModelProto

        return ModelProto.FromString(data)

    def strip_metadata(self, module: Module, types: Types) -> bytes:
        from shapestep.formats.onnx import writer

        return writer.to_bare_bytes(module, types)


ONNX = OnnxFormat()


def _syntax_of(contents: Contents) -> Syntax | None:
    head = bytes(contents.data[:HEAD_BYTES])
    # Protobuf has no magic number, and the strings in a model can look like anything, so it goes first.
    if head[0] in _FIRST_BYTES and not describe_foreign(head[:16]):
        return "protobuf"
    text = as_text(head)
    return next((name for name, start in _TEXT_SYNTAXES.items() if re.match(start, text, re.DOTALL)), None)
