"""`shapestep draw`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, say, say_json


def draw(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="The .svg or .html file to write.")],
    other: Annotated[
        str | None, typer.Argument(metavar="OTHER", help="A second model: draw what differs in it.")
    ] = None,
    *,
    overrides: options.Overrides,
    as_json: options.JsonOption = False,
) -> None:
    """Draw the graph with its shapes, or the diff of two models."""
    opened = [options.open_model(each, overrides) for each in (source, other) if each is not None]
    for each in opened:
        each.keep_safe_from(output)
    models = [each.model for each in opened]
    models[0].draw(*models[1:]).save(output)
    errors = [error for model in models for error in model.infer().errors[:1]]
    if as_json:
        say_json({"files": [str(output)], "diagnostics": [error.to_dict() for error in errors]})
    else:
        say("\n".join([*(error.message for error in errors), f"Wrote {output}"]))
    raise typer.Exit(FINDING if errors else 0)
