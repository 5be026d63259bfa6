"""The results of the phases that have been worked on. Merely looking at a panel starts no such work."""

from shapestep.execute import Stepper
from shapestep.rewriting import RewriteLog
from shapestep.session import SessionView
from shapestep.session.timelines import PassesTimeline, RunTimeline


def finished_log(session: SessionView) -> RewriteLog | None:
    timeline = session.timeline("passes") if session.has_worked_on("passes") else None
    return timeline.log if isinstance(timeline, PassesTimeline) else None


def started_stepper(session: SessionView) -> Stepper | None:
    timeline = session.timeline("run") if session.has_worked_on("run") else None
    return timeline.stepper if isinstance(timeline, RunTimeline) else None
