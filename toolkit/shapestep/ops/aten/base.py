"""What all ATen ops share: arguments by name, each of which is a literal or one of the node's inputs."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Dim, Expr, Shape
from shapestep.formats.pt2.arguments import Operand
from shapestep.formats.pt2.mutation import is_in_place, short_name
from shapestep.ir import Value
from shapestep.ops import Broken, Fact, Op, Operands, RunContext, ShapeContext, Unknown, register
from shapestep.ops.core.registry import OpType
from shapestep.ops.core.scalars import scalar
from shapestep.ops.layout.sizes import Sizes, named
from shapestep_kernels.arrays import Array, DType

INDEX = np.dtype(np.int64)
BOOL = np.dtype(bool)
FLOAT = np.dtype(np.float32)
"""torch's default for floats."""


def aten_op(names: str, *, in_place: bool = False) -> Callable[[OpType], OpType]:
    """Register for names such as "relu add.Tensor", and if `in_place` for `relu_` and `add_.Tensor` too."""
    parts = [name.partition(".") for name in names.split()]
    marks = ("", "_") if in_place else ("",)
    return register(
        "aten", *(f"aten.{op}{mark}.{form or 'default'}" for op, _, form in parts for mark in marks)
    )


def python_op(names: str) -> Callable[[OpType], OpType]:
    """Register for functions on symbolic numbers, such as "_operator.add"."""
    return register("aten", *names.split())


class Aten(Op):
    """Reads ATen's arguments. List it before the kind among a definition's bases."""

    renamed: ClassVar[Mapping[str, str]] = {"axis": "dim", "epsilon": "eps"}
    """torch's names for the attributes that the kind asks for."""

    def attr(self, name: str, default: Any = ...) -> Any:
        return super().attr(self.renamed.get(name, name), default)

    @property
    def name(self) -> str:
        """The bare name: `add` for `aten.add_.Tensor`."""
        return short_name(self.node.op).removesuffix("_")

    @property
    def in_place(self) -> bool:
        """Whether torch writes the result into input 0, whose type and shape it must then have."""
        return is_in_place(self.node.op)

    def slot(self, name: str) -> int | None:
        """The input that holds an argument, if one does."""
        found = self.attr(name, None)
        return found.index if isinstance(found, Operand) else None

    def size(self, at: Operands, name: str, default: Any = ...) -> Dim | None:
        """An integer argument as a number or a formula; None if it depends on data."""
        return _size(at, self.attr(name, default))

    def listed(self, at: Operands, name: str, default: Any = ...) -> Sizes:
        """An integer list argument. A single integer counts as a list of one."""
        found = self.attr(name, default)
        return tuple([_size(at, item) for item in (found if isinstance(found, tuple) else (found,))])

    def listed_shape(self, at: ShapeContext, name: str) -> Shape:
        """A list of sizes, with a fresh symbol for each that depends on data."""
        shape = named(at, self.listed(at, name))
        for size in shape:
            at.require(size >= 0, "a size cannot be negative")
        return shape

    def ints(self, at: Operands, name: str, default: Any = ...) -> tuple[int, ...]:
        """A list of integers that must be the same in every run."""
        found = self.listed(at, name, default)
        known = tuple([item for item in found if isinstance(item, int)])
        if len(known) < len(found):
            raise Unknown(f"the argument {name!r}")
        return known

    def number(self, at: Operands, name: str, default: Any = ...) -> Any:
        """An argument as a Python number. During inference, raises `Unknown` unless it is a constant."""
        found = self.attr(name, default)
        return at.array(found.index).item() if isinstance(found, Operand) else found

    def dim(self, at: Operands, name: str = "dim", default: Any = ...) -> int:
        """An axis of input 0, counted from the front. torch lets a scalar have axis 0."""
        return at.axis(self.attr(name, default), max(at.rank(0), 1))

    def stated_dtype(self, default: DType) -> DType:
        dtype: DType = np.dtype(self.attr("dtype", default))
        return dtype


class Writing(Aten):
    """Gives input 0 with some of its elements overwritten."""

    rule = "Keeps the shape of the tensor that it writes into."


def _size(at: Operands, argument: object) -> Dim | None:
    size = scalar(at, argument.index) if isinstance(argument, Operand) else argument
    if size is None or isinstance(size, int | Expr):
        return size
    raise Broken(f"{size!r} is no whole number")


def stated_rank(value: Value) -> int | None:
    """The rank in the file. It only tells whether a node is in the form that passes know."""
    return None if value.declared.shape is None else len(value.declared.shape)


def with_facts(at: ShapeContext, facts: Sequence[Fact | None]) -> ShapeContext:
    """A shape context with other input facts. Its requirements are shared with the original."""
    seen = copy.copy(at)
    seen.facts = list(facts)
    return seen


def with_inputs(at: RunContext, inputs: Sequence[Array | None]) -> RunContext:
    """A run context with other inputs."""
    seen = copy.copy(at)
    seen.inputs = inputs
    return seen


def tensor_or_scalar(name: str) -> str:
    """The two overloads of an op whose second operand may be a tensor or a number."""
    return f"{name}.Tensor {name}.Scalar"
