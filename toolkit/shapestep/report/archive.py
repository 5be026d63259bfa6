"""A report's ZIP file. It is untrusted, so it is read in memory and within size limits."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from shapestep.errors import LoadError, SaveError
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import Contents
from shapestep.formats.limits import FREELY_EXPANDED_BYTES, MAX_EXPANSION, ZIP_DAMAGE

MOST_BYTES = 1 << 29
"""The limit for an archive, both packed and unpacked."""
MOST_MEMBERS = 1024
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    """No date and no owner is recorded."""
    if (total := sum(map(len, members.values()))) > MOST_BYTES:
        raise SaveError(
            f"The report would hold {total >> 20:,} MiB, and the limit is {MOST_BYTES >> 20} MiB. "
            "Reduce the model first."
        )
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            # All-zero weights compress so well that the reader would refuse them as a ZIP bomb.
            is_too_dense = len(data) > MAX_EXPANSION // 8 * len(zlib.compress(data, 1))
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_STORED if is_too_dense else zipfile.ZIP_DEFLATED)


def read_archive(path: Path) -> dict[str, bytes]:
    """Every file in the archive, by name. Raises LoadError."""
    if not path.is_file():
        raise LoadError(f"There is no file {str(path)!r}. Give the .zip that `shapestep report` wrote.")
    data, label = Contents.of_file(path).data, repr(path.name)
    if len(data) > MOST_BYTES + (1 << 20):
        raise _oversized(label)
    with opened(bytes(data[:]), label) as archive:
        for name in archive.namelist():
            if re.search(r"^[/\\]|^\w:|(^|[/\\])\.\.([/\\]|$)", name):
                raise LoadError(
                    f"{label} holds {name[:100]!r}, which lies outside its folder. Do not unpack it."
                )
        return {entry.filename: _contents(archive, entry) for entry in archive.infolist()}


@contextmanager
def opened(data: bytes, label: str) -> Iterator[zipfile.ZipFile]:
    """An archive whose stated sizes are within the limits. Damage found in the block raises LoadError."""
    try:
        # Opening an archive with very many members is slow, so count their headers first.
        if data.count(b"PK\x01\x02") > 2 * MOST_MEMBERS:
            raise _oversized(label)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            allowed = min(MOST_BYTES, FREELY_EXPANDED_BYTES + MAX_EXPANSION * len(data))
            if len(entries) > MOST_MEMBERS or sum(entry.file_size for entry in entries) > allowed:
                raise _oversized(label)
            if any(entry.compress_type not in _METHODS for entry in entries):
                raise LoadError(
                    f"{label} uses a compression other than deflate. Pack it again as a plain ZIP."
                )
            yield archive
    except ZIP_DAMAGE as error:
        raise LoadError(f"{label} is no ZIP file, or a damaged one ({error}). Download it again.") from None


def _contents(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # The limit stops a member that understates its size.


def _oversized(label: str) -> LoadError:
    return LoadError(
        f"{label} is too large for a report: the limits are {MOST_BYTES >> 20} MiB unpacked, "
        f"{MAX_EXPANSION} times the packed size, and {MOST_MEMBERS} files. Ask for a reduced one."
    )
