"""What inference knows about one value."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapestep.dims import Cond, Dim, Scalar, Shape, Solver, format_shape
from shapestep.ir import Weights
from shapestep_kernels.arrays import Array, DType

SMALL = 128
"""Inference follows the contents of tensors with at most this many elements."""


class Basis(enum.IntEnum):
    """How far a fact can be trusted. A fact is never better than those it came from."""

    PROVED = 0
    BORROWED = 1
    """From onnx's own rule for an op that we have none for."""
    UNVERIFIED = 2
    """From the file's declared shape, after an op that nobody has a rule for."""


class Extent(NamedTuple):
    """The least and the greatest element of a tensor of whole numbers. Both occur, unless it is empty."""

    least: Dim
    greatest: Dim


class Choice(NamedTuple):
    """Two facts that no single one can stand for, as they differ in rank, and the sizes that pick one."""

    condition: Cond
    then: Fact
    otherwise: Fact


@dataclass(frozen=True, slots=True, eq=False)
class SequenceFact:
    """A sequence of tensors: each of them if their number is fixed, else what they have in common."""

    length: Dim
    items: tuple[Fact, ...] | None = None
    common: tuple[Dim | None, ...] | None = None
    """The items' shape, with None for an axis on which they may differ."""
    cut: tuple[Dim, Dim] | None = None
    """If the items are the pieces of one tensor: the size of the axis that was cut, and of a full piece."""
    is_unset: bool = False
    """For a TensorList, whose `common` speaks only of the items that are set: whether none is."""

    @property
    def is_blank(self) -> bool:
        """Whether it has no item with a shape, and so agrees with any shape."""
        return self.is_unset or self.length == 0


@dataclass(slots=True, eq=False)
class Fact:
    """A dtype, a shape (None if even the rank is unknown) and perhaps the contents.

    Treat it as immutable: it is not frozen only because inference makes one for every tensor.
    """

    dtype: DType | None = None
    shape: Shape | None = None
    data: Weights | None = None
    """The contents, if they are the same in every run."""
    formulas: Array | None = None
    """Else, for a small tensor: an object array of scalars and formulas, None where unknown."""
    extent: Extent | None = None
    columns: tuple[Extent | None, ...] | None = None
    """For a table of coordinates: the extent at each index of the last axis."""
    sequence: SequenceFact | None = None
    present: bool | None = True
    """For an optional: whether it holds anything, or None if that is not known."""
    basis: Basis = Basis.PROVED
    choice: Choice | None = None
    approximately: tuple[Array, Array] | None = None
    """For a constant that runtimes round differently: the least and the greatest that each element may be."""

    @classmethod
    def of(cls, data: Weights | Array) -> Fact:
        """The fact about a tensor that is known in full."""
        weights = data if isinstance(data, Weights) else Weights.of(data)
        return cls(weights.dtype, weights.shape, weights)

    @classmethod
    def holding(
        cls, dtype: DType, elements: Array | Sequence[Scalar | None], shape: tuple[int, ...] | None = None
    ) -> Fact:
        """The fact about a small tensor with these elements, None standing for an unknown one."""
        array = np.asarray(elements, dtype=object)
        if shape is not None:
            array = array.reshape(shape)
        flat = array.ravel().tolist()
        if all(isinstance(element, int | float | np.generic) for element in flat):
            return cls.of(np.array(flat).astype(dtype).reshape(array.shape))
        known = any(element is not None for element in flat)
        return cls(dtype, array.shape, formulas=array if known else None)

    def decided(self, solver: Solver) -> Fact:
        """This fact, with every choice made that the solver can make."""
        fact = self
        while (choice := fact.choice) and (verdict := solver.decide(choice.condition)) is not None:
            fact = replace(choice.then if verdict else choice.otherwise, basis=self.basis)
        return fact

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if every dim is a number."""
        if self.shape is None:
            return None
        sizes = tuple([dim for dim in self.shape if isinstance(dim, int)])
        return sizes if len(sizes) == len(self.shape) else None

    @property
    def is_small(self) -> bool:
        shape = self.static_shape
        return shape is not None and math.prod(shape) <= SMALL

    @property
    def has_elements(self) -> bool:
        """Whether at least one element of a small tensor is known."""
        return self.formulas is not None or (self.data is not None and self.data.size <= SMALL)

    @property
    def elements(self) -> Array | None:
        """A small tensor as an object array of Python scalars, formulas and None; None if not small."""
        if self.formulas is not None:
            return self.formulas
        shape = self.static_shape
        if shape is None or math.prod(shape) > SMALL:
            return None
        return np.full(shape, None) if self.data is None else self.data.array.astype(object)

    @property
    def dtype_name(self) -> str | None:
        return None if self.dtype is None else dtype_name(self.dtype)

    def __repr__(self) -> str:
        dtype = self.dtype_name or "?"
        if self.sequence is not None:
            return f"sequence of {self.sequence.length} {dtype} tensors"
        if self.shape is None and self.choice is not None:
            return f"{self.choice.then} if {self.choice.condition} else {self.choice.otherwise}"
        return f"{dtype}{format_shape(self.shape)}" if self.shape is not None else f"{dtype} of unknown rank"


@functools.cache
def dtype_name(dtype: DType) -> str:
    return "string" if dtype.kind in "OUS" else dtype.name
