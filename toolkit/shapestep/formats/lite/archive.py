"""The ZIP of label files that may be appended to a model."""

import io
import zipfile

from shapestep.errors import SaveError
from shapestep.formats.contents import Contents
from shapestep.formats.limits import ZIP_DAMAGE

MAX_UNPACKED_BYTES = 512 << 20


def moved_archive(contents: Contents, position: int) -> bytes:
    """The archive at the end of a file, if there is one, rebuilt to start at `position`.

    Its offsets count from the start of the model, so its bytes cannot just be copied.
    """
    with contents.open() as source:
        return _repacked(source, _Tail(position))


def _repacked(source: io.BufferedIOBase, target: io.BytesIO) -> bytes:
    try:
        if not zipfile.is_zipfile(source):
            return b""
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
            if sum(member.file_size for member in old.infolist()) > MAX_UNPACKED_BYTES:
                raise SaveError(
                    f"The ZIP appended to the model unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB."
                )
            new.comment = old.comment
            for member in old.infolist():
                with old.open(member) as content:
                    new.writestr(member, content.read(member.file_size + 1))
    except ZIP_DAMAGE as error:
        raise SaveError(f"The ZIP appended to the model is damaged ({error}). Download it again.") from None
    return target.getvalue()


class _Tail(io.BytesIO):
    """The end of a file whose first `start` bytes are written elsewhere."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._start + super().seek(offset - self._start if whence == io.SEEK_SET else offset, whence)
