"""Writing a change of shape as one node with constant operands."""

from collections.abc import Sequence

from shapestep.dims import Dim, Shape
from shapestep.ir import Value
from shapestep.passes.shared.proofs import is_one
from shapestep.rewriting import Emitter, Facts


def plainest_target(source: Shape, result: Shape, facts: Facts, *, zero_copies: bool) -> list[Dim] | None:
    """A target that gives `result` at every valid size, with as few formulas as 0 and -1 allow.

    None if there is none: where 0 copies a size, no target asks for an empty axis that the source lacks.
    """
    target: list[Dim] = []
    for axis, size in enumerate(result):
        is_plain = isinstance(size, int) and size > 0
        is_copy = zero_copies and not is_plain and axis < len(source) and facts.equal(size, source[axis])
        target.append(0 if is_copy else size)
    may_be_zero = [axis for axis, size in enumerate(result) if not facts.proves(size >= 1)]
    # A -1 is found by dividing by the other sizes, so none of those may be 0.
    computed = [axis for axis, size in enumerate(target) if not isinstance(size, int)]
    left_over = next((axis for axis in reversed(computed) if set(may_be_zero) <= {axis}), None)
    if left_over is not None:
        target[left_over] = -1
    for axis in may_be_zero if zero_copies else ():
        if axis != left_over and not (axis < len(source) and facts.equal(result[axis], source[axis])):
            return None
    return target


def numbers_in(sizes: Sequence[Dim | None] | None) -> list[int] | None:
    """The sizes, if all of them are numbers."""
    numbers = [size for size in sizes or () if isinstance(size, int)]
    return numbers if sizes is not None and len(numbers) == len(sizes) else None


def reshaped(emit: Emitter, value: Value, result: Shape) -> Value | None:
    """Emit one node with constant operands that gives a value this shape, if there is such a node."""
    facts = emit.facts
    source = facts.shape(value)
    target = numbers_in(plainest_target(source, result, facts, zero_copies=emit.zero_copies))
    if target is not None:
        return emit.reshape(value, target)
    if (added := _extra_ones(result, source, facts)) and (
        len(added) == 1 or emit.has("Unsqueeze of several axes")
    ):
        return emit.unsqueeze(value, added)
    if dropped := _extra_ones(source, result, facts):
        return emit.squeeze(value, dropped)
    return None


def _extra_ones(longer: Shape, shorter: Shape, facts: Facts) -> list[int] | None:
    """The axes of size 1 without which the one shape is the other."""
    extra: list[int] = []
    for axis, size in enumerate(longer):
        place = axis - len(extra)
        if place < len(shorter) and facts.equal(size, shorter[place]):
            continue
        if not is_one(facts, size):
            return None
        extra.append(axis)
    return extra if len(longer) - len(extra) == len(shorter) else None
