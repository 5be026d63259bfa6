"""Requirements that one operand's shape fit another's, as weights, biases and masks must."""

from shapestep.dims import Shape, any_of, eq
from shapestep.ops.core.operands import Broken, Operands


def ranked(at: Operands, index: int, what: str, *ranks: int) -> Shape:
    """The shape of an input that must have one of these ranks."""
    shape = at.shape(index)
    if len(shape) not in ranks:
        raise Broken(f"{what} must have rank {' or '.join(map(str, ranks))}, not {len(shape)}")
    return shape


def require_shape(at: Operands, shape: Shape, wanted: Shape, why: str) -> None:
    at.require(len(shape) == len(wanted), why)
    for size, wanted_size in zip(shape, wanted):
        at.require(eq(size, wanted_size), why)


def require_broadcasts_to(at: Operands, shape: Shape, target: Shape, why: str) -> None:
    """One-way broadcasting: `shape` may stretch, `target` may not."""
    at.require(len(shape) <= len(target), why)
    for size, target_size in zip(reversed(shape), reversed(target)):
        if size != target_size and size != 1:
            at.require(any_of(eq(size, target_size), eq(size, 1)), why)
