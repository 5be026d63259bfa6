"""torch.export's archives as an entry in the table of formats."""

import re
from typing import NoReturn

from shapestep.errors import SaveError
from shapestep.formats.base import Format, Types
from shapestep.formats.contents import Contents
from shapestep.formats.sniff import HEAD_BYTES
from shapestep.ir import Module

_MEMBER = re.compile(rb"archive_format|serialized_exported_program|/data/(weights|constants)/(weight|model)")


class Pt2Format(Format):
    name = "pt2"
    dialect = "aten"
    is_writable = False

    def recognizes(self, contents: Contents) -> bool:
        # A zip lists its members at its end. If that is cut off, the first member still tells.
        head, tail = bytes(contents.data[:512]), contents.data[-HEAD_BYTES:]
        return head.startswith(b"PK\x03\x04") and bool(_MEMBER.search(head + tail))

    def read(self, contents: Contents, signature: str | None) -> Module:
        from shapestep.formats.pt2 import reader

        return reader.read(contents, signature)

    def serialize(self, module: Module, types: Types) -> NoReturn:
        raise SaveError("A .pt2 model cannot be saved. Export it from PyTorch as ONNX, and load that.")


PT2 = Pt2Format()
