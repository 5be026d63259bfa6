"""Printing results. Text from a model never reaches the terminal as markup or as control codes."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from shapestep.errors import SaveError
from shapestep.progress import Progress, unwatched

FINDING = 1
UNUSABLE = 2

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _for_terminal(text: str) -> str:
    visible = _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    encoding = (sys.stdout and sys.stdout.encoding) or "utf-8"
    return visible.encode(encoding, "backslashreplace").decode(encoding)


def _print(text: str) -> None:
    """A reader that has seen enough, as `head` has, changes neither the work nor the exit code."""
    try:
        typer.echo(text)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        if not isinstance(error, BrokenPipeError):
            raise SaveError(f"Cannot print the result: {error.strerror}. Send it somewhere else.") from None


def say(text: object = "") -> None:
    _print(_for_terminal(str(text)))


def complain(text: str) -> None:
    typer.echo(_for_terminal(text), err=True)


def say_json(data: object) -> None:
    _print(json.dumps(data, indent=2))


def say_if_misnamed(path: Path, format: str) -> None:
    """A name such as model.tflite for an ONNX file shows a hope that saving converts."""
    if path.suffix.lower() in {".onnx", ".tflite", ".circle", ".pt2"} - {f".{format}"}:
        complain(f"{path} is in the {format} format, whatever its name: shapestep does not convert models.")


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> None:
    """Columns of integers are grouped in thousands and set flush right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    body = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        is_number = bool(body) and isinstance(body[0][index], int)
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in body:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else _for_terminal(cell)) for cell in row))
    console = Console(width=None if sys.stdout and sys.stdout.isatty() else 10_000)
    lines = ("".join(part.text for part in line) for line in console.render_lines(table, pad=False))
    _print("\n".join(line.rstrip() for line in lines))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows progress on a terminal, and nothing in a pipe."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield unwatched
        return
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        row = bar.add_task("")
        yield lambda task, done, total: bar.update(
            row, description=_for_terminal(task), completed=done, total=total
        )
