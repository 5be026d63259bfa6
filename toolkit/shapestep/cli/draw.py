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
    inputs: options.InputOption = None,
    dims: options.DimOption = None,
    assume: options.AssumeOption = None,
    values: options.ValueOption = None,
    signature: options.SignatureOption = None,
) -> None:
    """Draw the graph with its shapes, or the diff of two models."""
    model = options.open_model(source, inputs, dims, assume, signature, values).model
    second = (
        None if other is None else options.open_model(other, inputs, dims, assume, signature, values).model
    )
    model.draw(second).save(output)
    say(f"Wrote {output}")
