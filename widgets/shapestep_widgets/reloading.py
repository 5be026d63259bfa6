"""Reading a model's file again, and going back to the same place in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shapestep.errors import Cancelled, ShapestepError
from shapestep.infer import Inference, infer
from shapestep.progress import Progress
from shapestep.session import Session, source_of
from shapestep_widgets.panels.graph import show_other
from shapestep_widgets.panels.loading import is_outdated, read_module
from shapestep_widgets.view_settings import apply_settings, settings_of
from shapestep_widgets.view_state import ANSWER, Answer, ViewState


def reload(view_state: ViewState) -> ViewState:
    """What no longer applies to the new file is left out, and the inspector says so."""
    old, lost = view_state.now, list[str]()
    session = Session(_read_again(old.inference, view_state.progress))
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
    for kind, given in old.inputs.as_overrides().items() if session.module is not old.module else ():
        with attempt(f"the {'assumptions' if kind == 'assume' else kind} that you set"):
            session.override(**{kind: given})
    session.take_passes(old)
    session.run_optimized(old.runs_optimized)
    session.set_breakpoints(old.breakpoints)
    session.go_like(old)
    fresh = ViewState(session, view_state.progress)
    fresh.parent, fresh.uploads = view_state.parent, set(view_state.uploads)
    fresh.origin, fresh.is_made = view_state.origin, view_state.is_made
    if other := view_state.canvas.other:
        with attempt("the diff"):
            show_other(fresh, _read_again(other.inference, view_state.progress))
    with suppress(ShapestepError):
        positional = ("expanded", "collapsed", "baseline")
        apply_settings(
            fresh, {key: value for key, value in settings_of(view_state).items() if key not in positional}
        )
    if lost:
        fresh.results.keep(ANSWER, Answer("Reloaded", summary="\n".join(lost)))
    return fresh


def _read_again(inference: Inference, progress: Progress) -> Inference:
    """The model as its file is now. Of the two in a diff, one may be unchanged or in no file."""
    module = inference.module
    if not is_outdated(module) or (source := source_of(module)) is None:
        return inference
    signature = module.signature if module.signatures[1:] else None
    return infer(read_module(source, signature, progress), progress=progress)
