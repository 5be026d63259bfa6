"""One fact that covers two, as after the branches of an If or the iterations of a loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from shapestep.dims import (
    Cond,
    Condition,
    Dim,
    Expr,
    Scalar,
    all_of,
    any_of,
    maximum,
    minimum,
    negate,
    select,
)
from shapestep.ir import Value
from shapestep.ops.core.fact import Choice, Fact, SequenceFact
from shapestep.ops.core.shape_context import ShapeContext

Common: TypeAlias = tuple[Dim | None, ...] | None
"""The shape that tensors share: None on an axis where they may differ, or in all if the rank may."""


class Merger(Protocol):
    """Settles each pair of numbers in which two facts may differ. `part` names it, as in "axis 1"."""

    def size(self, part: str, first: Dim, second: Dim) -> Dim: ...

    def element(self, part: str, first: Scalar, second: Scalar) -> Scalar | None: ...

    def shared(self, first: Dim, second: Dim) -> Dim | None:
        """An axis that all the items of a sequence share."""


def merged(first: Fact, second: Fact, merger: Merger) -> Fact:
    present = first.present if first.present == second.present else None
    if first.present is False or second.present is False:
        fact = second if first.present is False else first
    else:
        fact = _contents(first, second, merger)
    return replace(fact, present=present, basis=max(first.basis, second.basis))


def either(
    at: ShapeContext, condition: Cond | None, then: Fact, otherwise: Fact, output: Value | None
) -> Fact:
    """The fact about an output that is `then` if a condition holds. With None, data decides."""
    if then is otherwise:
        return then
    fact = merged(then, otherwise, _Either(at, condition, output))
    sides = (then, otherwise)
    if condition is None or not all(side.shape is not None or side.choice for side in sides):
        return fact
    loses_elements = then.shape != otherwise.shape and any(side.formulas is not None for side in sides)
    if fact.shape is None or loses_elements or then.choice or otherwise.choice:
        return replace(fact, choice=Choice(condition, then, otherwise))
    return fact


def common_shape(shapes: Sequence[Common]) -> Common:
    """What is the same in all these shapes."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) != len(shapes) or len({len(shape) for shape in known}) != 1:
        return None
    return tuple(dims[0] if len(set(dims)) == 1 else None for dims in zip(*known))


def sequence_of(items: Sequence[Fact]) -> SequenceFact:
    return SequenceFact(len(items), tuple(items), common_shape([item.shape for item in items]))


def _contents(first: Fact, second: Fact, merger: Merger) -> Fact:
    dtype = second.dtype if first.dtype is None else first.dtype
    if first.sequence is not None and second.sequence is not None:
        return Fact(dtype, sequence=_sequence(first.sequence, second.sequence, merger))
    if first.data is not None and first.data is second.data:
        return first
    if first.shape is None or second.shape is None or len(first.shape) != len(second.shape):
        return Fact(dtype)
    pairs = enumerate(zip(first.shape, second.shape))
    fact = Fact(dtype, tuple(merger.size(f"axis {axis}", *pair) for axis, pair in pairs))
    if dtype is None or dtype.kind not in "biu" or not first.shape == second.shape == fact.shape:
        return fact
    ours, theirs = first.elements, second.elements
    if ours is None or theirs is None or not first.has_elements:
        return fact
    elements = [
        None if one is None or other is None else merger.element(f"element {index}", one, other)
        for index, (one, other) in enumerate(zip(ours.ravel().tolist(), theirs.ravel().tolist()))
    ]
    return Fact.holding(dtype, elements, ours.shape)


def _sequence(first: SequenceFact, second: SequenceFact, merger: Merger) -> SequenceFact:
    length = merger.size("the length", first.length, second.length)
    ours = second.common if first.is_blank else first.common
    theirs = ours if second.is_blank else second.common
    if ours is None or theirs is None or len(ours) != len(theirs):
        return SequenceFact(length)
    common = [None if a is None or b is None else merger.shared(a, b) for a, b in zip(ours, theirs)]
    return SequenceFact(length, common=tuple(common))


@dataclass
class _Either:
    """Merges one output of the two branches."""

    at: ShapeContext
    condition: Cond | None
    output: Value | None

    def size(self, part: str, first: Dim, second: Dim) -> Dim:
        size = self.shared(first, second)
        if size is not None:
            return size
        name = self.output.name if self.output else ""
        why = f"{part} of {name!r}, which is {first} or {second} as data chooses the branch"
        if any(isinstance(dim, Expr) and dim.partial for dim in (first, second)):
            return self.at.fresh("either", why)  # The branch that does not run may divide by zero.
        least = minimum(first, second)
        is_plain = self.at.proves(least >= 0)
        return self.at.fresh("either", why, at_least=least if is_plain else 0, at_most=maximum(first, second))

    def shared(self, first: Dim, second: Dim) -> Dim | None:
        if self.at.solver.equal(first, second):
            return first
        return None if self.condition is None else select(self.condition, first, second)

    def element(self, part: str, first: Scalar, second: Scalar) -> Scalar | None:
        if first == second:
            return first
        condition = self.condition
        if (
            condition is not None
            and isinstance(first, bool | Condition)
            and isinstance(second, bool | Condition)
        ):
            return any_of(all_of(condition, first), all_of(negate(condition), second))
        if isinstance(first, int | Expr) and isinstance(second, int | Expr):
            return self.shared(first, second)
        return None
