"""Inputs made up from a seed, and valid for the model."""

import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Literal

import ml_dtypes
import numpy as np

from shapestep.dims import choose_sizes, evaluate, substitute
from shapestep.errors import RunError, ShapeError, UsageError
from shapestep.infer import Inference, SymbolTable, Trace, Walk
from shapestep.ir import Value
from shapestep.ops import Broken, Datum, Rearrange, ShapeContext, Unknown
from shapestep.ops.elementwise import Cast, Identity
from shapestep.ops.indexing import Lookup
from shapestep_kernels.arrays import Array, DType

_USUAL_SIZES = {r"samples$": 16000, r"(?i)(^h|height)$": 32, r"(?i)(^w|width)$": 48}


def pick_sizes(
    inference: Inference,
    fixed: Mapping[str, int] | None = None,
    *,
    style: Literal["smallest", "odd", "distinct"] = "distinct",
    seed: int = 0,
) -> dict[str, int]:
    """A size for each free symbol that meets the requirements and, by default, tells the symbols apart."""
    names = inference.inputs.free_symbols
    hints = {
        name: size
        for name in names
        for pattern, size in _USUAL_SIZES.items()
        if style == "distinct" and re.search(pattern, name)
    }
    sizes = choose_sizes(inference.conditions, names, style=style, fixed=fixed, hints=hints, seed=seed)
    if sizes is None:
        needs = " and ".join(f"({condition})" for condition in inference.conditions)
        raise ShapeError(f"Found no sizes that meet {needs}. Give the input shapes yourself.")
    return sizes


def generate_input(inference: Inference, value: Value, sizes: Mapping[str, int], seed: int) -> Datum:
    """Token ids stay within their table, masks are ones, and everything else is noise."""
    inputs, dtype = inference.inputs, value.declared.dtype
    name, pattern = inputs.module.alias_of(value), inputs.shapes[value.name]
    if pattern is None or dtype is None or value.declared.kind == "other":
        raise UsageError(
            f"Cannot make up input {name!r}: the file gives no shape or type. Feed it, or give its shape."
        )
    shape = tuple(evaluate(dim, sizes) for dim in pattern)
    rng = np.random.default_rng([seed, zlib.crc32(value.name.encode(errors="replace"))])

    def draw() -> Array:
        if "mask" in name.lower() or dtype.kind == "b":
            return np.ones(shape, dtype)
        if dtype.kind == "O":
            return rng.choice(np.array(["the", "quick", "fox"], object), shape)
        if "int" in dtype.name:
            return _integers(inference, value, shape, dtype, sizes, rng).astype(dtype)
        # A few lone numbers are usually scales or thresholds, which make no sense below zero.
        is_setting = len(shape) <= 1 and np.prod(shape) <= 4 and all(isinstance(dim, int) for dim in pattern)
        return np.asarray(rng.uniform(0.5, 1, shape) if is_setting else rng.standard_normal(shape)).astype(
            dtype
        )

    try:
        return [draw(), draw()] if value.declared.kind.endswith("sequence") else np.asarray(draw(), dtype)
    except (ValueError, MemoryError):
        raise RunError(
            f"Cannot make up input {name!r}: no array can be {list(shape)}. Use smaller sizes."
        ) from None


def _integers(
    inference: Inference,
    value: Value,
    shape: tuple[int, ...],
    dtype: DType,
    sizes: Mapping[str, int],
    rng: np.random.Generator,
) -> Array:
    name, limits = value.name.lower(), ml_dtypes.iinfo(dtype)
    table = min(_table_sizes(inference, value, sizes), default=None)
    if "pos" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]) % (table or shape[-1] or 1), shape)
    if table is not None:
        return np.asarray(rng.integers(0, min(max(table, 1), int(limits.max)), shape))
    if value.quantization is not None or dtype.itemsize == 1:
        return np.asarray(rng.integers(int(limits.min), int(limits.max), shape, endpoint=True))
    lengths = (dims[1] for dims in inference.inputs.shapes.values() if dims and len(dims) > 1)
    if (
        "len" in name
        and (length := next((dim for dim in lengths if not isinstance(dim, int)), None)) is not None
    ):
        return np.full(shape, evaluate(length, sizes))
    return np.asarray(rng.integers(2, 5, shape))


def _table_sizes(inference: Inference, start: Value, sizes: Mapping[str, int]) -> Iterator[int]:
    """The size of each table that an input's elements index, however they were moved on the way."""
    trace, pending, seen = inference.trace, [start], {start}
    scratch = Walk(
        inference.module, Trace(trace.graph, trace.solver, outer=trace), SymbolTable(()), learns=False
    )
    while pending:
        value = pending.pop()
        for node in trace.graph.consumers.get(value, ()):
            op = trace.step_of[node].op
            if isinstance(op, Lookup) and node.inputs[op.indices] is value:
                try:
                    limits = [substitute(limit, sizes) for limit in op.limits(ShapeContext(node, scratch))]
                except (Unknown, Broken):
                    continue
                yield from (limit for limit in limits if isinstance(limit, int))
            elif isinstance(op, Rearrange | Cast | Identity):
                pending += [result for result in node.results if result not in seen]
                seen.update(node.results)
