"""The ZIP of label files that may be appended to a model."""

import io
import zipfile

from shapestep.errors import SaveError
from shapestep.formats.limits import ZIP_DAMAGE

MAX_UNPACKED_BYTES = 512 << 20


def moved_archive(data: memoryview, position: int) -> bytes:
    """The archive at the end of `data`, if there is one, rebuilt to start at `position`.

    Its offsets count from the start of the model, so its bytes cannot just be copied.
    """
    source, target = _View(data), _Tail(position)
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


class _View(io.RawIOBase):
    """A memoryview as a file. BytesIO would copy it."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        chunk = bytes(self._data[self._position :][: None if size < 0 else size])
        self._position += len(chunk)
        return chunk


class _Tail(io.BytesIO):
    """The end of a file whose first `start` bytes are written elsewhere."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._start + super().seek(offset - self._start if whence == io.SEEK_SET else offset, whence)
