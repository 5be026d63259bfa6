"""What an editor's stepping buttons mean on a session's timeline."""

from collections.abc import Callable

from shapestep.session import PHASES, RewriteStep, Session


def step_over(session: Session) -> None:
    """The next node or rewrite. Between passes, the whole of the next pass."""
    if session.phase == "passes" and not isinstance(session.step, RewriteStep):
        session.over()
    else:
        session.forward()


def step_out(session: Session) -> None:
    """Leave the subgraph, the pass or else the phase."""
    if len(session.stack) > 1 or isinstance(session.step, RewriteStep):
        session.out()
    elif session.phase == PHASES[-1]:
        session.go(session.phase, -1)
    else:
        session.go(PHASES[PHASES.index(session.phase) + 1])


def resume(session: Session, backwards: bool = False) -> None:
    """To the next breakpoint in any phase, or else to the end of the timeline."""
    place = None
    while place != (session.phase, session.path):
        place = (session.phase, session.path)
        session.resume(backwards=backwards)
        if session.stopped_by:
            return


MOVES: dict[str, Callable[[Session], object]] = {
    "next": step_over,
    "stepIn": Session.into,
    "stepOut": step_out,
    "stepBack": Session.back,
    "continue": resume,
    "reverseContinue": lambda session: resume(session, backwards=True),
}
