"""From the preconditions of single nodes to the requirements of the whole model."""

from collections.abc import Iterator, Sequence

from shapestep.dims import (
    Cond,
    SizeSet,
    parse_condition,
    sizes_where,
    substitute,
    summarize,
    symbols_of,
)
from shapestep.infer.inputs import Inputs
from shapestep.infer.trace import Requirement, Trace


def declared_requirements(inputs: Inputs) -> list[Requirement]:
    """What the file itself demands of its input dims."""
    conditions = (substitute(parse_condition(text), inputs.resolved) for text in inputs.module.conditions)
    return [
        Requirement(condition, None, "the model was exported for these sizes") for condition in conditions
    ]


def plain_requirements(trace: Trace, inputs: Inputs, given: Sequence[Cond]) -> list[Requirement]:
    """An equivalent of all that the nodes need, without what `given` or the rest of it implies."""
    needs = declared_requirements(inputs) + [
        Requirement(need.condition, need.origin or step.node, need.why)
        for step in trace.steps
        for need in step.needs
        if need.is_new
    ]
    plain = summarize([need.condition for need in needs], given)
    return [Requirement(condition, needs[index].node, needs[index].why) for condition, index in plain]


def freezing(trace: Trace, name: str) -> Iterator[Requirement]:
    """Each node that pins a symbol to one size, or to the few that a stride cannot tell apart.

    A constant Reshape target with a -1 only demands divisibility, yet it may leave a later node just one
    size. So a node that excludes any size of the first pinned range is blamed too.
    """
    needs = [
        (Requirement(need.condition, step.node, need.why), need.is_new)
        for step in trace.steps
        for need in step.needs
        if name in symbols_of(need.condition)
    ]
    allowed = {need.condition: _sizes_allowed_by(need.condition, name) for need, _ in needs}
    pinned = {condition: _pinned_range(sizes) for condition, sizes in allowed.items()}
    if sample := next(filter(None, pinned.values()), None):
        blamed = {
            need.node: need
            for need, is_new in reversed(needs)
            if pinned[need.condition] or (is_new and any(n not in allowed[need.condition] for n in sample))
        }
        yield from reversed(blamed.values())


def _sizes_allowed_by(condition: Cond, name: str) -> SizeSet:
    others = dict.fromkeys(symbols_of(condition) - {name}, 7)  # Any size that is special to no rule.
    return sizes_where([condition], name, others)


def _pinned_range(sizes: SizeSet) -> list[int]:
    """The first few sizes of a narrow set, whose largest is under twice its smallest. `n <= 512` is wide."""
    first = [size for size in sizes.first(3) if size > 0]
    return first if first and next(sizes.ascending(2 * first[0]), None) is None else []
