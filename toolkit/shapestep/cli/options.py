"""The arguments that every command with a model shares, and the model that they describe."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import numpy as np
import typer

from shapestep import formats
from shapestep.cli.output import complain
from shapestep.errors import UsageError
from shapestep.execute import FeedLike, gather_feeds
from shapestep.infer import Inputs
from shapestep.ir import Module
from shapestep.ops.core.fact import SMALL

if TYPE_CHECKING:
    from shapestep.model import Model

ModelArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or a bundled one such as example:yamnet.")
]
InputOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="NAME=SHAPE|FILE",
        help="An input's shape, such as image=1,3,H,W, or its data: .npy, .npz, .pb or WAV. Repeatable.",
    ),
]
DimOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=EXPR", help="Set, tie or rename a symbol: seq=7, total=past+seq."),
]
AssumeOption: TypeAlias = Annotated[
    list[str] | None, typer.Option("--assume", metavar="COND", help="A condition on sizes: 'H % 32 == 0'.")
]
ValueOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--value", metavar="NAME=NUMBERS", help="Fix a small input's contents: limit=10, pads=[[1,2]]."
    ),
]
SignatureOption: TypeAlias = Annotated[
    str | None, typer.Option("--signature", metavar="KEY", help="The TFLite or Circle entry point.")
]
SampleRateOption: TypeAlias = Annotated[
    int | None, typer.Option("--sample-rate", metavar="HZ", help="The rate that WAV files must have.")
]
JsonOption: TypeAlias = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_FILE_NAME = re.compile(r".*\.[A-Za-z]\w*")
"""No shape ends like this."""
_NEXT_BINDING = re.compile(r",(?=\s*\w+\s*=(?!=))")


@dataclass(frozen=True)
class Overrides:
    """The options that say at which sizes, and on which data, a model is looked at."""

    inputs: InputOption = None
    dims: DimOption = None
    assume: AssumeOption = None
    values: ValueOption = None
    signature: SignatureOption = None
    sample_rate: SampleRateOption = None


@dataclass(frozen=True)
class Opened:
    inputs: Inputs
    """With the overrides applied, and the shapes of any input files."""
    feeds: dict[str, FeedLike]
    """The contents of the input files, by tensor name."""
    files: list[Path]
    """Every file that was read, the model's own included."""

    @cached_property
    def model(self) -> "Model":
        return _model_of(self.inputs)

    def keep_safe_from(self, *targets: Path | None) -> None:
        """Refuse to write over a file that the command reads."""
        for target in filter(None, targets):
            if os.path.exists(target) and any(path.exists() and path.samefile(target) for path in self.files):
                raise UsageError(
                    f"Writing {str(target)!r} would replace a file that is read. Choose another name."
                )

    def with_small_values(self) -> "Model":
        return _model_of(self.inputs_with_small_values())

    def inputs_with_small_values(self) -> Inputs:
        """With the small integer inputs from files as known values, which resolves more shapes."""
        arrays = {name: data for name, data in self.feeds.items() if isinstance(data, np.ndarray)}
        values = {name: a for name, a in arrays.items() if a.dtype.kind == "i" and a.size <= SMALL}
        return self.inputs.override(values=values)


def _model_of(inputs: Inputs) -> "Model":
    from shapestep.model import Model  # It imports every feature, and `shapes` needs only inference.

    return Model(inputs)


def open_model(source: str, overrides: Overrides, *, fits_files: bool = True) -> Opened:
    """Also says on stderr how any WAV files were read.

    Without `fits_files`, input files set no shapes and WAV files stay files, so that they can be cut up.
    """
    inputs, sample_rate = Inputs.of(formats.read(source, overrides.signature)), overrides.sample_rate
    read = formats.files_of(inputs.module)
    shapes: dict[str, str] = {}
    files: dict[str, FeedLike] = {}
    feeds = gather_feeds(inputs, None)
    for text in overrides.inputs or ():
        name, given = _named(text, inputs.module)
        if not _is_file(given):
            shapes[name or _only_input(inputs.module, text)] = given
            continue
        read.append(Path(os.path.expanduser(given)))
        if name is None:
            feeds = feeds.updated(gather_feeds(inputs, given, sample_rate))
        else:
            files[name] = given
    feeds = feeds.updated(gather_feeds(inputs, files, sample_rate))
    named_values = (_named(text, inputs.module) for text in overrides.values or ())
    inputs = inputs.override(
        shapes={**feeds.shapes, **shapes} if fits_files else shapes,
        dims=bindings(overrides.dims),
        assume=overrides.assume,
        values={name or _only_input(inputs.module, text): _numbers(text) for name, text in named_values},
    )
    data: dict[str, FeedLike] = {value.name: datum for value, datum in feeds.data.items()}
    data |= {value.name: feeds.files[value] for value in feeds.sample_rates if not fits_files}
    for note in feeds.notes.values():
        complain(note)
    return Opened(inputs, data, read)


def _named(text: str, module: Module) -> tuple[str | None, str]:
    """Split NAME=REST by the model's own input names, which may themselves hold "=" or ":"."""
    names = sorted([*(value.name for value in module.graph.inputs), *module.aliases], key=len, reverse=True)
    for name in names:
        for separator in "=:":
            if text.startswith(name + separator) and (separator == "=" or "=" not in text):
                return name, text[len(name) + 1 :]
    if "=" not in text or os.path.exists(text):
        return None, text
    name, _, rest = text.rpartition("=")
    module.inputs_named(name.strip())  # Raises unless it is a name or a pattern of the model's.
    return name.strip(), rest.strip()


def _only_input(module: Module, text: str) -> str:
    needed = [value for value in module.graph.inputs if value.default is None]
    if len(needed) != 1:
        names = ", ".join(repr(module.alias_of(value)) for value in needed) or "none"
        raise UsageError(f"Say which input {text!r} is for, as NAME={text}. The inputs are {names}.")
    return needed[0].name


def _is_file(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text)) or (not text.isdigit() and os.path.isfile(text))


def bindings(texts: list[str] | None) -> dict[str, str]:
    """What the --dim options say. One may hold several, as in H=224,W=224."""
    return dict(_binding(part) for text in texts or () for part in _NEXT_BINDING.split(text))


def _binding(text: str) -> tuple[str, str]:
    name, equals, formula = text.partition("=")
    if not equals:
        raise UsageError(f"--dim takes NAME=EXPR, such as seq=7, not {text!r}.")
    return name.strip(), formula


def _numbers(text: str) -> list[float] | float:
    try:
        numbers: list[float] | float = json.loads(f"[{text}]" if "," in text and text[0] != "[" else text)
    except (ValueError, RecursionError):
        raise UsageError(f"--value takes numbers such as 10, 1,2 or [[1,2],[3,4]], not {text!r}.") from None
    return numbers
