"""How much room boxes need, in pixels. The font sizes are those of `draw.css`."""

import math
import unicodedata
from typing import NamedTuple

from shapestep.draw.view import Box, View

PADDING = 8
_MARKS = {"same": "", "removed": "− ", "added": "+ ", "changed": "~ "}


class Spacing(NamedTuple):
    header: int
    line: int
    foot: int
    between_rows: int
    between_columns: int


def spacing_of(view: View) -> Spacing:
    return Spacing(17, 11, 5, 14, 12) if view.is_compact else Spacing(22, 14, 7, 23, 20)


def heading(box: Box) -> str:
    return ("▸ " if box.kind == "group" else _MARKS[box.status]) + box.title


def title_width(text: str) -> float:
    """An upper bound in 12 px bold Arial or Helvetica."""
    return 12 * sum(map(_ems, text))


def _ems(char: str) -> float:
    if not char.isascii() or char in "MWmw@%":
        return 1.05
    return 0.4 if char in " fijlrtI.,:;/()[]-" else 0.78 if char.isupper() or char == "&" else 0.62


def line_width(text: str) -> float:
    """An upper bound in an 11 px monospace font, whose missing glyphs come from wider fonts."""
    wide = (1.0 if unicodedata.east_asian_width(c) in "WF" else 0.6 for c in text if not c.isascii())
    return 11 * 0.61 * (len(text) + sum(wide))


def box_size(box: Box, spacing: Spacing) -> tuple[int, int]:
    if box.kind == "stub":
        return math.ceil(line_width(heading(box))) + 2 * PADDING, 18
    width = max(title_width(heading(box)), 40, *(line_width(line.text) for line in box.lines))
    body = len(box.lines) * spacing.line + spacing.foot if box.lines else 0
    return 2 * math.ceil(width / 2) + 2 * PADDING, spacing.header + body
