"""Inputs made up from a seed, and valid for the model."""

import math
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import ml_dtypes
import numpy as np

from shapestep.dims import Dim, choose_sizes, evaluate, sizes_where, substitute
from shapestep.dims.nodes import Relation
from shapestep.errors import RunError, ShapeError, UsageError
from shapestep.execute.inputs.integer_uses import IntegerUses, integer_uses
from shapestep.infer import Inference
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array, DType

_USUAL_SIZES = {r"samples$": 16000, r"(?i)(^h|height)$": 32, r"(?i)(^w|width)$": 48}
_USUAL_BITS = 10
"""Integers that are computed with reach 1,024, so that a product of three still fits an int32."""
_EXTREME_BITS = {4: 26, 8: 40}
"""By item size: past what a float32 holds exactly, and for int64 past what an int32 holds."""


@dataclass(frozen=True)
class Spread:
    """How generated numbers are distributed. By default they are like a model's usual inputs."""

    words: str = ""
    scale: float = 1
    """Of floats. Above 1, indices also reach both ends of their table."""
    sign: Literal[-1, 0, 1] = 0
    """Of all numbers that may have either; 0 for both."""
    padded: bool = False
    """Whether masks and lengths leave the end of some rows unused."""
    on_the_left: bool = False
    """Whether masks leave the start unused instead, as a decoder's batch does."""
    extreme: bool = False
    """Whether integers that cannot overflow are huge."""
    only: frozenset[str] | None = None
    """The inputs that all this is about, if not every one."""
    planted: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """Inputs by name, each with the numbers that its first elements get."""


USUAL = Spread()


def pick_sizes(
    inference: Inference,
    fixed: Mapping[str, int] | None = None,
    *,
    style: Literal["smallest", "odd", "distinct"] = "distinct",
    seed: int = 0,
) -> dict[str, int]:
    """A size for each free symbol that meets the requirements and, by default, tells the symbols apart."""
    names = inference.free_symbols
    hints = {
        name: size
        for name in names
        for pattern, size in _USUAL_SIZES.items()
        if style == "distinct" and re.search(pattern, name)
    }
    hints |= _named_values(inference) if style == "distinct" else {}
    choose = partial(
        choose_sizes, names=names, style=style, fixed=fixed, hints=hints, seed=seed, ties=inference.ties
    )
    sizes = choose(inference.safe_conditions)
    if sizes is None and inference.limits:
        sizes = choose(inference.conditions)
    if sizes is None:
        raise no_sizes(inference)
    return sizes


def _named_values(inference: Inference) -> dict[str, int]:
    """For each flag, a value that the model tests it for, such as a sample rate of 16000."""
    flags, named = set(inference.value_symbols.values()), dict[str, int]()
    for trace in inference.trace.all_traces() if flags else ():
        if (
            isinstance(trace.when, Relation)
            and trace.when.op == "=="
            and len(names := trace.when.symbols & flags) == 1
        ):
            for value in sizes_where([trace.when], min(names)).first(1):
                if value > 1:
                    named.setdefault(min(names), value)
    return named


def no_sizes(inference: Inference) -> ShapeError:
    needs = " and ".join(f"({condition})" for condition in inference.conditions)
    return ShapeError(f"Found no sizes that meet {needs}. Give the input shapes yourself.")


def generate_input(
    inference: Inference, value: Value, sizes: Mapping[str, int], seed: int, spread: Spread = USUAL
) -> Datum:
    """Indices stay within their table, masks are ones, and everything else is noise."""
    inputs, dtype = inference.inputs, value.declared.dtype
    name, pattern = inputs.module.alias_of(value), inputs.shapes[value.name]
    if pattern is None or dtype is None or value.declared.kind == "other":
        raise UsageError(
            f"Cannot make up input {name!r}: the file gives no shape or type. Feed it, or give its shape."
        )
    shape = tuple(evaluate(dim, sizes) for dim in pattern)
    spread = spread if spread.only is None or value.name in spread.only else USUAL
    if (chosen := inference.value_symbols.get(value.name, "")) in sizes:
        return np.full(shape, sizes[chosen], dtype)
    rng = np.random.default_rng([seed, zlib.crc32(value.name.encode(errors="replace"))])

    def draw() -> Array:
        is_static = all(isinstance(dim, int) for dim in pattern)
        if "mask" in name.lower():
            mask = _mask(shape, spread.padded)
            return np.flip(mask, -1) if spread.on_the_left and shape else mask
        if dtype.kind == "b":
            is_flag = is_static and math.prod(shape) == 1
            return (
                np.full(shape, spread.sign >= 0 and not spread.padded)
                if is_flag or spread.sign
                else rng.random(shape) < 0.7
            )
        if dtype.kind == "O":
            return rng.choice(np.array(["the", "quick", "fox"], object), shape)
        if "int" in dtype.name:
            return _integers(inference, value, shape, dtype, sizes, rng, spread)
        # A few lone numbers are usually scales or thresholds, which make no sense below zero.
        if is_static and len(shape) <= 1 and math.prod(shape) <= 4:
            return np.asarray(rng.uniform(0.5, 1, shape) * (spread.scale * spread.sign if spread.sign else 1))
        # Scaled up, narrow floats would overflow where runtimes quietly compute in float32.
        scale = spread.scale if dtype.itemsize >= 4 else min(spread.scale, 1)
        return _signed(np.asarray(rng.standard_normal(shape) * scale), spread)

    try:
        arrays = [
            np.asarray(draw()).astype(dtype) for _ in range(1 + value.declared.kind.endswith("sequence"))
        ]
    except (ValueError, MemoryError):
        raise RunError(
            f"Cannot make up input {name!r}: no array can be {list(shape)}. Use smaller sizes."
        ) from None
    if numbers := dict(spread.planted).get(value.name, ())[: arrays[0].size]:
        arrays[0] = arrays[0].copy()
        arrays[0].flat[: len(numbers)] = np.array(numbers).astype(dtype)
    return arrays if arrays[1:] else arrays[0]


