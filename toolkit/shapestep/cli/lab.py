"""`shapestep lab`."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from shapestep.cli import options
from shapestep.cli.output import say
from shapestep.errors import SaveError
from shapestep.formats.atomic import atomic_write
from shapestep.session.script import notebook_of

FOLDER = "shapestep-notebooks"

# Jupyter would otherwise ask the internet for news and updates.
_OFFLINE = ("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")


def lab(
    context: typer.Context,
    source: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="Open this model, not the tour.")
    ] = None,
    *,
    overrides: options.Overrides,
    folder: Annotated[
        Path | None, typer.Option(help=f"Where the notebooks are copied. Default: ./{FOLDER}")
    ] = None,
) -> None:
    """Open JupyterLab on a writable copy of the tour, or on MODEL.

    Other options go to JupyterLab, as in --no-browser --port=9000.
    """
    forwarded = list(context.args)
    if source is not None and source.startswith("-"):
        forwarded.insert(0, source)
        source = None
    model = None if source is None else options.open_model(source, overrides).model
    folder = (folder or _default_folder()).expanduser().absolute()
    notebook = copy_lessons(folder)[0]
    if model is not None:
        notebook = _write_new(folder, model.module.name, notebook_of(model.session()))
    say(f"Opening {notebook}")
    raise typer.Exit(_launch(notebook, forwarded))


def bundled_notebooks() -> list[Path]:
    """The lessons, the tour first. A wheel has them in the package, and a checkout at its root."""
    package = Path(__file__).parents[1]
    return sorted(package.glob("notebooks/*.ipynb")) or sorted(package.parents[1].glob("notebooks/*.ipynb"))


def copy_lessons(folder: Path) -> list[Path]:
    """Copy each lesson that is not there yet, so that the user's edits survive."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SaveError(
            f"Cannot create {str(folder)!r}: {error.strerror}. Name another with --folder."
        ) from None
    copies = {folder / lesson.name: lesson for lesson in bundled_notebooks()}
    for copy, lesson in copies.items():
        if not copy.exists():
            with atomic_write(copy) as file:
                file.write(lesson.read_bytes())
    return list(copies)


def _default_folder() -> Path:
    return (Path.cwd() if os.access(Path.cwd(), os.W_OK) else Path.home()) / FOLDER


def _write_new(folder: Path, name: str, notebook: dict[str, Any]) -> Path:
    stem = re.sub(r"[^\w.-]+", "_", name).lstrip(".-") or "model"
    contents = json.dumps(notebook, indent=1).encode()
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.ipynb" for number in itertools.count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == contents)
    with atomic_write(path) as file:
        file.write(contents)
    return path


def _launch(notebook: Path, forwarded: list[str]) -> int:
    root = Path.cwd() if notebook.is_relative_to(Path.cwd()) else notebook.parent
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # Without a browser, Jupyter prints the address of its default page, so that page must be the notebook.
    page = f"--LabApp.default_url=/lab/tree/{quote(notebook.relative_to(root).as_posix())}"
    settings = [f"--ServerApp.root_dir={root}", page, *_OFFLINE, *as_root]
    command = [sys.executable, "-m", "jupyterlab", *settings, *forwarded]
    if os.name == "posix":
        os.execv(sys.executable, command)  # Jupyter gets Ctrl-C and other signals itself.
    return subprocess.call(command)
