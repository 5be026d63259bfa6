"""`shapestep draw`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import options
from shapestep.cli.output import say


def draw(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="The SVG file to write.")],
    other: Annotated[str | None, typer.Argument(help="A second model: draw what differs in it.")] = None,
    *,
    overrides: options.Overrides,
) -> None:
    """Draw the graph with its shapes, or the diff of two models."""
    model = options.open_model(source, overrides).model
    second = None if other is None else options.open_model(other, overrides).model
    model.draw(second).save(output)
    say(f"Wrote {output}")
