"""Which node an error is reported at."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from shapestep.dims import Solver, symbol
from shapestep.infer.symbolic_view import solver_of
from shapestep.infer.trace import Inferred, Trace


class FailingStep(NamedTuple):
    """A step that cannot run, in the main graph or inside another node."""

    trace: Trace
    step: Inferred
    why: str
    within: str = ""


def failures_in(trace: Trace, nonzero: Sequence[str]) -> Iterator[FailingStep]:
    """The nodes that fail, or the first that runs only if one of the `nonzero` sizes is 0."""
    return _failures(trace, solver_of(symbol(name) >= 1 for name in nonzero) if nonzero else None)


def _failures(trace: Trace, solver: Solver | None) -> Iterator[FailingStep]:
    for step in trace.steps:
        before = solver.fork() if solver and step.inner else None
        if step.failure and not step.crash:
            solver = None
            yield _innermost(FailingStep(trace, step, step.failure), before)
        for need in step.needs:
            if solver and need.is_new:
                solver.assume(need.condition)
                if solver.contradicted:
                    yield _innermost(FailingStep(trace, step, need.why), before)
                    return  # The rest was inferred for empty tensors, so its failures are only side effects.


def _innermost(failure: FailingStep, solver: Solver | None) -> FailingStep:
    """The node inside a branch or a loop's body that makes the node around it fail."""
    outer = failure.step
    inside = [
        found for trace in outer.inner for found in islice(_failures(trace, solver and solver.fork()), 1)
    ]
    for found in inside:
        if len(inside) == len(outer.inner) or found.why in failure.why:
            return found._replace(within=found.within or f" in {found.trace.label} of {outer.node.label}")
    return failure
