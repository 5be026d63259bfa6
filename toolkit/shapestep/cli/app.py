"""The list of subcommands, and how errors become exit codes."""

import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from shapestep.cli import (
    check,
    compare,
    dap,
    draw,
    lab,
    optimize,
    reduce,
    replay,
    report,
    resize,
    run,
    shapes,
)
from shapestep.cli.output import FINDING, UNUSABLE, complain
from shapestep.errors import PassError, RunError, ShapeError, ShapestepError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Exit codes: 0 fine; 1 a finding, such as invalid sizes; 2 unusable file or arguments.",
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(lab.lab)
app.command()(shapes.shapes)
app.command()(run.run)
app.command()(optimize.optimize)
app.command()(resize.resize)
app.command()(draw.draw)
app.command()(compare.compare)
app.command()(reduce.reduce)
app.command()(report.report)
app.command()(replay.replay)
app.command()(check.check)
app.command()(dap.dap)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"shapestep {metadata.version('shapestep')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Debug the shapes of ONNX, TFLite and Circle models. Try: shapestep shapes example:yamnet"""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        app(arguments, prog_name="shapestep")
    except ShapestepError as error:
        complain(str(error))
        sys.exit(FINDING if isinstance(error, ShapeError | RunError | PassError) else UNUSABLE)
    sys.exit(0)
