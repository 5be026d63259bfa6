"""The inputs that a caller gives: matched to the model's, typed, and checked against its shapes."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from shapestep.dims import Expr, eq, format_shape, substitute
from shapestep.errors import UsageError
from shapestep.execute.inputs.files import InputFile, fit_audio
from shapestep.execute.inputs.wav import Audio
from shapestep.infer import Inputs
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array

T = TypeVar("T")

FileLike: TypeAlias = str | os.PathLike[str] | InputFile
FeedLike: TypeAlias = ArrayLike | FileLike | None
FeedsLike: TypeAlias = Mapping[str, FeedLike] | Sequence[FeedLike] | Array | FileLike | None
"""Inputs by name or in order. Alone, an array or a file is the first input, and an .npz all of them."""


@dataclass
class Feeds:
    data: dict[Value, Datum] = field(default_factory=dict)
    files: dict[Value, str] = field(default_factory=dict)
    notes: dict[Value, str] = field(default_factory=dict)
    """What the caller should know about how a file was read."""
    sample_rates: dict[Value, int] = field(default_factory=dict)

    def only(self, values: Collection[Value]) -> "Feeds":
        def part(table: dict[Value, T]) -> dict[Value, T]:
            return {value: item for value, item in table.items() if value in values}

        return Feeds(part(self.data), part(self.files), part(self.notes), part(self.sample_rates))

    def updated(self, new: "Feeds") -> "Feeds":
        old = self.only(self.data.keys() - new.data.keys())
        return Feeds(
            old.data | new.data,
            old.files | new.files,
            old.notes | new.notes,
            old.sample_rates | new.sample_rates,
        )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            value.name: datum.shape for value, datum in self.data.items() if isinstance(datum, np.ndarray)
        }


def gather_feeds(inputs: Inputs, given: FeedsLike | Feeds, sample_rate: int | None = None) -> Feeds:
    if isinstance(given, Feeds):
        return given
    feeds, alias_of = Feeds(), inputs.module.alias_of
    for value, item in _by_input(inputs, given).items():
        is_text = value.declared.dtype is not None and value.declared.dtype.kind == "O"
        if isinstance(item, os.PathLike | InputFile) or (isinstance(item, str) and not is_text):
            file = item if isinstance(item, InputFile) else InputFile.at(item)
            feeds.files[value] = file.name
            item = _from_file(file, value, inputs, feeds, sample_rate)
        feeds.data[value] = _typed(item, value, alias_of(value))
    for name, contents in inputs.values.items():
        value = inputs.module.input_named(name)
        fed = feeds.data.get(value, contents)
        if not (isinstance(fed, np.ndarray) and np.array_equal(fed, contents)):
            raise UsageError(
                f"Input {alias_of(value)!r} was fixed to {contents.tolist()} by override(values=...)."
            )
    return feeds


def sizes_from(inputs: Inputs, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int] | None:
    """The symbols that these input shapes settle; None if they give one symbol two sizes.

    A wrong rank, or a size other than a fixed one, is an error.
    """
    sizes: dict[str, int] = {}
    pairs = []
    for name, shape in shapes.items():
        expected = inputs.shapes[name]
        if expected is None:
            continue
        if len(expected) != len(shape) or any(isinstance(d, int) and d != n for d, n in zip(expected, shape)):
            alias = inputs.module.alias_of(inputs.module.input_named(name))
            hint = f" To try that size, use override(shapes={{{alias!r}: {list(shape)}}})."
            raise UsageError(
                f"Input {alias!r} is {format_shape(expected)}, but what it was given is {list(shape)}."
                + (hint if len(expected) == len(shape) else "")
            )
        pairs += [(dim, size) for dim, size in zip(expected, shape) if isinstance(dim, Expr)]
    sizes = {dim.name: size for dim, size in pairs if dim.name}
    return sizes if all(eq(substitute(dim, sizes), size) is True for dim, size in pairs) else None


def _by_input(inputs: Inputs, given: FeedsLike) -> dict[Value, FeedLike]:
    module = inputs.module
    if isinstance(given, str | os.PathLike | InputFile):
        file = given if isinstance(given, InputFile) else InputFile.at(given)
        contents = file.contents()
        if not isinstance(contents, dict):
            given = [file]
        else:
            is_unnamed = all(key.startswith("arr_") for key in contents)
            given = list(contents.values()) if is_unnamed else contents
    if isinstance(given, Mapping):
        return module.by_input(given)
    items: list[FeedLike] = [] if given is None else [given] if isinstance(given, np.ndarray) else list(given)
    if len(items) > len(module.graph.inputs):
        names = ", ".join(repr(module.alias_of(value)) for value in module.graph.inputs) or "no inputs"
        raise UsageError(f"The model takes {names}, but {len(items)} inputs were given.")
    needed = [value for value in module.graph.inputs if value.default is None]
    return dict(zip(needed if len(items) <= len(needed) else module.graph.inputs, items))


def _from_file(file: InputFile, value: Value, inputs: Inputs, feeds: Feeds, sample_rate: int | None) -> Array:
    contents, alias = file.contents(), inputs.module.alias_of(value)
    if isinstance(contents, Audio):
        if sample_rate not in (None, contents.rate):
            raise UsageError(
                f"{file.name!r} is sampled at {contents.rate} Hz, not at the {sample_rate} Hz you named. "
                f"Resample it, for example with `ffmpeg -i IN -ar {sample_rate} OUT.wav`."
            )
        array, note = fit_audio(contents, inputs.patterns[value.name], value.declared.dtype)
        feeds.sample_rates[value] = contents.rate
        feeds.notes[value] = (
            f"{file.name!r} has {len(contents.samples)} samples at {contents.rate} Hz{note and '; '}{note}."
        )
        return array
    if not isinstance(contents, dict):
        return contents
    key = next((key for key in (value.name, alias) if key in contents), None)
    if key is None and len(contents) != 1:
        raise UsageError(
            f"{file.name!r} has no array named {alias!r}. It holds {', '.join(map(repr, contents))}."
        )
    return contents[key or next(iter(contents))]


def _typed(item: object, value: Value, alias: str) -> Datum:
    if item is None and value.declared.kind.startswith("optional"):
        return None
    if value.declared.kind.endswith("sequence"):
        if not isinstance(item, list | tuple):
            raise UsageError(f"Input {alias!r} is a sequence. Give it a list of arrays.")
        return [_as_declared(each, value, alias) for each in item]
    return _as_declared(item, value, alias)


def _as_declared(item: object, value: Value, alias: str) -> Array:
    """Convert only where nothing is lost but the precision of a float."""
    try:
        array = np.asarray(item)
    except ValueError as error:
        raise UsageError(f"Input {alias!r} needs an array, with rows of one length: {error}") from None
    dtype = value.declared.dtype
    if dtype is None or (array.dtype == dtype and item is not None):
        return array
    if dtype.kind == "O" and array.dtype.kind in "US":
        return array.astype(object)
    is_real_wanted = dtype.kind not in "iubO" and "int" not in dtype.name
    if (
        array.dtype.kind in ("iub", "iubf")[is_real_wanted or not array.size]
        or array.dtype.kind == dtype.kind == "c"
    ):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if is_real_wanted or np.array_equal(converted, array):
            return converted
    scaled = " It is quantized, so it takes the integers themselves." if value.quantization else ""
    raise UsageError(
        f"Input {alias!r} holds {dtype}, and the {array.dtype} it was given does not fit that.{scaled}"
    )
