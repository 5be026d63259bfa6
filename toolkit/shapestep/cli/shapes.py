"""`shapestep shapes`."""

from typing import Annotated, Any

import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, say, say_json, say_table
from shapestep.errors import UsageError
from shapestep.infer import Inference, fact_text, infer
from shapestep.infer.overview import ExactOverview


def shapes(
    source: options.ModelArgument,
    *,
    overrides: options.Overrides,
    every: Annotated[bool, typer.Option("--all", help="List every tensor.")] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Keep sizes of 0 and float32 rounding, and fold no names.")
    ] = False,
    why: Annotated[
        str | None, typer.Option(metavar="TENSOR:AXIS", help="Trace one dim back to the inputs.")
    ] = None,
    solve: Annotated[
        str | None,
        typer.Option(metavar="TENSOR:AXIS=SIZE", help="Find the input sizes that give a dim this size."),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Infer every shape, and say which input sizes the model accepts."""
    inputs = options.open_model(source, overrides).inputs_with_small_values()
    inference = infer(inputs.module, inputs)
    answers: dict[str, Any] = {}
    if why is not None:
        answers["why"] = inference.why(*_axis_of(why))
    if solve is not None:
        place, size = _split_number(solve, "=", "--solve takes TENSOR:AXIS=SIZE, such as logits:1=10")
        answers["solve"] = inference.sizes_for(*_axis_of(place), size)
    if as_json:
        say_json(inference.to_dict() | {key: str(answer) for key, answer in answers.items()})
    else:
        if every:
            _say_tensors(inference)
        say(inference.to_text(full=every or exact))
        for key, answer in answers.items():
            title = f"Why {why}" if key == "why" else f"Sizes that give {solve}"
            say("\n  ".join([title, *str(answer).splitlines()]))
    raise typer.Exit(FINDING if inference.errors else 0)


def _say_tensors(inference: Inference) -> None:
    producers = inference.module.graph.producers.items()
    names = ExactOverview(inference).names
    say_table(
        ["op", "tensor", "shape"], ((n.op, v.name, fact_text(inference.fact(v), names)) for v, n in producers)
    )
    say()


def _axis_of(text: str) -> tuple[str, int]:
    return _split_number(text, ":", "A dim is named as TENSOR:AXIS, such as logits:1")


def _split_number(text: str, separator: str, usage: str) -> tuple[str, int]:
    head, _, number = text.rpartition(separator)
    try:
        return head, int(number)
    except ValueError:
        raise UsageError(f"{usage}, not {text!r}.") from None
