"""The pass list: which passes run, in what order, and what each did."""

from __future__ import annotations

from collections import Counter

from shapestep.passes import PASSES
from shapestep.rewriting import Pass, RewriteLog
from shapestep.session import PassStep, RewriteStep
from shapestep_widgets.panels.phases import finished_log
from shapestep_widgets.view_state import Json, ViewState


def describe(view_state: ViewState) -> Json:
    session, log = view_state.now, finished_log(view_state.now)
    step, options = session.step, session.pass_options
    return {
        **view_state.memo("passes", (options, log, [*listed(view_state)]), lambda: _tally(view_state, log)),
        "current": step.pass_name if isinstance(step, RewriteStep | PassStep) else None,
        "skipped": sorted(options.skip),
        "stop_after": options.stop_after,
    }


def _tally(view_state: ViewState, log: RewriteLog | None) -> Json:
    rewrites, deltas = Counter[str](), Counter[str]()
    for rewrite in log.rewrites if log else ():
        rewrites[rewrite.pass_name] += 1
        deltas[rewrite.pass_name] += rewrite.node_delta
    chosen = view_state.now.pass_options.passes
    entries = [
        {
            "name": each.name,
            "about": each.description,
            "on": each in chosen,
            "rewrites": rewrites[each.name] if log and each in chosen else None,
            "delta": deltas[each.name],
        }
        for each in listed(view_state)
    ]
    return {"list": entries, "nodes": log and log.node_counts()}


def listed(view_state: ViewState) -> list[Pass]:
    """The chosen passes in their order, with the others where they last were."""
    chosen = list(dict.fromkeys(view_state.now.pass_options.passes))
    if [each for each in view_state.pass_order if each in chosen] != chosen or not view_state.pass_order:
        view_state.pass_order = list(dict.fromkeys([*chosen, *PASSES.values()]))
    return view_state.pass_order


def pass_named(view_state: ViewState, name: str) -> Pass:
    return next(each for each in listed(view_state) if each.name == name)


def switch_pass(view_state: ViewState, name: str, on: bool) -> None:
    chosen = view_state.session.pass_options.passes
    view_state.session.set_passes([p for p in listed(view_state) if (on if p.name == name else p in chosen)])


def move_pass(view_state: ViewState, name: str, by: int) -> None:
    order, chosen, moved = (
        [*listed(view_state)],
        view_state.session.pass_options.passes,
        pass_named(view_state, name),
    )
    index = order.index(moved)
    order.insert(max(index + by, 0), order.pop(index))
    view_state.session.set_passes([each for each in order if each in chosen])
    view_state.pass_order = order


def limit_rewrites(view_state: ViewState, skip: list[int], stop_after: int | None) -> None:
    view_state.session.set_passes(view_state.session.pass_options.passes, skip=skip, stop_after=stop_after)


def go_to_rewrite(view_state: ViewState, number: int) -> None:
    session = view_state.session
    session.go_to_rewrite(next(rewrite for rewrite in session.log.rewrites if rewrite.number == number))


COMMANDS = (switch_pass, move_pass, limit_rewrites, go_to_rewrite)
