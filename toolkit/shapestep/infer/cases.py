"""Applying a rule case by case where sizes decide a rank, as after a Squeeze that lists no axes."""

from collections.abc import Callable, Sequence

from shapestep.dims import Cond, implies, negate
from shapestep.ops import Broken, Fact, ShapeContext
from shapestep.ops.control.merging import either
from shapestep.ops.core.operands import Undecided

Rule = Callable[[ShapeContext], Sequence[Fact]]

_MOST_SPLITS = 4


def by_cases(rule: Rule, context: ShapeContext, splits: int = 0) -> Sequence[Fact]:
    """What a rule gives, tried on both sides of each condition that it or its inputs leave open.

    A case in which the node fails becomes a requirement, which often settles the rank for good.
    """
    for index, fact in enumerate(context.facts):
        if fact is not None and fact.choice is not None:
            fact = context.facts[index] = fact.decided(context.solver)
            if fact.choice is not None and splits < _MOST_SPLITS and not context.node.subgraphs:
                return _split(rule, context, fact.choice.condition, splits)
    try:
        return rule(context)
    except Undecided as undecided:
        if splits == _MOST_SPLITS:
            raise
        return _split(rule, context, undecided.condition, splits)


def _split(rule: Rule, context: ShapeContext, condition: Cond, splits: int) -> Sequence[Fact]:
    then, otherwise = (_case(rule, context, when, splits + 1) for when in (condition, negate(condition)))
    if then is None or otherwise is None:
        survivor = otherwise if then is None else then
        if survivor is None:
            raise Broken(f"it cannot take its inputs, whether or not {condition}")
        return survivor
    return [either(context, condition, *each) for each in zip(then, otherwise, context.node.outputs)]


def _case(rule: Rule, context: ShapeContext, when: Cond, splits: int) -> Sequence[Fact] | None:
    """The outputs wherever `when` holds, or None if the node fails there."""
    inner = ShapeContext(context.node, context.scope)
    inner.facts, inner.solver = list(context.facts), context.solver.fork()
    inner.solver.assume(when)
    try:
        facts = by_cases(rule, inner, splits)
    except Broken as failure:
        context.require(negate(when), str(failure))
        return None
    for need in inner.needs:
        context.require(implies(when, need.condition), need.why)
    for limit in inner.limits:
        condition = None if limit.condition is None else implies(when, limit.condition)
        context.limits.append(limit._replace(condition=condition))
    return facts
