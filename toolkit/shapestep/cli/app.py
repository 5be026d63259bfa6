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
    listing,
    optimize,
    reduce,
    replay,
    report,
    resize,
    run,
    shapes,
)
from shapestep.cli.grouping import with_groups_spread
from shapestep.cli.output import FINDING, UNUSABLE, complain, escape_unencodable, say_json
from shapestep.errors import PassError, RunError, ShapeError, ShapestepError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Exit codes: 0 fine; 1 a finding, such as invalid sizes; 2 unusable file or arguments.",
)
_FORWARDING = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(context_settings=_FORWARDING)(with_groups_spread(lab.lab))
app.command("list")(with_groups_spread(listing.list_nodes))
for command in (
    shapes.shapes,
    run.run,
    optimize.optimize,
    resize.resize,
    draw.draw,
    compare.compare,
    reduce.reduce,
    report.report,
    replay.replay,
    check.check,
    dap.dap,
):
    app.command()(with_groups_spread(command))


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
    """Debug the shapes of ONNX, TFLite, Circle and torch.export models.

    Try: shapestep shapes example:yamnet
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = sys.argv[1:] if arguments is None else arguments
    escape_unencodable()
    try:
        _run(words)
    except ShapestepError as error:
        complain(str(error))
        sys.exit(UNUSABLE)
    except OSError as error:  # The machine's fault, such as a full disk under the temporary files.
        place = f" at {error.filename!r}" if error.filename else ""
        complain(f"The system refused{place}: {error.strerror or error}. Temporary files go to $TMPDIR.")
        sys.exit(UNUSABLE)
    sys.exit(0)


def _run(words: Sequence[str]) -> None:
    try:
        app(words, prog_name="shapestep")
    except (ShapeError, RunError, PassError) as finding:
        complain(str(finding))
        if "--json" in words:
            say_json({"ok": False, "error": type(finding).__name__, "message": str(finding)})
        sys.exit(FINDING)
