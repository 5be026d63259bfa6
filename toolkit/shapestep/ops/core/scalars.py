"""Inputs that hold one number, such as a count or a limit."""

from shapestep.dims import Dim
from shapestep.ops.core.operands import Operands, Unknown
from shapestep.ops.core.shape_context import ShapeContext


def scalar(at: Operands, index: int) -> Dim | None:
    """The input's only element, as a number or a formula; None if it depends on data."""
    try:
        elements = at.dims(index)
    except Unknown:
        return None
    at.require(len(elements) == 1, f"input {index} must hold exactly one number")
    return elements[0]


def count(at: Operands, index: int, name: str, *, at_least: int = 0, at_most: Dim | None = None) -> Dim:
    """A size that an input holds. If it depends on data, inference gets a fresh symbol called `name`."""
    size = scalar(at, index)
    if size is None:
        assert isinstance(at, ShapeContext), "execution knows every value"
        why = f"the value of {at.node.input(index).name!r}"
        return at.fresh(name, why, at_least=at_least, at_most=at_most)
    at.require(size >= at_least, f"{name} must be at least {at_least}")
    return size
