"""`shapestep extract`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import options
from shapestep.cli.output import say, say_if_misnamed, say_json


def extract(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="Where to write the part.")],
    *,
    overrides: options.Overrides,
    sources: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="TENSOR", help="Make this tensor an input. Repeatable."),
    ] = None,
    results: Annotated[
        list[str] | None,
        typer.Option("--to", metavar="TENSOR", help="Make this tensor an output. Repeatable."),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write the part of a model that lies between some tensors. Dims stay symbolic.

    It works on a model that is invalid at its sizes, too.
    """
    opened = options.open_model(source, overrides)
    opened.keep_safe_from(output)
    part = opened.model.extract(sources, results)
    # A file with fixed sizes that cannot run is refused. With its dims symbolic, the part can be debugged.
    (part.override(dims=dict.fromkeys(part.inputs.sizes)) if part.infer().errors else part).save(output)
    say_if_misnamed(output, part.module.format)
    if as_json:
        say_json(part.infer().to_dict())
    else:
        say(f"Wrote {output}: {part}")
