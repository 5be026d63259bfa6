"""The parts from which a tab or a card is put together in Python. js/blocks.js draws them.

Text is always shown as text. A control names the command that it runs, and that command's arguments.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from markupsafe import Markup

Json: TypeAlias = dict[str, Any]
Block: TypeAlias = Json | None
"""None is left out, which suits `x if shown else None`."""
Command: TypeAlias = Callable[..., object]
Cell: TypeAlias = str | int | float | tuple[str, float] | None
"""A tuple is a text and the number by which it sorts."""


def action(command: Command, /, **args: object) -> Json:
    """What a click on a table's row does."""
    return {"command": command.__name__, "args": args}


def text(words: str, tone: Literal["plain", "quiet", "label", "code"] = "plain") -> Json:
    return {"kind": "text", "text": words, "tone": tone}


def row(*blocks: Block) -> Json:
    """Blocks side by side."""
    return {"kind": "row", "blocks": blocks}


def columns(wide: Sequence[Block], narrow: Sequence[Block]) -> Json:
    """Two stacks side by side, which scroll apart: what a click changes in one stays in view in the other."""
    return {"kind": "columns", "columns": [wide, narrow]}


def card(*blocks: Block, is_bad: bool = False) -> Json:
    return {"kind": "card", "blocks": blocks, "is_bad": is_bad}


def button(
    label: str, command: Command, /, *, primary: bool = False, about: str = "", **args: object
) -> Json:
    return {"kind": "button", "label": label, "primary": primary, "about": about, **action(command, **args)}


def field(label: str, value: str, command: Command, /, *, hint: str = "", **args: object) -> Json:
    """The command also gets what was typed, as `value`. If it raises, the field is marked."""
    return {"kind": "field", "label": label, "value": value, "hint": hint, **action(command, **args)}


def choice(label: str, options: Mapping[str, str], value: str, command: Command, /, **args: object) -> Json:
    """The command also gets the chosen key, as `value`."""
    return {"kind": "choice", "label": label, "options": options, "value": value, **action(command, **args)}


def checkbox(label: str, value: bool, command: Command, /, **args: object) -> Json:
    """The command also gets the new state, as `value`."""
    return {"kind": "checkbox", "label": label, "value": value, **action(command, **args)}


def upload(label: str, command: Command, /, *, accept: str = "", **args: object) -> Json:
    """A button that asks for a file. The command also gets it, as the `InputFile` `source`."""
    return {"kind": "upload", "label": label, "accept": accept, **action(command, **args)}


def dialog_button(label: str, dialog: Literal["diff", "open"]) -> Json:
    """Opens one of the dialogs of the model's menu."""
    return {"kind": "dialog", "label": label, "dialog": dialog}


def table(
    label: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    actions: Sequence[Json | None] = (),
    chosen: int | None = None,
) -> Json:
    """The browser sorts and filters it. `actions` has one for each row, if rows can be clicked."""
    return {
        "kind": "table",
        "label": label,
        "headings": headings,
        "rows": rows,
        "actions": actions,
        "chosen": chosen,
    }


def picture(label: str, svg: Markup) -> Json:
    """An SVG that we drew. Its `ss-plot-*` classes follow the theme."""
    return {"kind": "picture", "label": label, "svg": str(svg)}


def download(name: str, data: bytes) -> Json:
    """For a command to return: the browser saves it as a file."""
    return {"download": {"name": name, "base64": base64.b64encode(data).decode()}}
