"""`shapestep lab`."""

import itertools
import json
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from shapestep import formats
from shapestep.cli import options
from shapestep.cli.output import say
from shapestep.errors import SaveError
from shapestep.formats.atomic import atomic_write
from shapestep.session.script import as_code, notebook_of

FOLDER = "shapestep-notebooks"

# Jupyter would otherwise ask the internet for news and updates.
_OFFLINE = ("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
_FLAGS = ("--no-browser", "--allow-root", "--debug", "--autoreload", "--expose-app-in-browser", "-y")
"""The usual options of JupyterLab that take no value."""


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
    source, forwarded = _model_among([*([] if source is None else [source]), *context.args])
    model = None if source is None else options.open_model(source, overrides).model
    folder = (folder or _default_folder()).expanduser().absolute()
    notebook = copy_lessons(folder)[0]
    code = None
    if model is not None:
        session = model.session()
        notebook, code = _write_new(folder, model.module.name, notebook_of(session)), as_code(session)
    say(f"Opening {notebook}")
    raise typer.Exit(_launch(notebook, forwarded, code))


def _model_among(words: list[str]) -> tuple[str | None, list[str]]:
    """The model, wherever it stands, and the rest. In `--port 9000` the second word is the option's value."""
    for place, (before, word) in enumerate(zip(["--no-browser", *words], words)):
        may_be_value = before.startswith("-") and "=" not in before and before not in _FLAGS
        looks_like_model = formats.is_name(word) or Path(word).suffix.lower() in formats.SUFFIXES
        if not word.startswith("-") and (looks_like_model or not may_be_value):
            return word, words[:place] + words[place + 1 :]
    return None, words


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


def _launch(notebook: Path, forwarded: list[str], code: str | None) -> int:
    """`code` is the notebook's first cell, which our extension then runs as the page opens."""
    root = Path.cwd() if notebook.is_relative_to(Path.cwd()) else notebook.parent
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # Without a browser, Jupyter prints the address of its default page, so that page must be the notebook.
    path = notebook.relative_to(root).as_posix()
    settings = [
        f"--ServerApp.root_dir={root}",
        f"--LabApp.default_url=/lab/tree/{quote(path)}",
        *_OFFLINE,
        *as_root,
    ]
    if code is not None:
        launch = json.dumps({"id": secrets.token_hex(8), "path": path, "code": code})
        settings.append(f"--ServerApp.tornado_settings={ {'page_config_data': {'shapestepLaunch': launch}} }")
    command = [sys.executable, "-m", "jupyterlab", *settings, *forwarded]
    if os.name == "posix":
        os.execv(sys.executable, command)  # Jupyter gets Ctrl-C and other signals itself.
    return subprocess.call(command)
