"""`shapestep repair`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, say, say_if_misnamed, say_json
from shapestep.errors import UsageError
from shapestep.model import load
from shapestep.repair import AmbiguousRepair


def repair(
    source: options.ModelArgument,
    *,
    overrides: options.Overrides,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Save the repaired model.")] = None,
    like: Annotated[
        str | None, typer.Option(metavar="OTHER", help="A second export of the network, at other sizes.")
    ] = None,
    choose: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="Settle a number that has several readings. Repeatable."),
    ] = None,
    pad: Annotated[
        bool, typer.Option("--pad", help="Make the model pad its inputs to the next valid size.")
    ] = False,
    steps: Annotated[bool, typer.Option("--steps", help="List every change.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Make a static export dynamic in the dims that --input names, as in --input x=batch,seq,64.

    The result is checked by running it. A repair that is impossible or open to doubt is refused.
    """
    model = options.open_model(source, overrides).model
    if like and output and output.exists() and Path(like).exists() and output.samefile(like):
        raise UsageError(f"Writing {str(output)!r} would replace a file that is read. Choose another name.")
    data: dict[str, Any] = {}
    parts: list[object] = []
    if not pad or model.inputs.freed_symbols or like or choose:
        try:
            result = model.repair(
                like and load(like, overrides.signature), choose=dict(map(_choice, choose or ()))
            )
        except AmbiguousRepair as open_:
            if not as_json:
                raise
            questions = [each.to_dict() for each in open_.questions]
            say_json({"ok": False, "error": "ShapeError", "message": str(open_), "questions": questions})
            raise typer.Exit(FINDING) from None
        model, data, parts = result.model, result.to_dict(), [*(result.steps if steps else ()), result]
    if pad:
        model = padded = model.padded()
        data |= padded.padding.to_dict()
        parts.append(padded.padding)
    if output is not None:
        model.save(output)
        say_if_misnamed(output, model.module.format)
    if as_json:
        say_json(data)
        return
    for part in parts:
        say(part)
    say(f"Wrote {output}" if output else "Nothing was saved. Give -o FILE to keep it.")


def _choice(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or not number.isdecimal():
        raise UsageError(f"--choose takes NAME=N, as a refused repair lists them, and not {text!r}.")
    return name, int(number)
