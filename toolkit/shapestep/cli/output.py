"""Printing results. Text from a model never reaches the terminal as markup or as control codes."""

import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from shapestep.errors import SaveError
from shapestep.progress import Progress, unwatched
from shapestep.text import printable_lines

FINDING = 1
UNUSABLE = 2


def escape_unencodable() -> None:
    """Have a terminal that cannot show a character print its escape code, as standard error does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _print(text: str) -> None:
    """A reader that has seen enough, as `head` has, changes neither the work nor the exit code."""
    try:
        print(text, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        if not isinstance(error, BrokenPipeError):
            raise SaveError(f"Cannot print the result: {error.strerror}. Send it somewhere else.") from None


def say(text: object = "") -> None:
    _print(printable_lines(str(text)))


def complain(text: str) -> None:
    typer.echo(printable_lines(text), err=True)


def say_json(data: object) -> None:
    _print(json.dumps(data, indent=2))


def say_if_misnamed(path: Path, format: str) -> None:
    """Someone who saves an ONNX model as model.tflite probably expects a conversion."""
    from shapestep.formats import SUFFIXES

    if path.suffix.lower() in set(SUFFIXES) - {f".{format}"}:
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
        table.add_row(
            *(Text(f"{cell:,}" if isinstance(cell, int) else printable_lines(cell)) for cell in row)
        )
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
            row, description=printable_lines(task), completed=done, total=total
        )
