"""The places in a model's formulas at which it starts to do something else, as conditions on the sizes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations

from shapestep.dims import Cond, Condition, Expr, all_of, complexity, eq, negate
from shapestep.dims.nodes import Application, ExprNode, Junction, RealOperation, Relation, Select
from shapestep.infer import Inferred, Trace
from shapestep.ops import Fact
from shapestep.ops.control.branch import If
from shapestep.ops.elementwise import Clip, Compare, Max, Min, Mod

_LONGEST_GOAL = 80
"""A longer condition is slow to solve, and nearly always repeats a boundary that a shorter one has."""
_THRESHOLDING = (Compare, Min, Max, Clip, Mod)


def guarded_steps(trace: Trace, guard: Cond = True) -> Iterator[tuple[Cond, Trace, Inferred]]:
    """Every step, in subgraphs too, with what the sizes and flags must meet for it to run."""
    for step in trace.steps:
        yield guard, trace, step
        for inner in step.inner:
            yield from guarded_steps(inner, _within(guard, inner))


def _within(guard: Cond, inner: Trace) -> Cond:
    return guard if inner.when is None else all_of(guard, inner.when)


def branch_conditions(trace: Trace, *, nested: bool = True) -> list[Cond]:
    """For each branch that sizes or flags select: the condition under which it runs."""
    return [
        _within(guard, inner)
        for guard, home, step in guarded_steps(trace)
        if isinstance(step.op, If) and (nested or home is trace)
        for inner in step.inner
    ]


def boundaries(trace: Trace) -> list[Cond]:
    """Each side of every min, max, choice and threshold, and the last size that each limit allows."""
    goals: dict[Cond, None] = {}
    seen: set[tuple[Cond, ExprNode]] = set()
    for guard, home, step in guarded_steps(trace):
        needs = [*(need.condition for need in step.needs), *(limit.condition for limit in step.limits)]
        sides = [
            *_thresholds(home, step),
            *(edge for need in needs if need is not None for edge in _edges(need)),
        ]
        worklist = [formula for fact in step.outputs for formula in _formulas(fact)]
        while worklist:
            if (guard, formula := worklist.pop()) not in seen:
                seen.add((guard, formula))
                sides += _sides(formula)
                worklist += formula.children
        goals.update((all_of(guard, side), None) for side in sides if complexity(side) <= _LONGEST_GOAL)
    return list(goals)


def _formulas(fact: Fact) -> Iterable[ExprNode]:
    elements = () if fact.formulas is None else fact.formulas.flat
    return (x for x in (*(fact.shape or ()), *elements, *(fact.extent or ())) if isinstance(x, ExprNode))


def _sides(formula: ExprNode) -> list[Cond]:
    if isinstance(formula, Application | RealOperation) and formula.op in ("min", "max"):
        return [first > second for first, second in permutations(formula.operands, 2)]  # type: ignore[operator]
    condition = formula.condition if isinstance(formula, Select) else formula
    return [condition, negate(condition)] if isinstance(condition, Condition) else []


def _edges(requirement: Cond) -> Iterator[Cond]:
    """Where a requirement with a limit in it, such as a table's size, is only just met."""
    if isinstance(requirement, Junction):
        for part in requirement.parts:
            yield from _edges(part)
    elif isinstance(requirement, Relation) and requirement.op == ">=" and requirement.expr.constant > 1:
        yield eq(requirement.expr, 0)


def _thresholds(trace: Trace, step: Inferred) -> Iterator[Cond]:
    """Positions that are compared with a constant, as a sliding window's are, should get past it."""
    if not isinstance(step.op, _THRESHOLDING):
        return
    facts = [trace.fact(value) for value in step.node.inputs if value]
    constants = [
        f.data.array.item() for f in facts if f.data and f.data.size == 1 and f.data.dtype.kind == "i"
    ]
    for fact in facts:
        if fact.extent and isinstance(fact.extent.greatest, Expr):
            yield from (fact.extent.greatest > abs(constant) for constant in constants)
