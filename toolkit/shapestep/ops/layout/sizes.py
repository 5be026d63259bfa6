"""Sizes that may depend on data, worked out by the same code for a rule and for a kernel."""

from collections.abc import Iterable
from typing import TypeAlias

from shapestep.dims import Cond, Dim, Shape, any_of, eq
from shapestep.ops import Operands, ShapeContext, Unknown

Sizes: TypeAlias = tuple[Dim | None, ...]
"""A shape with None where data decides. During execution it holds plain ints."""


def proves(at: Operands, condition: Cond) -> bool:
    return at.proves(condition) if isinstance(at, ShapeContext) else bool(condition)


def same(at: Operands, first: Dim, second: Dim, why: str) -> Dim:
    if isinstance(at, ShapeContext):
        return at.same(first, second, why)
    at.require(first == second, why)
    return first


def same_shape(at: Operands, first: Shape, second: Shape, what: str) -> Shape:
    """Require two shapes to be equal. `what` names the pair, as in "the inputs"."""
    if first == second:
        return first
    at.require(len(first) == len(second), f"{what} must have the same rank")
    pairs = enumerate(zip(first, second))
    return tuple([same(at, *pair, f"{what} must have the same size on axis {axis}") for axis, pair in pairs])


def is_empty(shape: Shape) -> Cond:
    return any_of(*(eq(size, 0) for size in shape))


def known_ints(at: Operands, index: int) -> tuple[int, ...] | None:
    """An integer input's elements, or None unless they are the same in every run."""
    try:
        return at.ints(index)
    except Unknown:
        return None


def numbers(sizes: Iterable[Dim | None]) -> tuple[int, ...]:
    """Sizes during execution, where each of them is a number."""
    return tuple([size for size in sizes if isinstance(size, int)])


def named(at: ShapeContext, sizes: Sizes, name: str = "size") -> Shape:
    """Give each size that data decides a symbol."""
    return tuple(
        [
            at.fresh(name, f"the size that data gives axis {axis}") if size is None else size
            for axis, size in enumerate(sizes)
        ]
    )


def replaced(sizes: Sizes, axis: int, size: Dim | None) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def listed(sizes: Iterable[Dim | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in sizes)}]"
