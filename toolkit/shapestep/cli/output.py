"""Printing results. Text from a model never reaches the terminal as markup or as control codes."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from shapestep.progress import Progress, unwatched

FINDING = 1
UNUSABLE = 2

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _for_terminal(text: str) -> str:
    visible = _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    encoding = sys.stdout.encoding or "utf-8"
    return visible.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object = "") -> None:
    typer.echo(_for_terminal(str(text)))


def complain(text: str) -> None:
    typer.echo(_for_terminal(text), err=True)


def say_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2))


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
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows progress on a terminal, and nothing in a pipe."""
    if not sys.stderr.isatty():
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
