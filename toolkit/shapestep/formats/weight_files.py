"""The files beside a model that hold its weights, and which of them may be read."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from shapestep.errors import LoadError
from shapestep.formats.contents import SMALLEST_LAZY_FILE, Contents


class WeightFiles:
    """The external data of one model. A file that is missing or refused matters only once it is read."""

    def __init__(self, model: Path | None = None) -> None:
        self._model = model
        self._paths: dict[str, Path | None] = {}
        self._opened: dict[str, Contents] = {}
        self._room = SMALLEST_LAZY_FILE
        """How many more bytes may be read at once. A model may have a small file for each tensor."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in self._paths.values() if path]

    def __bool__(self) -> bool:
        return bool(self._paths)

    def locate(self, location: str, start: int, size: int) -> Callable[[], memoryview]:
        """How to read `size` bytes of a file. Raises LoadError now only if the file is too short."""
        if location not in self._paths:
            self._paths[location] = self._model and _permitted_path(self._model, location)
            with suppress(LoadError):
                self._open(location)
        if location in self._opened:
            data = self._checked(location, start + size).span(start, start + size)
            return lambda: data[:]
        return lambda: self._checked(location, start + size).data[start : start + size]

    def _checked(self, location: str, needed: int) -> Contents:
        contents = self._opened.get(location) or self._open(location)
        if len(contents.data) < needed:
            raise LoadError(
                f"The weight file {location!r} has {len(contents.data):,} bytes, but the model reads "
                f"up to byte {needed:,}. It is cut short or belongs to another model: copy it again."
            )
        return contents

    def _open(self, location: str) -> Contents:
        if self._model is None:
            raise LoadError(
                f"The weights are in the file {location!r}, and a model given in memory has no folder "
                "to find it in. Load the model by its path."
            )
        # A file that was missing at first may since have come as a link.
        if (path := _permitted_path(self._model, location)) is None:
            raise LoadError(
                f"The model wants its weights from {location!r}, which is not a file inside its own folder. "
                "We do not read there: keep the weights beside the model, under a relative name."
            )
        if not os.path.isfile(path):
            raise LoadError(
                f"The weight file {location!r} is missing. Shapes and drawings work without it; "
                f"to run or save the model, put it at {str(path)!r}."
            )
        contents = self._opened[location] = Contents.of_file(path, self._room)
        if isinstance(contents.data, memoryview):
            self._room -= len(contents.data)
        return contents


def _permitted_path(model: Path, location: str) -> Path | None:
    """The real path of a weight file, unless a name or a link leads away from the model."""
    relative = PureWindowsPath(location)  # Windows' rules know both kinds of slash, and drives.
    escapes = relative.anchor or os.path.normpath(relative.as_posix()).split(os.sep)[0] == ".."
    if escapes or "\0" in location or not relative.parts:
        return None
    named = model.parent.joinpath(*relative.parts)
    real = _real(named)
    is_near = real.is_relative_to(_real(model.parent)) or real.is_relative_to(_real(model).parent)
    return real if is_near or _is_in_hub_cache(model, named) else None


def _is_in_hub_cache(model: Path, weights: Path) -> bool:
    """Hugging Face links both files into REPO/blobs, and each of those maybe on into STORE/1f/HASH."""
    blobs, real = _linked_folder(model), _real(weights)
    if blobs is None or blobs != _linked_folder(weights):
        return False
    stores = {blobs.parent.parent / "blobs", _store_of(_real(model))} - {None}
    return real.parent == blobs or _store_of(real) in stores


def _linked_folder(link: Path) -> Path | None:
    """The folder that one step along a link leads to."""
    try:
        return _real((link.parent / link.readlink()).parent)
    except OSError:
        return None


def _store_of(blob: Path) -> Path | None:
    return blob.parent.parent if re.fullmatch("[0-9a-f]{2}", blob.parent.name) else None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike `resolve`, this does not raise on a loop of links.
