"""Writing a file so that it is either whole or as it was."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shapestep.errors import SaveError
from shapestep.formats.contents import as_path, preserve

_ADVICE = {
    errno.ENOENT: "Create the folder first.",
    errno.ENOSPC: "Free some space or choose another disk.",
    errno.EDQUOT: "Free some space or choose another disk.",
    errno.EACCES: "Choose a place that you may write to.",
    errno.EROFS: "Choose a place that you may write to.",
}


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends well, and vanishes if it does not.

    Models that were loaded from the old file keep their weights. OSError becomes SaveError.
    """
    target = as_path(path)
    with staged(target) as temporary:
        with temporary.open("xb") as file:
            yield file
            flush_to_disk(file)
        with suppress(OSError):
            shutil.copymode(target, temporary)
        preserve(target)
        os.replace(temporary, target)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An unused path beside `target`. Whatever is still there when the block ends is removed."""
    temporary = target.parent / f".shapestep-{secrets.token_hex(8)}.tmp"
    try:
        _check_replaceable(target)
        yield temporary
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, "Choose another path.")
        raise SaveError(f"Cannot write {str(target)!r}: {error.strerror or error}. {advice}") from error
    finally:
        with suppress(OSError, ValueError):
            temporary.unlink()


def flush_to_disk(file: BinaryIO) -> None:
    """Some file systems only now report that they are full."""
    file.flush()
    os.fsync(file.fileno())


def _check_replaceable(target: Path) -> None:
    if "\0" in str(target):
        raise SaveError(f"Cannot write {str(target)!r}: a path cannot hold a NUL character.")
    if not target.exists():
        return
    if not target.is_file():
        what = "a folder" if target.is_dir() else "a pipe or a device"
        raise SaveError(f"Cannot write {str(target)!r}: it is {what}. Give the path of a file.")
    if not os.access(target, os.W_OK):  # A rename would not ask.
        raise PermissionError(errno.EACCES, "the file is read-only")
