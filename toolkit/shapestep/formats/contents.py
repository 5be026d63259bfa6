"""The bytes of a model or of its weights. A small file is read whole, and a large one on demand.

People export again over a file that they have loaded. So a file is never mapped, which would show the new
bytes or crash on the missing ones, and never kept open, which on Windows would block the writer. Each read
opens it, and checks that it is still the file that was loaded.
"""

from __future__ import annotations

import difflib
import io
import os
import shutil
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from shapestep.errors import FileChangedError, LoadError, UsageError
from shapestep_kernels.alignment import aligned_empty

SMALLEST_LAZY_FILE = 1 << 22
_SMALLEST_LAZY_SPAN = 1025
"""Shapes depend on small constants, so those are read at once and outlive any change to the file."""

_loaded: weakref.WeakSet[LazyFile] = weakref.WeakSet()


class Stamp(NamedTuple):
    """What tells one version of a file from the next. Unlike `modified`, `changed` cannot be set back."""

    size: int
    modified: int
    changed: int
    inode: int

    @classmethod
    def of(cls, file: io.BufferedIOBase) -> Stamp:
        return cls._from(os.fstat(file.fileno()))

    @classmethod
    def at(cls, path: Path) -> Stamp | None:
        try:
            return cls._from(path.stat())
        except OSError:
            return None

    @classmethod
    def _from(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class LazyFile:
    """One version of a file on disk."""

    def __init__(self, path: Path, stamp: Stamp) -> None:
        self.name = path.name
        self.path = Path(os.path.realpath(path))
        self.stamp = stamp
        self._preserved: io.BufferedIOBase | None = None
        self._lock = threading.RLock()
        _loaded.add(self)

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        """Raises FileChangedError unless the file is the same from the start of the block to its end."""
        with self._lock:
            try:
                file = self._preserved or self.path.open("rb")
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                raise self._changed("is gone") from None
            except OSError as error:
                raise LoadError(f"Cannot read {self.name!r}: {error.strerror}.") from None
            try:
                self._check(file)
                try:
                    yield file
                finally:
                    self._check(file)  # A change also explains whatever damage the block found.
            finally:
                if file is not self._preserved:
                    file.close()

    def read(self, start: int, stop: int) -> memoryview:
        try:
            data = aligned_empty((stop - start,), np.dtype(np.uint8)).data
            with self.open() as file:
                file.seek(start)
                return data[: file.readinto(data)].toreadonly()
        except MemoryError:
            raise LoadError(f"{stop - start:,} bytes of {self.name!r} do not fit in memory.") from None
        except OSError as error:
            raise LoadError(f"Cannot read {self.name!r}: {error.strerror}.") from None

    def preserve(self) -> None:
        """Keep this version readable once its path has been replaced or removed."""
        with self.open() as file:
            if self._preserved:
                return
            kept: io.BufferedIOBase
            if os.name == "posix":  # An open file outlives its name.
                kept = os.fdopen(os.dup(file.fileno()), "rb")
            else:
                kept = tempfile.TemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(file, kept)
                kept.flush()
        weakref.finalize(self, kept.close)
        self._preserved, self.stamp = kept, Stamp.of(kept)

    def _check(self, file: io.BufferedIOBase) -> None:
        fields = 2 if self._preserved else None  # Losing its name counts as a change of status.
        if Stamp.of(file)[:fields] != self.stamp[:fields]:
            raise self._changed("has changed")

    def _changed(self, what: str) -> FileChangedError:
        return FileChangedError(f"{self.name!r} {what} since it was loaded. Load the model again.")


def preserve(path: Path) -> None:
    """Call before replacing or removing a file or a folder, so that models loaded from it stay usable."""
    real = Path(os.path.realpath(path.parent), path.name)
    for file in list(_loaded):
        if file.path.is_relative_to(real):
            with suppress(LoadError):
                file.preserve()


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    """Bytes that are still in their file. Slicing reads them."""

    file: LazyFile
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, part: slice) -> memoryview:
        wanted = range(self.start, self.stop)[part]
        return self.file.read(wanted.start, wanted.start + len(wanted))


Bytes: TypeAlias = memoryview | Span
"""Bytes in memory or in a file. Either way `len(data)` is free, and `data[:]` is a memoryview."""


@dataclass(frozen=True, eq=False)
class Contents:
    data: Bytes
    path: Path | None = None

    @classmethod
    def of_file(cls, path: Path, smallest_lazy: int = SMALLEST_LAZY_FILE) -> Contents:
        try:
            mode = path.stat().st_mode
            if stat.S_ISDIR(mode):
                raise LoadError(f"{str(path)!r} is a folder. Give the path of a file.")
            if not stat.S_ISREG(mode):
                raise LoadError(f"{str(path)!r} is a pipe or a device. Save the model to a file first.")
            with path.open("rb") as file:
                stamp = Stamp.of(file)
                if stamp.size < smallest_lazy:
                    return cls(memoryview(file.read()), path.absolute())
            return cls(Span(LazyFile(path, stamp), 0, stamp.size), path.absolute())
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

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        """The bytes as a file, for a parser that makes many small reads."""
        if isinstance(self.data, Span):
            with self.data.file.open() as file:
                yield file
        else:
            yield io.BytesIO(self.data.obj)  # This shares the bytes.

    def read(self, start: int, stop: int) -> memoryview:
        return self.data[start:stop]

    def span(self, start: int, stop: int) -> Bytes:
        """Some of the bytes, left in the file if they are many."""
        stop = min(stop, len(self.data))
        if isinstance(self.data, Span) and stop - start >= _SMALLEST_LAZY_SPAN:
            return Span(self.data.file, start, stop)
        return self.data[start:stop]


def as_path(path: str | os.PathLike[str]) -> Path:
    """A path that a user gave, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"Expected the path of a file, as a str or a Path, and got {type(path).__name__}.")
    return Path(os.path.expanduser(os.fsdecode(path)))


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
