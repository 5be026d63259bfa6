"""Limits that are no requirements, in plain form and as diagnostics."""

from collections.abc import Iterator, Mapping, Sequence

from shapestep.dims import Cond, Condition, Solver, sizes_where, substitute, summarize, symbol, symbols_of
from shapestep.infer.failures import sizes_text
from shapestep.infer.trace import Diagnostic, Trace
from shapestep.ops import Limit


def plain_limits(trace: Trace, conditions: Sequence[Cond]) -> list[Limit]:
    """The limits of all nodes, without what the requirements or the other limits imply."""
    groups: dict[str, list[Limit]] = {}
    unknown: list[Limit] = []
    for limit in (limit for step in trace.steps for limit in step.limits):
        (unknown if limit.condition is None else groups.setdefault(limit.given, [])).append(limit)
    known = [
        group[index]._replace(condition=condition)
        for group in groups.values()
        for condition, index in summarize(
            [limit.condition for limit in group if limit.condition is not None], conditions
        )
    ]
    return [*known, *unknown]


def compatible_limits(limits: Sequence[Limit], trace: Trace, names: Sequence[str]) -> Iterator[Cond]:
    """The limits on these sizes, without any that would leave no size of 1 or more."""
    solver = trace.solver.fork()
    for name in names if limits else ():
        solver.assume(symbol(name) >= 1)
    for limit in limits:
        if limit.condition is not None and solver.decide(limit.condition) is not False:
            solver.assume(limit.condition)
            yield limit.condition


def limit_diagnostics(limits: Sequence[Limit], sizes: Mapping[str, int]) -> Iterator[Diagnostic]:
    """A warning for each limit that these sizes break, and one note for those that are unknown."""
    for limit in limits:
        if limit.condition is not None and _is_broken(limit.condition, sizes):
            where = f" at {sizes_text(sizes)}" if sizes else ""
            message = f"{limit.node.label} fails{where} {limit.given}: {limit.why}."
            yield Diagnostic("warning", limit.node, message + _way_out(limit, sizes))
    if unknown := [limit for limit in limits if limit.condition is None]:
        first, more = unknown[0], len(unknown) - 1
        others = f" The same goes for {more} more lookup{'s' * (more > 1)}." if more else ""
        yield Diagnostic("note", first.node, f"{first.node.label}: {first.why}.{others}")


def _is_broken(condition: Cond, sizes: Mapping[str, int]) -> bool:
    """Whether it is false at these sizes, unless some other size is 0."""
    solver = Solver()
    for name in symbols_of(condition) - sizes.keys():
        solver.assume(symbol(name) >= 1)
    try:
        return solver.decide(substitute(condition, sizes)) is False
    except ZeroDivisionError:
        return True


def _way_out(limit: Limit, sizes: Mapping[str, int]) -> str:
    """What the limit is, with the other sizes put in where that leaves a bound on one."""
    if not isinstance(limit.condition, Condition):
        return ""
    bounds = []
    for name in sorted(symbols_of(limit.condition) & sizes.keys()):
        allowed = sizes_where(
            [substitute(limit.condition, dict.fromkeys(symbols_of(limit.condition) - sizes.keys(), 1))],
            name,
            sizes,
        )
        if (largest := next(allowed.descending(sizes[name]), 0)) and allowed.nearest(sizes[name]) == [
            largest
        ]:
            bounds.append(f"{name} is at most {largest}")
    return (
        f" {limit.given[0].upper()}{limit.given[1:]}, {' or '.join(bounds) or f'it needs {limit.condition}'}."
    )
