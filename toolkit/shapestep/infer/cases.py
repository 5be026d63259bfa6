"""Applying a rule case by case where sizes decide a rank, as after a Squeeze that lists no axes."""

from collections.abc import Callable, Sequence

from shapestep.dims import Cond, implies, negate
from shapestep.ops import Broken, Fact, Site
from shapestep.ops.control.merging import either
from shapestep.ops.operands import Undecided

Rule = Callable[[Site], Sequence[Fact]]

_MOST_SPLITS = 4


def by_cases(rule: Rule, site: Site, splits: int = 0) -> Sequence[Fact]:
    """What a rule gives, tried on both sides of each condition that it or its inputs leave open.

    A case in which the node fails becomes a requirement, which often settles the rank for good.
    """
    for index, fact in enumerate(site.facts):
        if fact is not None and fact.choice is not None:
            fact = site.facts[index] = fact.decided(site.solver)
            if fact.choice is not None and splits < _MOST_SPLITS and not site.node.subgraphs:
                return _split(rule, site, fact.choice.condition, splits)
    try:
        return rule(site)
    except Undecided as undecided:
        if splits == _MOST_SPLITS:
            raise
        return _split(rule, site, undecided.condition, splits)


def _split(rule: Rule, site: Site, condition: Cond, splits: int) -> Sequence[Fact]:
    then, otherwise = (_case(rule, site, when, splits + 1) for when in (condition, negate(condition)))
    if then is None or otherwise is None:
        survivor = otherwise if then is None else then
        if survivor is None:
            raise Broken(f"it cannot take its inputs, whether or not {condition}")
        return survivor
    return [either(site, condition, *each) for each in zip(then, otherwise, site.node.outputs)]


def _case(rule: Rule, site: Site, when: Cond, splits: int) -> Sequence[Fact] | None:
    """The outputs wherever `when` holds, or None if the node fails there."""
    inner = Site(site.node, site.scope)
    inner.facts, inner.solver = list(site.facts), site.solver.fork()
    inner.solver.assume(when)
    try:
        facts = by_cases(rule, inner, splits)
    except Broken as failure:
        site.require(negate(when), f"at {when}, {failure}")
        return None
    for need in inner.needs:
        site.require(implies(when, need.condition), need.why)
    return facts
