"""A tensor of a graph under construction, with NumPy's operators."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapestep.builder.draft import Draft
from shapestep.builder.operands import add_checked, as_value
from shapestep.builder.sizes import Size, as_dim, floor_divided
from shapestep.dims import Dim, Expr, Shape
from shapestep.errors import UsageError
from shapestep.ir import Value
from shapestep.text import terminal_safe
from shapestep_kernels.arrays import DType

Operand: TypeAlias = "Tensor | ArrayLike | Expr | Sequence[Size]"
"""Text is a formula of dims, and a list with text in it is a shape."""

Index: TypeAlias = "Size | slice | EllipsisType | None"

_FAR = 2**63 - 1


class Tensor:
    """Every operator adds a node. `shape` and `dtype` are known at once, as formulas."""

    __array_ufunc__ = None  # So that `array + tensor` comes to `__radd__`.

    def __init__(self, draft: Draft, value: Value) -> None:
        self._draft, self._value = draft, value

    @property
    def name(self) -> str:
        return self._draft.renamed.get(self._value, self._value.name)

    @property
    def shape(self) -> Shape:
        """Raises ShapeError if a node on the way here fails."""
        return self._draft.shape(self._value)

    @property
    def dtype(self) -> DType:
        dtype = self._draft.fact(self._value).dtype
        if dtype is None:
            raise UsageError(f"The dtype of {self.name!r} is not known. State it with .cast().")
        return dtype

    def named(self, name: str) -> Tensor:
        """Give this tensor a name of your own, in the current scope."""
        if self._value in self._draft.patterns:
            raise UsageError(f"{self.name!r} keeps the name that it was declared with.")
        self._draft.renamed[self._value] = self._draft.exact_name(name)
        return self

    def reshape(self, *shape: Size | Sequence[Size]) -> Tensor:
        """As in NumPy: one size may be -1, and 0 means 0."""
        return self._op("Reshape", self, [as_dim(item) for item in _spread(shape)], allowzero=1)

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        rank = len(self.shape)
        order = [axis + rank * (axis < 0) for axis in _spread(axes)] or list(reversed(range(rank)))
        return self._op("Transpose", self, perm=order)

    @property
    def mT(self) -> Tensor:
        """The last two axes swapped."""
        return self.transpose(*range(len(self.shape) - 2), -1, -2)

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self._op("Cast", self, to=as_dtype(dtype))

    def softmax(self, axis: int = -1) -> Tensor:
        return self._op("Softmax", self, axis=axis)

    def relu(self) -> Tensor:
        return self._op("Relu", self)

    def gelu(self) -> Tensor:
        return self._op("Gelu", self)

    def sum(self, *axes: int, keepdims: bool = False) -> Tensor:
        return self._op("ReduceSum", self, *([axes] if axes else []), keepdims=keepdims)

    def mean(self, *axes: int, keepdims: bool = False) -> Tensor:
        return self._op("ReduceMean", self, *([axes] if axes else []), keepdims=keepdims)

    def __getitem__(self, key: Tensor | Index | tuple[Index, ...]) -> Tensor:
        """Slices, single positions, None and `...` as in NumPy; a tensor alone picks rows."""
        if isinstance(key, Tensor):
            return self._op("Gather", self, key)
        result, axis = self, 0
        for item in _spelt_out(key if isinstance(key, tuple) else (key,), self.shape):
            if item is None:
                result = self._op("Unsqueeze", result, [axis])
            elif not isinstance(item, slice):
                result = self._op("Gather", result, as_dim(item), axis=axis)
                continue
            elif item != slice(None):
                start, stop, step = _bounds(item)
                result = self._op("Slice", result, [start], [stop], [axis], [step])
            axis += 1
        return result

    def __add__(self, other: Operand) -> Tensor:
        return self._op("Add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return self._op("Add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return self._op("Sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self._op("Sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self._op("Mul", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return self._op("Mul", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return self._op("Div", self._real(), other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self._op("Div", other, self._real())

    def __floordiv__(self, other: Operand) -> Tensor:
        if not self._is_integer:
            return self._op("Floor", self / other)
        divisor = as_value(self._draft, unwrapped(self._draft, other), [self.dtype])
        return Tensor(self._draft, floor_divided(self._draft, self._value, divisor))

    def __mod__(self, other: Operand) -> Tensor:
        return self._op("Mod", self, other) if self._is_integer else self - self // other * other

    def __pow__(self, other: Operand) -> Tensor:
        return self._op("Pow", self, other)

    def __matmul__(self, other: Operand) -> Tensor:
        return self._op("MatMul", self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return self._op("MatMul", other, self)

    def __neg__(self) -> Tensor:
        return self._op("Neg", self)

    def __lt__(self, other: Operand) -> Tensor:
        return self._op("Less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return self._op("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return self._op("Greater", self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return self._op("GreaterOrEqual", self, other)

    def __and__(self, other: Operand) -> Tensor:
        return self._op("And", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return self._op("Or", self, other)

    def __invert__(self) -> Tensor:
        return self._op("Not", self)

    def __bool__(self) -> NoReturn:
        raise UsageError(f"{self.name!r} has no contents until the model runs. Use the op Where or If.")

    def __iter__(self) -> NoReturn:
        raise UsageError(f"{self.name!r} is one tensor. For an op with several results, use multi().")

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self.name}: {self._draft.fact(self._value)}"

    @property
    def _is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    def _real(self) -> Tensor:
        if self._is_integer:
            raise UsageError(f"{self.name!r} holds integers. Divide with //, or .cast('float32') first.")
        return self

    def _op(self, op: str, /, *operands: Operand, **attributes: object) -> Tensor:
        draft = self._draft
        return Tensor(draft, *add_checked(draft, op, [unwrapped(draft, x) for x in operands], attributes))


def unwrapped(draft: Draft, operand: object) -> object:
    """A tensor's value, if this graph can use it. Any other operand stays as it is."""
    return value_in(draft, operand) if isinstance(operand, Tensor) else operand


