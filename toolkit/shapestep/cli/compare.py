"""`shapestep compare`."""

import typer

from shapestep.cli import failure_options as failure
from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_json
from shapestep.runtimes.runtime import TIMEOUT


def compare(
    source: options.ModelArgument,
    other: failure.OtherArgument = None,
    runtime: failure.RuntimeOption = None,
    *,
    overrides: options.Overrides,
    seed: failure.SeedOption = 0,
    tolerance: failure.ToleranceOption = None,
    timeout: failure.TimeoutOption = TIMEOUT,
    as_json: options.JsonOption = False,
) -> None:
    """Compare with another model or a runtime.

    Tries several sizes, and names the first node that diverges.
    """
    opened = options.open_model(source, overrides)
    second = failure.second_model(other, opened)
    with progress_bar() as progress:
        result = opened.model.compare(
            second,
            runtime=runtime,
            feeds=opened.feeds,
            seed=seed,
            tolerance=tolerance,
            timeout=timeout,
            progress=progress,
        )
    if as_json:
        say_json(result.to_dict())
    else:
        say(result)
    raise typer.Exit(0 if result.ok else FINDING)
