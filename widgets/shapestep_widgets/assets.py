"""The scripts and styles, as the two strings that anywidget sends to the browser."""

import functools
import json
from pathlib import Path

from shapestep.draw import stylesheet

_ROOT = Path(__file__).parent
_LOADER = _ROOT / "loader.js"


@functools.cache
def script(entry: str) -> str:
    """The loader, with the source of every module for it to link. `entry` exports the host's `render`."""
    sources = {path.relative_to(_ROOT).as_posix(): _text(path) for path in sorted(_ROOT.glob("*/*.js"))}
    return f"const [ENTRY, SOURCES] = {json.dumps([entry, sources])};\n{_text(_LOADER)}"


@functools.cache
def styles() -> str:
    return "\n".join([stylesheet(), *map(_text, sorted(_ROOT.glob("*/*.css")))])


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")