def value_in(draft: Draft, tensor: object) -> Value:
    if not isinstance(tensor, Tensor):
        raise UsageError(f"{tensor!r:.60} is no tensor of a builder. Make one with constant().")
    if tensor._draft is not draft:
        raise UsageError(f"{tensor.name!r} belongs to another builder. Build that one, and use call().")
    if not draft.sees(tensor._value):
        raise UsageError(f"{tensor.name!r} was made inside a subgraph. Return it from there.")
    return tensor._value


def as_dtype(dtype: DTypeLike) -> DType:
    try:
        return np.dtype(object if dtype in ("string", str) else dtype)
    except TypeError:
        raise UsageError(f"{dtype!r} is no dtype. Use a name such as 'float32' or 'int64'.") from None


def _spelt_out(key: tuple[Index, ...], shape: Shape) -> list[Size | slice | None]:
    """An index with full slices in place of its `...`."""
    rest = len(shape) - sum(item is not None and item is not ... for item in key)
    if rest < 0 or sum(item is ... for item in key) > 1:
        raise UsageError(f"The index {key} does not fit a tensor with {len(shape)} axes.")
    items: list[Size | slice | None] = []
    for item in key:
        items += [slice(None)] * rest if isinstance(item, EllipsisType) else [item]
    return items


def _bounds(item: slice) -> tuple[Dim, Dim, int]:
    step = 1 if item.step is None else as_dim(item.step)
    if not isinstance(step, int) or step == 0:
        raise UsageError(f"The step of a slice is a number other than 0, not {item.step!r}.")
    start, stop = (0, _FAR) if step > 0 else (-1, -_FAR)
    return (
        start if item.start is None else as_dim(item.start),
        stop if item.stop is None else as_dim(item.stop),
        step,
    )


def _spread(arguments: Sequence[object]) -> list[Any]:
    """NumPy takes both `f(1, 2)` and `f((1, 2))`."""
    items: list[Any] = []
    for item in arguments:
        items += item if isinstance(item, Sequence) and not isinstance(item, str) else [item]
    return items
