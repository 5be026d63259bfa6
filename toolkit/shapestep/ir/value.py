"""SSA values: the edges of a graph, with what the file says about them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapestep.ir.frozen import quick_constructor
from shapestep.ir.weight_cache import CacheSlot
from shapestep_kernels.arrays import Array, DType

DeclaredDim: TypeAlias = int | str | None
"""A size, the file's name for a dynamic dim, or None for a dynamic dim without a name."""


@dataclass(frozen=True, slots=True)
class Declared:
    """A type as the file states it. Except on an input, its shape is a claim and never a fact.

    For a sequence or an optional, `dtype` and `shape` describe the tensors inside.
    """

    dtype: DType | None = None
    shape: tuple[DeclaredDim, ...] | None = None
    kind: Literal["tensor", "sequence", "optional", "optional sequence", "other"] = "tensor"


class Weights:
    """Constant data, read on demand into the weight cache, and shared by every version of a graph."""

    __slots__ = ("_cache", "_read", "dtype", "is_sparse", "native", "shape")

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        read: Callable[[], Array],
        native: object = None,
        *,
        is_sparse: bool = False,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.is_sparse = is_sparse
        """Whether the file holds only some of the elements, and so far fewer bytes than `nbytes`."""
        self.native = native
        """The format's own record of this data, so that a writer can copy it unread."""
        self._read = read
        self._cache: CacheSlot[Array] = CacheSlot()

    @classmethod
    def of(cls, data: ArrayLike, dtype: DTypeLike | None = None) -> Weights:
        array = np.asarray(data, dtype)
        weights = cls(array.dtype, array.shape, lambda: array)
        weights._cache.item = _read_only(array)  # Evicting it would free nothing, so it is not counted.
        return weights

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def array(self) -> Array:
        """The data, read-only. Raises LoadError if its file is missing, cut short or has changed."""
        array = self._cache.item
        return self._cache.keep(_read_only(self._read())) if array is None else array

    @property
    def cached(self) -> Array | None:
        """The data, if it is in memory."""
        return self._cache.item

    def transient(self) -> Array:
        """As `array`, without adding to the weight cache."""
        array = self._cache.item
        return _read_only(self._read()) if array is None else array

    def __repr__(self) -> str:
        return f"Weights({self.dtype}{list(self.shape)})"


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


@dataclass(frozen=True, slots=True, eq=False)
class Quantization:
    """How a tensor's integers stand for reals: `scale * (integer - zero_point)`.

    One scale covers the tensor, or there is one for each index of `axis`,
    or one for each run of `block_size` elements along it.
    """

    scale: Array
    zero_point: Array
    axis: int = 0
    block_size: int = 0

    def same_as(self, other: Quantization | None) -> bool:
        return (
            other is not None
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
            and (self.scale.size == 1 or (self.axis, self.block_size) == (other.axis, other.block_size))
        )


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Value:
    """A tensor or a sequence of tensors, defined once (SSA). Values compare by identity, not by name."""

    name: str
    declared: Declared = Declared()
    constant: Weights | None = None
    default: Weights | None = None
    """On an input: what it holds unless the caller feeds it. Not a constant."""
    quantization: Quantization | None = None
    is_state: bool = False
    """A variable that no node produces and that starts each run at zero, as an LSTM's cell does."""
    native: object = None
    """The format's own record, so that fields we do not model survive a save."""
    initialize: Callable[[tuple[int, ...]], Array] | None = None
    """On an input: it is a parameter with a symbolic shape, and this makes its weights at given sizes."""

    @classmethod
    def of(cls, name: str, data: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A new constant."""
        weights = Weights.of(data, dtype)
        return cls(name, Declared(weights.dtype, weights.shape), constant=weights)

    def quantized_like(self, other: Value) -> bool:
        """Whether the same integers mean the same reals in both, or neither is quantized."""
        if self.quantization is None:
            return other.quantization is None
        return self.quantization.same_as(other.quantization)

    def __repr__(self) -> str:
        return f"Value({self.name!r})"


new_value = quick_constructor(Value)
