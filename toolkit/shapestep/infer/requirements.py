"""From the preconditions of single nodes to the requirements of the whole model."""

from collections.abc import Sequence

from shapestep.dims import (
    Cond,
    parse_condition,
    substitute,
    summarize,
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
