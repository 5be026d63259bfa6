"""The Python code that a node was traced from. All of it is text from the model, and is never run."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

from shapestep.text import shorten

_FRAME = re.compile(
    r'^ *File "([^\n]*)", line (\d{1,9}), in ([^\n]*)(?:\n(?! *File ")([^\n]*))?', re.MULTILINE
)
_TORCH_ITSELF = re.compile(
    r"-packages[/\\]torch[/\\]|\btorch[/\\](nn|fx|export|onnx|_\w+)[/\\]|^<eval_with_key>"
)
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")
_LONGEST_PART = 120


class SourceFrame(NamedTuple):
    file: str
    line: int
    function: str
    code: str

    @property
    def place(self) -> str:
        """`net.py:9`. The folders are left out, since they say whose machine made the model."""
        name = "cell" if _NOTEBOOK_CELL.search(self.file) else PureWindowsPath(self.file).name
        return f"{name}:{self.line}"

    @property
    def is_torchs(self) -> bool:
        return _TORCH_ITSELF.search(self.file) is not None

    def text(self, scope: str = "") -> str:
        where = f"{_tidy(self.place)} in {_tidy(scope or self.function)}"
        return f"{where}: {_tidy(self.code.removeprefix('return '))}" if self.code else where


@dataclass(frozen=True, slots=True, repr=False)
class SourceLocation:
    """It prints as the user's innermost line: `net.py:9 in skip: torch.cat([x, up], 1)`."""

    stack_trace: str
    """As Python prints one. It is parsed only when someone looks."""
    module: str = ""
    """The path of the innermost torch module, such as `layers.0.attention`. The root's is empty."""

    @property
    def frames(self) -> tuple[SourceFrame, ...]:
        """Outermost first, without torch's own unless there are no others."""
        return _frames(self.stack_trace)

    @property
    def scope(self) -> tuple[str, ...]:
        """The module path as nested groups. An index stays with its list: `layers.0`, then `attention`."""
        return tuple(re.split(r"\.(?!\d|slice\()", self.module)) if self.module else ()

    def to_dict(self) -> dict[str, str | int | None]:
        file, line, _, code = self.frames[-1] if self.frames else (None,) * 4
        return {"file": file, "line": line, "code": code, "module": self.module}

    def __repr__(self) -> str:
        return self.frames[-1].text(self.module) if self.frames else f"in {_tidy(self.module)}"


def source_of(stack_trace: str, module: str) -> SourceLocation | None:
    """None if the exporter recorded neither a line nor a module."""
    return SourceLocation(stack_trace, module) if module or _FRAME.search(stack_trace) else None


@functools.lru_cache(maxsize=4096)
def _frames(stack_trace: str) -> tuple[SourceFrame, ...]:
    found = _FRAME.findall(stack_trace)
    frames = [SourceFrame(file, int(line), function, code.strip()) for file, line, function, code in found]
    return tuple([frame for frame in frames if not frame.is_torchs] or frames)


def _tidy(text: str) -> str:
    return shorten(text, _LONGEST_PART)
