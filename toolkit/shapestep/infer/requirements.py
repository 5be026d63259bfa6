"""From the preconditions of single nodes to the requirements of the whole model."""

from collections.abc import Callable, Sequence

from shapestep.dims import (
    Cond,
    Solver,
    parse_condition,
    substitute,
    summarize,
    symbol,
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


def attributed(need: Requirement, of_nodes: Callable[[], Sequence[Requirement]]) -> Requirement:
    """A condition of the file, put down to the node that needs it anyway, if one does."""
    if need.node or isinstance(need.condition, bool) or _follows(need.condition, True):
        return need
    cause = next((own for own in of_nodes() if _follows(need.condition, own.condition)), None)
    return need if cause is None else Requirement(need.condition, cause.node, cause.why)


def _follows(condition: Cond, premise: Cond) -> bool:
    """Whether a premise implies a condition at sizes of 1 or more."""
    solver = Solver()
    for given in (premise, *(symbol(name) >= 1 for name in symbols_of(condition))):
        if solver.decide(given) is False:
            return False
        solver.assume(given)
    return solver.proves(condition)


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
