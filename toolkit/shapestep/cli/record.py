"""`shapestep record`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_json


def record(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="The .html file to write.")],
    *,
    overrides: options.Overrides,
    sizes: Annotated[
        list[str] | None,
        typer.Option(metavar="H=64,W=64", help="Record these sizes too. Default: none, and some that work."),
    ] = None,
    steps: Annotated[int, typer.Option(help="The most steps of each phase.")] = 300,
    as_json: options.JsonOption = False,
) -> None:
    """Write a page in which anyone can step through the shapes and the rewrites, with no Python."""
    opened = options.open_model(source, overrides)
    opened.keep_safe_from(output)
    debugger, errors = opened.model.debug(), opened.model.infer().errors[:1]
    for error in errors:
        if error.node:
            debugger.session.go_to(error.node)
    others = [options.bindings([each]) for each in sizes] if sizes else None
    with progress_bar() as progress:
        debugger.record(output, sizes=others, steps=steps, progress=progress)
    if as_json:
        say_json({"files": [str(output)], "diagnostics": [error.to_dict() for error in errors]})
    else:
        say("\n".join([*(error.message for error in errors), f"Wrote {output}"]))
    raise typer.Exit(FINDING if errors else 0)
