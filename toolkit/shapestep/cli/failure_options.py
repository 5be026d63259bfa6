"""The arguments by which compare, reduce, report and replay are told what the failure is."""

from typing import Annotated, TypeAlias

import typer

from shapestep import formats
from shapestep.cli import options
from shapestep.model import Model, load
from shapestep.runtimes.runtime import EXAMPLE_COMMAND, RUNTIMES

OtherArgument: TypeAlias = Annotated[
    str | None, typer.Argument(metavar="OTHER", help="A second model that should compute the same.")
]
RUNTIME_HELP = f"Compare our kernels with {', '.join(RUNTIMES)}, or with {EXAMPLE_COMMAND!r}."
RuntimeOption: TypeAlias = Annotated[str | None, typer.Option("--runtime", metavar="NAME", help=RUNTIME_HELP)]
PassesOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--passes", metavar="A,B", help="The failure is in these passes; 'default' is the usual ones."
    ),
]
CheckOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--check",
        metavar="'COMMAND {}'",
        help="The failure is this command's. {} is the model's file, and {inputs} an .npz of inputs.",
    ),
]
SeedOption: TypeAlias = Annotated[int, typer.Option("--seed", min=0, help="For inputs that are not given.")]
ToleranceOption: TypeAlias = Annotated[
    float | None,
    typer.Option("--tolerance", metavar="SHARE", help="Error allowed, as a share of the peak: 0.001."),
]
TimeoutOption: TypeAlias = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", help="For each run of a runtime or a command.")
]


def second_model(source: str | None, opened: options.Opened) -> Model | None:
    """The second model, at the first one's signature. Its files are added to `opened.files`."""
    if source is None:
        return None
    other, signature = load(source), opened.model.module.signature
    opened.files.extend(formats.files_of(other.module))
    is_elsewhere = signature in other.module.signatures and signature != other.module.signature
    return load(source, signature) if is_elsewhere else other
