"""Which inputs and outputs of two models correspond, and what that means for their sizes and contents."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapestep.compare.difference import is_float
from shapestep.dims import Cond, Dim, Expr, eq, format_shape, substitute, symbols_of
from shapestep.errors import UsageError
from shapestep.infer import Inputs
from shapestep.infer.requirements import declared_requirements
from shapestep.ir import Module, Value
from shapestep.ir.diff import paired_ports
from shapestep.ops import Datum
from shapestep_kernels import affine


def paired(
    first: Module, ours: Sequence[Value], second: Module, theirs: Sequence[Value]
) -> dict[Value, Value]:
    """Inputs or outputs paired by name, be it the tensor's or the signature's, and the rest by position."""
    named = {second.alias_of(value): value for value in theirs}
    pairs = {value: named.pop(name) for value in ours if (name := first.alias_of(value)) in named}
    rest = tuple(value for value in ours if value not in pairs and value.default is None)
    return pairs | paired_ports(rest, tuple(value for value in named.values() if value.default is None))


def paired_inputs(first: Module, second: Module) -> dict[Value, Value]:
    pairs = paired(first, first.graph.inputs, second, second.graph.inputs)
    fed = set(pairs.values())
    if extra := [value for value in second.graph.inputs if value not in fed and value.default is None]:
        raise UsageError(
            f"{second.name!r} needs the input {second.alias_of(extra[0])!r}, which {first.name!r} lacks. "
            "Compare two models that take the same inputs."
        )
    return pairs


def _paired_dims(first: Inputs, second: Inputs) -> list[tuple[Dim, Dim]]:
    pairs: list[tuple[Dim, Dim]] = []
    for ours, theirs in paired_inputs(first.module, second.module).items():
        shape, other = first.shapes[ours.name], second.shapes[theirs.name]
        if shape is None or other is None:
            continue
        if len(shape) != len(other) or any(eq(a, b) is False for a, b in zip(shape, other) if type(b) is int):
            raise UsageError(
                f"The input {first.module.alias_of(ours)!r} is {format_shape(shape)}, but it is "
                f"{format_shape(other)} in {second.module.name!r}. Give both models the same input shapes."
            )
        pairs += zip(shape, other)
    return pairs


def symbols_as_ours(first: Inputs, second: Inputs) -> dict[str, Dim]:
    """What each symbol of the second model is in terms of the first's, when both are fed alike."""
    pairs = reversed(_paired_dims(first, second))
    sizes = {theirs.name: ours for ours, theirs in pairs if isinstance(theirs, Expr) and theirs.name}
    names = ((a.name, b.name) for a, b in paired_inputs(first.module, second.module).items())
    ours, theirs = first.value_symbols, second.value_symbols
    flags = {theirs[b]: first.meanings[ours[a]] for a, b in names if a in ours and b in theirs}
    return {**sizes, **flags}


def shared_conditions(first: Inputs, second: Inputs) -> list[Cond]:
    """What the first model's sizes must meet for the second to accept them as its inputs."""
    ours = symbols_as_ours(first, second)
    demands = [*second.conditions, *(need.condition for need in declared_requirements(second))]
    conditions = [
        *(eq(a, substitute(b, ours)) for a, b in _paired_dims(first, second) if symbols_of(b) <= ours.keys()),
        *(substitute(demand, ours) for demand in demands if symbols_of(demand) <= ours.keys()),
    ]
    return [condition for condition in dict.fromkeys(conditions) if not isinstance(condition, bool)]


def as_reals(value: Value, datum: Datum) -> Datum:
    """What a tensor's integers stand for, if it is quantized."""
    if (q := value.quantization) is None or not isinstance(datum, np.ndarray) or is_float(datum.dtype):
        return datum
    return affine.dequantize(datum, q.scale, q.zero_point, q.axis, q.block_size)


def converted(datum: Datum, source: Value, target: Value) -> Datum:
    """One model's input or output as the other holds it, where they are not quantized alike."""
    if source.quantized_like(target):
        return datum
    reals, q, dtype = as_reals(source, datum), target.quantization, target.declared.dtype
    if q is None or dtype is None or is_float(dtype) or not isinstance(reals, np.ndarray):
        return reals if dtype is None or is_float(dtype) else datum
    if not is_float(reals.dtype):
        return datum
    return affine.quantize(reals, q.scale, q.zero_point, dtype, q.axis, q.block_size)
