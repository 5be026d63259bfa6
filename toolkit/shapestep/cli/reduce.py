"""`shapestep reduce`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import failure_options as failure
from shapestep.cli import options
from shapestep.cli.output import progress_bar, say, say_json
from shapestep.formats.atomic import staged
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.runtimes.runtime import TIMEOUT


def reduce(
    source: options.ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="Where to write the reduced model.")],
    other: failure.OtherArgument = None,
    runtime: failure.RuntimeOption = None,
    passes: failure.PassesOption = None,
    check: failure.CheckOption = None,
    *,
    overrides: options.Overrides,
    seed: failure.SeedOption = 0,
    tolerance: failure.ToleranceOption = None,
    timeout: failure.TimeoutOption = TIMEOUT,
    as_json: options.JsonOption = False,
) -> None:
    """Shrink a failing model to a few nodes.

    Its dims stay symbolic. Ctrl-C keeps the best so far.
    """
    opened = options.open_model(source, overrides)
    second = failure.second_model(other, opened)
    opened.keep_safe_from(output)
    with staged(output) as probe:  # Better to learn now than after a long search that nothing can be written.
        probe.touch()
    with progress_bar() as progress:
        result = opened.model.reduce(
            second,
            runtime=runtime,
            passes=passes,
            check=check,
            feeds=opened.feeds,
            seed=seed,
            tolerance=tolerance,
            timeout=timeout,
            progress=progress,
        )
    files = [str(path) for path in result.save(output)]
    arguments = [*_sizing(result.model.inputs), *(["--input", files[-1]] if result.feeds else [])]
    arguments += ["--seed", str(seed)] if seed else []
    if as_json:
        say_json(result.to_dict() | {"files": files, "arguments": arguments})
        return
    say(result)
    say(f"Wrote {listing(files)}." + (f" It fails with: {shlex.join(arguments)}" if arguments else ""))


def _sizing(inputs: Inputs) -> Iterator[str]:
    """Whole shapes and not --dim, since TFLite and Circle keep no dim names."""
    for name, shape in inputs.shapes.items():
        if name in inputs.values:
            yield from ("--value", f"{name}={inputs.values[name].tolist()}")
        elif shape and shape != inputs.patterns[name]:
            yield from ("--input", f"{name}={','.join(map(str, shape))}")
