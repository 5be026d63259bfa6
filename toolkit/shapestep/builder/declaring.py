"""The tensors that no node makes: inputs, and parameters with their seeded weights."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np

from shapestep.builder.draft import Draft
from shapestep.builder.sizes import Size, as_dim
from shapestep.dims import SIZE_LIMIT, Shape, format_shape
from shapestep.errors import UsageError, unknown_name
from shapestep.ir import Declared, Value, Weights
from shapestep.ops import Fact
from shapestep_kernels.arrays import Array, DType

Init: TypeAlias = Literal["normal", "zeros", "ones"]
Initialize: TypeAlias = Callable[[tuple[int, ...]], Array]


def as_shape(shape: Sequence[Size]) -> Shape:
    if isinstance(shape, str) or not isinstance(shape, Sequence):
        raise UsageError(f"A shape is a list such as ['batch', 64], not {shape!r}.")
    dims = tuple(map(as_dim, shape))
    if any(isinstance(dim, int) and not 0 <= dim < SIZE_LIMIT for dim in dims):
        raise UsageError(f"{format_shape(dims)} is no shape. Give a dynamic dim a name, such as 'batch'.")
    return dims


def declare(
    draft: Draft, name: str, shape: Shape, dtype: DType, initialize: Initialize | None = None
) -> Value:
    """An input, or with `initialize` a parameter. One whose sizes are all numbers is a lazy constant."""
    declared = Declared(dtype, tuple(dim if isinstance(dim, int) else str(dim) for dim in shape))
    fact = Fact(dtype, shape)
    if initialize and (static := fact.static_shape) is not None:
        return Value(name, declared, constant=Weights(dtype, static, lambda: initialize(static)))
    value = Value(name, declared, initialize=initialize)
    draft.patterns[value] = shape
    draft.declare(value, fact)
    return value


def seeded(init: Init, dtype: DType, seed: int, name: str) -> Initialize:
    """Weights that depend on the seed, the name and the shape, and on nothing else in the model."""
    if init not in get_args(Init):
        raise unknown_name("init", init, get_args(Init))

    def initialize(shape: tuple[int, ...]) -> Array:
        if init != "normal":
            return np.full(shape, init == "ones", dtype)
        # A matrix is [in, out], and a convolution's kernel [out, in, ...].
        fan_in = math.prod(shape[1:] if len(shape) > 2 else shape[:-1])
        rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
        return np.asarray(rng.standard_normal(shape, np.float32) / math.sqrt(fan_in or 1), dtype)

    return initialize
