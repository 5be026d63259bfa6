"""How many iterations a loop takes."""

from dataclasses import dataclass
from functools import cached_property

from shapestep.dims import Cond, Dim, Expr, all_of, maximum, minimum, select, substitute, symbols_of
from shapestep.dims.nodes import Junction, Relation
from shapestep.ops.core.shape_context import ShapeContext


@dataclass
class TripCount:
    at: ShapeContext
    exact: Dim | None
    """The number of iterations, unless data decides it."""
    starts: Cond | None
    """At which sizes there is a first iteration, unless data decides it."""
    at_most: Dim | None = None

    @classmethod
    def of(cls, at: ShapeContext, count: Dim) -> "TripCount":
        count = at.solver.simplify(count)
        return cls(at, count, count > 0)

    @cached_property
    def count(self) -> Dim:
        """The number of iterations. It gets a symbol only if some shape depends on it."""
        if self.exact is not None:
            return self.exact
        at_least = int(self.starts is not None and self.at.proves(self.starts))
        return self.at.fresh("trips", "the number of iterations", at_least=at_least, at_most=self.at_most)


def first_failure(at: ShapeContext, condition: Cond, index: Expr, limit: Dim | None = None) -> Dim | None:
    """The least `index` at which a condition such as `index < n` is false, or `limit` if that is less."""
    is_conjunction = isinstance(condition, Junction) and condition.op == "and"
    parts = condition.parts if isinstance(condition, Junction) and is_conjunction else (condition,)
    counting = [part for part in parts if str(index) in symbols_of(part)]
    fixed = all_of(*(part for part in parts if part not in counting))
    if fixed is False:
        return 0
    ends = [_end_of(at, part, index) for part in counting] + ([] if limit is None else [limit])
    known = [end for end in ends if end is not None]
    return select(fixed, minimum(*known), 0) if known and len(known) == len(ends) else None


def _end_of(at: ShapeContext, condition: Cond, index: Expr) -> Dim | None:
    if not isinstance(condition, Relation):
        return None
    try:
        start = substitute(condition.expr, {str(index): 0})
        step = start - substitute(condition.expr, {str(index): 1})
    except ZeroDivisionError:
        return None
    if condition.expr != start - step * index:
        return None
    if condition.op == ">=":
        return maximum(start // step + 1, 0) if at.proves(step > 0) else None
    if step not in (1, -1):
        return None
    if condition.op == "==":
        return select(substitute(condition, {str(index): 0}), 1, 0)
    return start * step if at.proves(start * step >= 0) else None
