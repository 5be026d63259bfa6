"""Finding and mapping the files that hold a model's weights."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath

from onnx import TensorProto

from shapestep.errors import LoadError
from shapestep.formats.contents import Contents, is_unchanged
from shapestep.formats.onnx.names import text


class WeightFiles:
    """The external data of one model. Locations are checked at once, and files are opened on first use."""

    def __init__(self, model: Path | None = None) -> None:
        self._model = model
        self._files: dict[str, _WeightFile] = {}

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files.values() if file.path]

    def __bool__(self) -> bool:
        return bool(self._files)

    def locate(self, tensor: TensorProto, size: int) -> Callable[[], memoryview]:
        """How to get the `size` bytes of an external tensor."""
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location, offset = entries.get("location", ""), _count(entries, "offset", tensor)
        if (length := _count(entries, "length", tensor)) and length < size:
            raise LoadError(f"The tensor {tensor.name!r} needs {size:,} bytes but is given {length:,}.")
        if location not in self._files:
            self._files[location] = _WeightFile(location, self._path_of(location))
        file = self._files[location]
        file.tensors += 1
        file.check_length(offset + max(size, length))
        return partial(file.span, offset, offset + size)

    def _path_of(self, location: str) -> Path | None:
        # Windows' rules know both kinds of slash, and drives.
        relative = PureWindowsPath(location)
        escapes = relative.anchor or os.path.normpath(relative.as_posix()).split(os.sep)[0] == ".."
        if escapes or "\0" in location or not relative.parts:
            raise _outside(location)
        if self._model is None:
            return None
        path = Path(os.path.realpath(self._model.parent.joinpath(*relative.parts)))
        # In the Hugging Face cache, a model and its weights are both links into one other folder.
        if not any(map(path.is_relative_to, (self._model.parent.resolve(), self._model.resolve().parent))):
            raise _outside(location)
        return path


class _WeightFile:
    def __init__(self, location: str, path: Path | None) -> None:
        self.path = path
        self.tensors = 0
        self._location = location
        self._contents: Contents | None = None
        self._status: os.stat_result | None = None
        with suppress(OSError):
            self._status = path.stat() if path and path.is_file() else None

    def check_length(self, needed: int) -> None:
        if self._status and self._status.st_size < needed:
            raise LoadError(
                f"The weight file {self._location!r} has {self._status.st_size:,} bytes, but the model reads "
                f"up to byte {needed:,}. It is cut short or belongs to another model: copy it again."
            )

    def span(self, start: int, stop: int) -> memoryview:
        contents = self._contents or self._open()
        if self.tensors > 1:  # With one file for each tensor, keeping all open would use up descriptors.
            self._contents = contents
        self.check_length(stop)
        return contents.span(start, stop)

    def _open(self) -> Contents:
        if self.path is None:
            raise LoadError(
                f"The weights are in the file {self._location!r}, and a model given in memory has no folder "
                "to find it in. Load the model by its path."
            )
        if not os.path.isfile(self.path):
            raise LoadError(
                f"The weight file {self._location!r} is missing. Shapes and drawings work without it; "
                f"to run or save the model, put it at {str(self.path)!r}."
            )
        contents = Contents.of_file(self.path)
        if self._status and contents.status and not is_unchanged(self._status, contents.status):
            raise LoadError(f"The weight file {self._location!r} has changed. Load the model again.")
        self._status = contents.status
        return contents


def _count(entries: dict[str, str], key: str, tensor: TensorProto) -> int:
    digits = entries.get(key, "").strip() or "0"
    if not digits.isdecimal() or len(digits) > 20:
        raise LoadError(f"The external data of {tensor.name!r} has the impossible {key} {digits[:40]!r}.")
    return int(digits)


def _outside(location: str) -> LoadError:
    return LoadError(
        f"The model wants its weights from {location!r}, which is not a file inside its own folder. "
        "We do not read there: keep the weights beside the model, under a relative name."
    )
