"""`shapestep optimize`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_if_misnamed, say_json
from shapestep.draw import optimization_page
from shapestep.formats.atomic import atomic_write
from shapestep.passes import PASSES


def optimize(
    source: options.ModelArgument,
    *,
    overrides: options.Overrides,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Save the optimized model.")] = None,
    passes: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help=f"In order; 'default' is the usual set, and '-A' drops A. Of {', '.join(PASSES)}.",
        ),
    ] = None,
    through: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOOL",
            help="Step through onnxruntime's optimizers, or run 'COMMAND {input} {output}' as one step. "
            "Our passes then run only if --passes names them. Repeatable.",
        ),
    ] = None,
    skip: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Leave out rewrite N. Repeatable.")
    ] = None,
    stop_after: Annotated[int | None, typer.Option(metavar="N", min=0, help="Stop after N rewrites.")] = None,
    steps: Annotated[bool, typer.Option("--steps", help="List every rewrite with its reason.")] = False,
    html: Annotated[Path | None, typer.Option(help="Write a page with the diff of every rewrite.")] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Run before and after; name a rewrite that changes a result.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Run the optimization passes. The result holds at every valid size that the options leave open."""
    opened = options.open_model(source, overrides)
    opened.keep_safe_from(html)
    model = opened.model
    with progress_bar() as progress:
        result = model.optimize(
            passes, through=through or (), skip=skip or (), stop_after=stop_after, progress=progress
        )
        if html is not None:
            page = optimization_page(result.log, progress)
            with atomic_write(html) as file:
                file.write(page.encode())
        verification = result.verify(progress=progress) if verify else None
    is_sound = verification is None or verification.ok
    if output is not None and is_sound:
        result.model.save(output)
        say_if_misnamed(output, model.module.format)
    if as_json:
        say_json(result.to_dict() | ({"verification": verification.to_dict()} if verification else {}))
    else:
        for part in filter(None, [*(result.steps if steps else ()), result, verification]):
            say(part)
        if html is not None:
            say(f"Wrote {html}")
        if output is not None:
            say(f"Wrote {output}" if is_sound else f"{output} was not written.")
    raise typer.Exit(0 if is_sound else FINDING)
