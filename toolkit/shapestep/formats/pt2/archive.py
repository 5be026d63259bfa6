"""The members of a .pt2 file. It is a zip that torch does not compress, so each can be read in part."""

import json
import re
import struct
import zipfile
import zlib
from typing import Any

from shapestep.errors import LoadError
from shapestep.formats.contents import Bytes, Contents
from shapestep.formats.limits import FREELY_EXPANDED_BYTES, MAX_EXPANSION, ZIP_DAMAGE

LARGEST_JSON = 1 << 29
_LOCAL_HEADER = struct.Struct("<4s22xHH")
TOO_OLD = "The file was saved by a torch before 2.9. Export the model again with torch 2.9 or later."
_PICKLED_WEIGHTS = re.compile(r"serialized_state_dict\.(pt|json)|data/weights/[^/]*\.pt")
_PROGRAMS = ("models/model.json", "serialized_exported_program.json")


class Archive:
    """Members go by their path below the one folder that holds them all."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        try:
            with contents.open() as file, zipfile.ZipFile(file) as listing:
                members = [member for member in listing.infolist() if not member.is_dir()]
        except ZIP_DAMAGE:
            raise self.damaged("its list of members is missing or unreadable") from None
        marker = next((m.filename for m in members if m.filename.endswith("archive_format")), "")
        root = marker.removesuffix("archive_format")
        self.members = {member.filename.removeprefix(root): member for member in members}

    @property
    def programs(self) -> dict[str, str]:
        """The member that holds each exported program, by the program's name. The usual one is first."""
        usual = [member for member in _PROGRAMS if member in self.members]
        found = {"model": usual[0]} if usual else {}
        for member in self.members:
            if member.startswith("models/") and member.endswith(".json"):
                found.setdefault(member.removeprefix("models/").removesuffix(".json"), member)
        return found

    @property
    def is_before_raw_weights(self) -> bool:
        """Until torch 2.9, the weights of a program were one pickle."""
        return any(_PICKLED_WEIGHTS.fullmatch(member) for member in self.members)

    def damaged(self, why: str) -> LoadError:
        return LoadError(
            f"{self.contents.label} is a damaged or incomplete .pt2 archive: {why}. "
            "Download or export it again."
        )

    def size(self, name: str) -> int:
        return self._member(name).file_size

    def read(self, name: str) -> memoryview:
        return self.locate(name)[:]

    def locate(self, name: str) -> Bytes:
        member = self._member(name)
        header = self.contents.data[member.header_offset : member.header_offset + _LOCAL_HEADER.size]
        if member.header_offset < 0 or len(header) < _LOCAL_HEADER.size or bytes(header[:4]) != b"PK\x03\x04":
            raise self.damaged(f"{name!r} is not where the archive says")
        start = member.header_offset + len(header) + sum(_LOCAL_HEADER.unpack(header)[1:])
        data = self.contents.span(start, start + member.compress_size)
        if member.compress_type != zipfile.ZIP_STORED:
            data = self._inflated(member, data[:])
        if len(data) != member.file_size:
            raise self.damaged(f"{name!r} is cut short")
        return data

    def json(self, name: str) -> Any:
        if self.size(name) > LARGEST_JSON:
            raise self.damaged(f"{name!r} is larger than {LARGEST_JSON >> 20} MB")
        data, checksum = self.read(name), self._member(name).CRC
        if checksum and zlib.crc32(data) != checksum:  # torch can be told to write no checksums.
            raise self.damaged(f"{name!r} does not match its checksum")
        try:
            return json.loads(bytes(data))
        except (ValueError, RecursionError, MemoryError):
            raise self.damaged(f"{name!r} is no JSON, or is too deep or too large to hold") from None

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self.members:
            raise self.damaged(f"it lacks {name!r}")
        return self.members[name]

    def _inflated(self, member: zipfile.ZipInfo, data: memoryview) -> memoryview:
        is_modest = member.file_size <= max(FREELY_EXPANDED_BYTES, MAX_EXPANSION * len(data))
        if member.compress_type != zipfile.ZIP_DEFLATED or not is_modest:
            raise LoadError(
                f"{self.contents.label} holds {member.filename!r} compressed by an unusual method, or more "
                f"than {MAX_EXPANSION} times. Use the file as torch.export.save wrote it."
            )
        try:
            return memoryview(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, member.file_size + 1))
        except (zlib.error, MemoryError):
            raise self.damaged(f"{member.filename!r} cannot be unpacked") from None
