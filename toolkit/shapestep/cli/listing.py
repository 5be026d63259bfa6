"""`shapestep list`."""

import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, complain, say, say_json


def list_nodes(
    source: options.ModelArgument, *, overrides: options.Overrides, as_json: options.JsonOption = False
) -> None:
    """Print the graph as text, one node a line, with its shapes."""
    model = options.open_model(source, overrides).with_small_values()
    listing, errors = model.listing(), model.infer().errors
    if as_json:
        say_json(listing.to_dict() | {"diagnostics": [error.to_dict() for error in errors]})
    else:
        say(listing.rstrip("\n"))
        if errors:
            complain(errors[0].message)
    raise typer.Exit(FINDING if errors else 0)
