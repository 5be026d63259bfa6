"""Reading a model's file again, and going back to the same place in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shapestep.errors import Cancelled, ShapestepError, UsageError
from shapestep.session import source_of
from shapestep_widgets.panels.graph import show_other
from shapestep_widgets.panels.loading import open_session
from shapestep_widgets.view_settings import apply_settings, settings_of
from shapestep_widgets.view_state import ANSWER, Answer, ViewState


def reload(view_state: ViewState) -> ViewState:
    """What no longer applies to the new file is left out, and the inspector says so."""
    old, lost = view_state.now, list[str]()
    if (source := source_of(old.module)) is None:
        raise UsageError("This model did not come from a file, so there is none to read again.")
    session = open_session(
        source, view_state.progress, old.module.signature if old.module.signatures[1:] else None
    )
    session.progress = view_state.progress

    @contextmanager
    def attempt(what: str) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            raise
        except ShapestepError as error:
            lost.append(f"Left out: {what}. {error}")

    with attempt("the feeds"):
        session.take_feeds(old.run_options)
    for kind, given in old.inputs.as_overrides().items():
        with attempt(f"the {'assumptions' if kind == 'assume' else kind} that you set"):
            session.override(**{kind: given})
    skips = old.skips() if old.has_worked_on("passes") else old.pass_options.skip
    session.set_passes(old.pass_options.passes, skip=skips, stop_after=old.pass_options.stop_after)
    session.run_optimized(old.runs_optimized)
    session.set_breakpoints(old.breakpoints)
    session.go_like(old)
    fresh = ViewState(session, view_state.progress)
    fresh.uploads = set(view_state.uploads)
    show_other(fresh, view_state.canvas.other.inference if view_state.canvas.other else None)
    with suppress(ShapestepError):
        positional = ("expanded", "collapsed", "baseline")
        apply_settings(
            fresh, {key: value for key, value in settings_of(view_state).items() if key not in positional}
        )
    if lost:
        fresh.results.keep(ANSWER, Answer("Reloaded", summary="\n".join(lost)))
    return fresh
