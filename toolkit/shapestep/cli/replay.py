"""`shapestep replay`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep import model
from shapestep.cli import failure_options as failure
from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_json
from shapestep.runtimes.runtime import TIMEOUT


def replay(
    path: Annotated[Path, typer.Argument(metavar="REPORT", help="A .zip that `shapestep report` wrote.")],
    check: failure.CheckOption = None,
    runtime: Annotated[
        str | None, typer.Option(metavar="'COMMAND ...'", help="For a report about a command as a runtime.")
    ] = None,
    timeout: failure.TimeoutOption = TIMEOUT,
    as_json: options.JsonOption = False,
) -> None:
    """Say whether a report still reproduces. Exits 0 if it gets what the report recorded."""
    with progress_bar() as progress:
        result = model.replay(path, check=check, runtime=runtime, timeout=timeout, progress=progress)
    if as_json:
        say_json(result.to_dict())
    else:
        say(result)
    raise typer.Exit(0 if result.reproduces else FINDING)
