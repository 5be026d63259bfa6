"""`shapestep resize`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import options
from shapestep.cli.output import say, say_if_misnamed, say_json


def resize(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="Where to write the resized model.")],
    *,
    overrides: options.Overrides,
    as_json: options.JsonOption = False,
) -> None:
    """Write the model at new input shapes, static or dynamic.

    Shapes at which it cannot run are refused, with the requirement that they break.
    """
    resized = options.open_model(source, overrides).model.resized()
    resized.save(output)
    say_if_misnamed(output, resized.module.format)
    if as_json:
        say_json(resized.infer().to_dict())
    else:
        say(f"Wrote {output}: {resized}")