def _signed(numbers: Array, spread: Spread) -> Array:
    return np.asarray(np.abs(numbers) * spread.sign) if spread.sign else numbers


def _mask(shape: tuple[int, ...], padded: bool) -> Array:
    if not padded or not shape:
        return np.ones(shape, bool)
    filled = _lengths(shape[0] if shape[1:] else 1, shape[-1])
    return np.broadcast_to(np.arange(shape[-1]) < filled.reshape(-1, *[1] * (len(shape) - 1)), shape)


def _lengths(rows: int, most: int) -> Array:
    """Lengths that fall from row to row. The first of several rows is full, and none is empty."""
    falling = np.linspace(most, most // 2, max(rows, 2))[-rows:][:rows]
    return np.asarray(np.maximum(falling.astype(np.int64), min(most, 1)))


def _integers(
    inference: Inference,
    value: Value,
    shape: tuple[int, ...],
    dtype: DType,
    sizes: Mapping[str, int],
    rng: np.random.Generator,
    spread: Spread,
) -> Array:
    name, limits, uses = value.name.lower(), ml_dtypes.iinfo(dtype), integer_uses(inference, value)
    table = _smallest_table(uses, shape, sizes, int(limits.max))
    if "pos" in name and shape and (table or uses.may_overflow or uses.must_be_small) and not table[1:]:
        return np.broadcast_to(np.arange(shape[-1]) % (min(table, default=shape[-1]) or 1), shape)
    if table:
        indices = _indices(table, shape, rng, distinct=uses.scatters)
        if spread.scale > 1 and indices.size > 2 and not (uses.scatters or table[1:]):
            indices.flat[1], indices.flat[2] = 0, table[0] - 1
        return indices
    lengths = _numbers(uses.lengths, sizes)
    if not lengths and "len" in name:
        dims = (dims[1] for dims in inference.inputs.shapes.values() if dims and len(dims) > 1)
        lengths = _numbers((dim for dim in dims if not isinstance(dim, int)), sizes)[:1]
    if lengths:
        most = min(lengths)
        return _lengths(shape[0], most) if spread.padded and len(shape) == 1 else np.full(shape, most)
    if value.quantization is not None or dtype.itemsize == 1:
        numbers = np.asarray(rng.integers(int(limits.min), int(limits.max), shape, endpoint=True))
    elif uses.must_be_small:
        return np.asarray(rng.integers(2, 5, shape))
    else:
        is_extreme = spread.extreme and not uses.may_overflow and dtype.itemsize in _EXTREME_BITS
        bits = _EXTREME_BITS[dtype.itemsize] if is_extreme else min(_USUAL_BITS, 3 * dtype.itemsize)
        # Every order of magnitude is as likely, so that 0 and ±1 occur beside the large numbers.
        numbers = np.asarray(rng.integers(0, np.int64(1) << rng.integers(1, bits, shape, endpoint=True)))
        if limits.min < 0 and not uses.must_be_positive:
            numbers = _signed(numbers * rng.choice([-1, 1], shape), spread)
    return np.where(numbers == 0, 1, numbers) if uses.divides or uses.must_be_positive else numbers


def _numbers(dims: Iterable[Dim], sizes: Mapping[str, int]) -> list[int]:
    """The dims that do not depend on data, at these sizes."""
    return [size for dim in dims if isinstance(size := substitute(dim, sizes), int)]


def _smallest_table(
    uses: IntegerUses, shape: tuple[int, ...], sizes: Mapping[str, int], most: int
) -> list[int]:
    """What indices must stay below: one number, or one for each index of the input's last axis."""
    tables = [known for table in uses.tables if len(known := _numbers(table, sizes)) == len(table)]
    width = shape[-1] if shape and any(len(table) == shape[-1] for table in tables) else 1
    columns = zip(*(table if len(table) == width else [min(table)] * width for table in tables))
    return [min(max(min(column), 1), most) for column in columns]


def _indices(table: list[int], shape: tuple[int, ...], rng: np.random.Generator, *, distinct: bool) -> Array:
    if not distinct:
        return np.asarray(rng.integers(0, table if table[1:] else table[0], shape))
    places, count = math.prod(table), math.prod(shape) // len(table)
    if count <= places:
        chosen = rng.choice(places, count, replace=False)
        return np.stack(np.unravel_index(chosen, table), axis=-1).reshape(shape)
    # Too few places for all to differ. These still differ along any one axis that fits in the table.
    diagonals = np.indices(shape).sum(axis=0) + rng.integers(places)
    return np.asarray(diagonals % (table if table[1:] else table[0]))
