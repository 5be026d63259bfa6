"""The bytes of a model or of its weights, mapped and not read when they come from a large file."""

from __future__ import annotations

import difflib
import mmap
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shapestep.errors import LoadError

# A mapping holds a file descriptor and shows later changes to the file. A small copy costs less.
SMALLEST_MAPPED_FILE = 1 << 22


@dataclass(frozen=True, eq=False)
class Contents:
    data: memoryview
    path: Path | None = None
    status: os.stat_result | None = None
    """The file as it was when it was opened."""

    @classmethod
    def of_file(cls, path: Path) -> Contents:
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode):
                raise LoadError(f"{str(path)!r} is a folder. Give the path of a file.")
            if not stat.S_ISREG(status.st_mode):
                raise LoadError(f"{str(path)!r} is a pipe or a device. Save the model to a file first.")
            return cls(_bytes_of(path, status.st_size), path.absolute(), status)
        except FileNotFoundError:
            raise LoadError(f"There is no file {str(path)!r}. {_advice_on_missing(path)}") from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise LoadError(f"Cannot open {str(path)[:300]!r}: {reason}.") from None

    @property
    def name(self) -> str:
        """What to call the model."""
        return self.path.stem if self.path else "model"

    @property
    def label(self) -> str:
        """How a message opens when it is about these bytes."""
        return repr(self.path.name) if self.path else "The data"

    def span(self, start: int, stop: int) -> memoryview:
        """Some of the bytes, unless the file was rewritten in place, which shows through a mapping."""
        if self.path and self.status and isinstance(self.data.obj, mmap.mmap):
            with suppress(OSError):
                now = self.path.stat()
                if os.path.samestat(now, self.status) and not is_unchanged(self.status, now):
                    raise LoadError(f"{self.label} has changed since it was loaded. Load the model again.")
        return self.data[start:stop]


def is_unchanged(before: os.stat_result, now: os.stat_result) -> bool:
    return (before.st_size, before.st_mtime_ns) == (now.st_size, now.st_mtime_ns)


def _bytes_of(path: Path, size: int) -> memoryview:
    with path.open("rb") as file:
        if size >= SMALLEST_MAPPED_FILE:
            with suppress(OSError):  # Some network and FUSE file systems cannot map.
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        try:
            return memoryview(file.read())
        except MemoryError:
            raise LoadError(f"{path.name!r} can be neither mapped nor held in memory.") from None


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _advice_on_missing(path: Path) -> str:
    if path.parts[0] in ("http:", "https:"):
        return "Models are not fetched from the web: download it and give its path."
    if path.is_symlink():
        return "It is a link to a file that is gone."
    if close := difflib.get_close_matches(path.name, names_in(path.parent), n=1):
        return f"Did you mean {str(path.with_name(close[0]))!r}?"
    return 'Check the path, or try a bundled model such as "example:yamnet".'
