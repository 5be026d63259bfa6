"""The pass list: which passes run, in what order, and what each did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from shapestep.errors import UsageError
from shapestep.passes import DEFAULT_PASSES, PASSES
from shapestep.rewriting import Pass, Rewrite, RewriteLog
from shapestep.runtimes.onnxruntime_passes import is_onnxruntime_pass
from shapestep.session import PassStep, RewriteStep
from shapestep_widgets.extension import cards_at
from shapestep_widgets.panels.phases import finished_log
from shapestep_widgets.view_state import Json, ViewState


def describe(view_state: ViewState) -> Json:
    session, log = view_state.now, finished_log(view_state.now)
    step, options = session.step, session.pass_options
    return {
        **view_state.memo("passes", (options, log, [*listed(view_state)]), lambda: _tally(view_state, log)),
        "current": step.pass_name if isinstance(step, RewriteStep | PassStep) else None,
        "skipped": sorted(log.skipped.values()) if log else [],
        "dormant": len(options.skip) - (len(log.skipped) if log else 0),
        "cards": cards_at(view_state, "passes"),
        "stop_after": options.stop_after,
    }


def _tally(view_state: ViewState, log: RewriteLog | None) -> Json:
    rewrites, deltas = Counter[str](), Counter[str]()
    for rewrite in log.rewrites if log else ():
        rewrites[rewrite.pass_name] += 1
        deltas[rewrite.pass_name] += rewrite.node_delta
    chosen = view_state.now.pass_options.passes
    # onnxruntime has some seventy optimizers, and most leave any one model alone.
    busy = {*rewrites, log.failure.pass_name} if log and log.failure else {*rewrites}
    idle = {each for each in chosen if log and is_onnxruntime_pass(each) and each.name not in busy}
    entries = [
        {
            "name": each.name,
            "about": each.description,
            "on": each in chosen,
            "rewrites": rewrites[each.name] if log and each in chosen else None,
            "delta": deltas[each.name],
        }
        for each in listed(view_state)
        if each not in idle
    ]
    return {"list": entries, "nodes": log and log.node_counts()}


def listed(view_state: ViewState) -> list[Pass]:
    """The chosen passes in their order, with the others where they last were."""
    chosen = list(dict.fromkeys(view_state.now.pass_options.passes))
    if [each for each in view_state.pass_order if each in chosen] != chosen or not view_state.pass_order:
        view_state.pass_order = usual_order(chosen)
    return view_state.pass_order


def usual_order(chosen: Sequence[Pass]) -> list[Pass]:
    """The built-in order if the chosen passes keep to it, and otherwise those first."""
    usual = list(dict.fromkeys([*DEFAULT_PASSES, *PASSES.values()]))
    is_usual = [each for each in usual if each in chosen] == list(chosen)
    return usual if is_usual else list(dict.fromkeys([*chosen, *usual]))


def pass_named(view_state: ViewState, name: str) -> Pass:
    return next(each for each in listed(view_state) if each.name == name)


def switch_pass(view_state: ViewState, name: str, on: bool) -> None:
    chosen = view_state.session.pass_options.passes
    _choose(view_state, [p for p in listed(view_state) if (on if p.name == name else p in chosen)])


def move_pass(view_state: ViewState, name: str, by: int) -> None:
    order, chosen, moved = (
        [*listed(view_state)],
        view_state.session.pass_options.passes,
        pass_named(view_state, name),
    )
    index = order.index(moved)
    order.insert(max(index + by, 0), order.pop(index))
    _choose(view_state, [each for each in order if each in chosen])
    view_state.pass_order = order


def _choose(view_state: ViewState, passes: Sequence[Pass]) -> None:
    now = view_state.now
    view_state.session.set_passes(passes, skip=now.skips(), stop_after=now.pass_options.stop_after)


def skip_rewrite(view_state: ViewState, number: int) -> None:
    now = view_state.now
    skip = [*now.skips(), _numbered(now.log, number).key or number]
    view_state.session.set_passes(now.pass_options.passes, skip=skip, stop_after=now.pass_options.stop_after)


def stop_after(view_state: ViewState, number: int) -> None:
    now = view_state.now
    count = now.log.rewrites.index(_numbered(now.log, number)) + 1
    view_state.session.set_passes(now.pass_options.passes, skip=now.skips(), stop_after=count)


def lift_limits(view_state: ViewState) -> None:
    view_state.session.set_passes(view_state.now.pass_options.passes)


def _numbered(log: RewriteLog, number: int) -> Rewrite:
    if found := next((rewrite for rewrite in log.rewrites if rewrite.number == number), None):
        return found
    raise UsageError(f"There is no rewrite {number} under these passes.")


def go_to_rewrite(view_state: ViewState, number: int) -> None:
    session = view_state.session
    session.go_to_rewrite(_numbered(session.log, number))


COMMANDS = (switch_pass, move_pass, skip_rewrite, stop_after, lift_limits, go_to_rewrite)
