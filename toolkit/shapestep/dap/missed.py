"""Why a move went past a place where the user expects a stop."""

from collections.abc import Iterator, Sequence

from shapestep.execute.stepper import MOST_INNER_STEPS
from shapestep.session import PHASES, Phase, Session

_LIMIT = (
    f"Only the first {MOST_INNER_STEPS:,} steps inside a node are recorded, "
    "or fewer if their tensors outgrow the memory budget."
)


def missed_stops(session: Session, phase: Phase, path: Sequence[int]) -> Iterator[str]:
    """For a move from `phase` and `path` to where the session is now."""
    if PHASES.index(phase) <= PHASES.index("passes") < PHASES.index(session.phase):
        yield from _idle_passes(session)
    if session.phase == "run":
        yield from _unrecorded_iterations(session, path if phase == "run" else (0,))


def paused_before(session: Session) -> Iterator[str]:
    """For a pause in the run, which cannot land inside the node that was running."""
    stepper = session.stepper
    for op in stepper.plan.ops[len(stepper.costs) :][:1]:
        if op.node.subgraphs:
            yield f"Paused before {op.node.label}, which must end before it can be entered. {_LIMIT}"


def _idle_passes(session: Session) -> Iterator[str]:
    names = [point.target for point in session.breakpoints if point.kind == "pass"]
    if not (names and session.has_worked_on("passes")) or session.inference.errors:
        return
    chosen = {each.name for each in session.pass_options.passes}
    active = {rewrite.pass_name for rewrite in session.log.rewrites}
    for name in (name for name in names if name not in active):
        why = "it makes no rewrite in this model" if name in chosen else 'it is not in the setting "passes"'
        yield f"The breakpoint on the pass {name} did not stop: {why}."


def _unrecorded_iterations(session: Session, start: Sequence[int]) -> Iterator[str]:
    if not session.step.failure:
        stepper, now = session.stepper, session.path
        for node in stepper.cut_short:
            position = stepper.plan.graph.nodes.index(node) + 1
            was_before = start[0] < position or (start[0] == position and len(start) > 1)
            if was_before and (now[0] > position or now == (position,)):
                yield f"The rest of {node.label} ran without stopping. {_LIMIT}"
