"""`shapestep report`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import failure_options as failure
from shapestep.cli import options
from shapestep.cli.output import complain, progress_bar, say, say_json
from shapestep.runtimes.runtime import TIMEOUT


def report(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="The .zip file to write.")],
    other: failure.OtherArgument = None,
    runtime: failure.RuntimeOption = None,
    passes: failure.PassesOption = None,
    check: failure.CheckOption = None,
    private: Annotated[bool, typer.Option("--private", help="Scramble weights, inputs and names.")] = False,
    *,
    record: Annotated[bool, typer.Option("--record", help="Add a page that steps with no Python.")] = False,
    overrides: options.Overrides,
    seed: failure.SeedOption = 0,
    tolerance: failure.ToleranceOption = None,
    timeout: failure.TimeoutOption = TIMEOUT,
    as_json: options.JsonOption = False,
) -> None:
    """Write a bug report that replays anywhere.

    Prints the text to paste into an issue.
    """
    opened = options.open_model(source, overrides)
    second = failure.second_model(other, opened)
    opened.keep_safe_from(output)
    with progress_bar() as progress:
        result = opened.model.report(
            output,
            second,
            runtime=runtime,
            passes=passes,
            check=check,
            private=private,
            record=record,
            feeds=opened.feeds,
            seed=seed,
            tolerance=tolerance,
            timeout=timeout,
            progress=progress,
        )
    if as_json:
        say_json(result.to_dict())
    else:
        say(result.markdown)
        complain(f"Wrote {output}")
