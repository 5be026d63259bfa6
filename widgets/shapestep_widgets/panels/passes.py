"""The pass list: which passes run, in what order, and what each did."""

from __future__ import annotations

from collections import Counter

from shapestep.passes import PASSES, Pass, RewriteLog
from shapestep.session import PassStep, RewriteStep
from shapestep_widgets.panels.phases import finished_log
from shapestep_widgets.workbench import Json, Workbench


def describe(bench: Workbench) -> Json:
    session, log = bench.session, finished_log(bench.session)
    step, options = session.step, session.pass_options
    return {
        **bench.memo("passes", (options, log, [*listed(bench)]), lambda: _tally(bench, log)),
        "current": step.pass_name if isinstance(step, RewriteStep | PassStep) else None,
        "skipped": sorted(options.skip),
        "stop_after": options.stop_after,
    }


def _tally(bench: Workbench, log: RewriteLog | None) -> Json:
    rewrites, deltas = Counter[str](), Counter[str]()
    for rewrite in log.rewrites if log else ():
        rewrites[rewrite.pass_name] += 1
        deltas[rewrite.pass_name] += rewrite.node_delta
    chosen = bench.session.pass_options.passes
    entries = [
        {
            "name": each.name,
            "about": each.description,
            "on": each in chosen,
            "rewrites": rewrites[each.name] if log and each in chosen else None,
            "delta": deltas[each.name],
        }
        for each in listed(bench)
    ]
    return {"list": entries, "nodes": log and log.node_counts()}


def listed(bench: Workbench) -> list[Pass]:
    """The chosen passes in their order, with the others where they last were."""
    chosen = list(dict.fromkeys(bench.session.pass_options.passes))
    if [each for each in bench.pass_order if each in chosen] != chosen or not bench.pass_order:
        bench.pass_order = list(dict.fromkeys([*chosen, *PASSES.values()]))
    return bench.pass_order


def pass_named(bench: Workbench, name: str) -> Pass:
    return next(each for each in listed(bench) if each.name == name)


def switch_pass(bench: Workbench, name: str, on: bool) -> None:
    chosen = bench.session.pass_options.passes
    bench.session.set_passes([p for p in listed(bench) if (on if p.name == name else p in chosen)])


def move_pass(bench: Workbench, name: str, by: int) -> None:
    order, chosen, moved = [*listed(bench)], bench.session.pass_options.passes, pass_named(bench, name)
    index = order.index(moved)
    order.insert(max(index + by, 0), order.pop(index))
    bench.session.set_passes([each for each in order if each in chosen])
    bench.pass_order = order


def limit_rewrites(bench: Workbench, skip: list[int], stop_after: int | None) -> None:
    bench.session.set_passes(bench.session.pass_options.passes, skip=skip, stop_after=stop_after)


def go_to_rewrite(bench: Workbench, number: int) -> None:
    session = bench.session
    session.go_to_rewrite(next(rewrite for rewrite in session.log.rewrites if rewrite.number == number))


COMMANDS = (switch_pass, move_pass, limit_rewrites, go_to_rewrite)
