"""What a subgraph needs of the sizes, restated for the graph around it."""

from collections.abc import Iterator, Sequence

from shapestep.dims import Cond, all_of, any_of, complexity, implies, symbols_of
from shapestep.infer.trace import Trace
from shapestep.ir import Node
from shapestep.ops import Limit, Precondition, ShapeContext
from shapestep.ops.core.shape_context import PerIteration

_LONGEST_DISJUNCTION = 80


def lift_needs(at: ShapeContext, trace: Trace, each: PerIteration | None) -> None:
    """Require a subgraph's needs wherever it runs. If data decides that, they are limits instead."""

    def outside(condition: Cond) -> Cond:
        lifted = condition if each is None else each.lifted(condition)
        return lifted if trace.when is None else implies(trace.when, lifted)

    for origin, need in _needs_of(trace):
        if trace.when is not None:
            at.require(outside(need.condition), _placed(need, trace), origin=origin)
        elif (condition := outside(need.condition)) is not True:
            at.limits.append(
                Limit(condition, f"if data leads into {trace.label} of {at.node.label}", origin, need.why)
            )
    for step in trace.steps:
        for limit in step.limits:
            lifted = None if limit.condition is None else outside(limit.condition)
            is_reached = trace.when is not None or limit.condition is None
            given = limit.given if is_reached else f"{limit.given}, in {trace.label} of {at.node.label}"
            at.limits.append(limit._replace(condition=lifted, given=given))


def lift_common_needs(at: ShapeContext, branches: Sequence[Trace]) -> None:
    """Where data chooses the branch, require what all branches need, and that one of them can run."""
    if any(trace.when is not None for trace in branches):
        return
    alive = [trace for trace in branches if not any(step.failure for step in trace.steps)]
    own = {name for trace in branches for name in trace.made}
    rest: list[Cond] = []
    for trace in alive:
        conditions = []
        for origin, need in _needs_of(trace):
            if not own.isdisjoint(symbols_of(need.condition)):
                continue
            if all(other.solver.proves(need.condition) for other in alive if other is not trace):
                at.require(need.condition, f"whichever branch runs, {need.why}", origin=origin)
            else:
                conditions.append(need.condition)
        rest.append(all_of(*conditions))
    if rest and complexity(either := any_of(*rest)) <= _LONGEST_DISJUNCTION:
        at.require(either, "at least one branch must be able to run")


def _needs_of(trace: Trace) -> Iterator[tuple[Node, Precondition]]:
    return ((need.origin or step.node, need) for step in trace.steps for need in step.needs if need.is_new)


def _placed(need: Precondition, trace: Trace) -> str:
    """The reason, with the innermost subgraph named."""
    return need.why if need.origin else f"in {trace.label}, {need.why}"
