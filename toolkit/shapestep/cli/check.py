"""`shapestep check`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

import shapestep
from shapestep.checking.stages import STAGE_TIMEOUT, STAGES
from shapestep.cli import failure_options as failure
from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_json

_ALL_STAGES = ",".join(STAGES)


def check(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Model files, or folders of them.")],
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier --json output. Only regressions exit 1.")
    ] = None,
    stages: Annotated[str, typer.Option(metavar="A,B", help="These, and those they need.")] = _ALL_STAGES,
    dims: options.DimOption = None,
    runtime: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"{failure.RUNTIME_HELP} Repeat it for a table of each one's stages."
        ),
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each stage.")] = STAGE_TIMEOUT,
    jobs: Annotated[int, typer.Option("-j", "--jobs", min=1, help="How many models at a time.")] = 1,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the result as Markdown.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Test many models, and group the failures by cause.

    The stages are load, infer, optimize, run and compare.
    """
    with progress_bar() as progress, ThreadPoolExecutor(jobs) as executor:
        result = shapestep.check(
            paths,
            baseline,
            stages=stages,
            dims=options.bindings(dims),
            runtime=runtime,
            timeout=timeout,
            executor=executor,
            progress=progress,
        )
    if as_json:
        say_json(result.to_dict())
    else:
        say(result.to_markdown() if markdown else result)
    raise typer.Exit(0 if result.ok else FINDING)
