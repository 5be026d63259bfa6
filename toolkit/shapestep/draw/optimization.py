"""An optimization as one HTML page: what each pass and each rewrite did, and why."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Mapping

from markupsafe import Markup

from shapestep.draw.diff_views import diff_view
from shapestep.draw.labels import describer
from shapestep.draw.pages import figure, html_page
from shapestep.draw.svg import render
from shapestep.ir.diff import Diff, diff_change, diff_graphs
from shapestep.markup import details, element, table
from shapestep.progress import Progress, unwatched
from shapestep.rewriting import Rewrite, RewriteLog, Sweep
from shapestep.text import TOOLTIP, counted, shorten

MOST_LISTED = 2000
MOST_BYTES = 6_000_000
"""Of pictures, all together."""


def optimization_page(log: RewriteLog, progress: Progress = unwatched, *, seconds: float = 20.0) -> str:
    """Drawing stops after about `seconds` or 6 MB, and the page says what it left out."""
    sweeps = log.sweeps
    listed = [*itertools.islice(_taking_turns(log), MOST_LISTED)]
    pictures = _pictures(log, [*sweeps, *listed], progress, seconds)
    undrawn = sum(subject not in pictures for subject in (*sweeps, *listed))
    start = len(log.inference.module.graph.nodes)
    sizes = [
        *itertools.accumulate(
            (len(r.change.added) - len(r.change.removed) for r in log.rewrites), initial=start
        )
    ]
    body = [
        element(
            "p",
            f"{counted(len(log.rewrites), 'rewrite')} led from {counted(start, 'node')} to {sizes[-1]:,}.",
        )
    ]
    if log.failure:
        body.append(element("p", log.failure.message))
    if sweeps:
        rows = [(s.pass_name, s.round, s.stop - s.start, sizes[s.start], sizes[s.stop]) for s in sweeps]
        body.append(table(["Pass", "Round", "Rewrites", "Nodes before", "Nodes after"], rows))
    active = {sweep.pass_name for sweep in sweeps}
    if idle := [each.name for each in log.passes if each.name not in active]:
        body.append(element("p", f"These passes changed nothing: {', '.join(idle)}."))
    if undrawn:
        left_out = f"To keep this page small and quick, it leaves out {counted(undrawn, 'picture')}."
        body.append(element("p", f"{left_out} model.debug() shows every rewrite."))
    if sweeps:
        body.append(element("h2", "Passes, in the order they ran"))
    shown = set(listed)
    body += [_sweep_section(log, sweep, shown, pictures) for sweep in sweeps]
    return html_page(f"Optimizing {shorten(log.inference.module.name, 80)}", *body)


def _taking_turns(log: RewriteLog) -> Iterator[Rewrite]:
    """The first rewrite of each rule, then the second, and so on, so that a busy rule crowds out no other."""
    by_rule: dict[str, list[Rewrite]] = {}
    for rewrite in log.rewrites:
        by_rule.setdefault(rewrite.rule.name, []).append(rewrite)
    return (rewrite for turn in itertools.zip_longest(*by_rule.values()) for rewrite in turn if rewrite)


def _pictures(
    log: RewriteLog, subjects: list[Sweep | Rewrite], progress: Progress, seconds: float
) -> dict[Sweep | Rewrite, Markup]:
    describe = describer(log.fact, log.inference.abbreviations)
    index = {rewrite: count for count, rewrite in enumerate(log.rewrites)}

    def diff_of(subject: Sweep | Rewrite) -> Diff:
        if isinstance(subject, Sweep):
            return diff_graphs(log.graph_after(subject.start), log.graph_after(subject.stop))
        if subject.nested:
            return diff_graphs(subject.nested.before, subject.nested.after)
        return diff_change(subject.change, log.graph_after(index[subject]))

    pictures: dict[Sweep | Rewrite, Markup] = {}
    end, room = time.monotonic() + seconds, MOST_BYTES
    for subject in subjects:
        if room <= 0 or time.monotonic() >= end:
            break
        progress("Drawing", len(pictures), len(subjects))
        pictures[subject] = figure(render(diff_view(diff_of(subject), describe), standalone=False))
        room -= len(pictures[subject])
    progress("Drawing", len(subjects), len(subjects))
    return pictures


def _sweep_section(
    log: RewriteLog, sweep: Sweep, listed: set[Rewrite], pictures: Mapping[Sweep | Rewrite, Markup]
) -> Markup:
    rewrites = log.rewrites[sweep.start : sweep.stop]
    entries = [_rewrite_section(rewrite, pictures.get(rewrite)) for rewrite in rewrites if rewrite in listed]
    if unlisted := len(rewrites) - len(entries):
        entries.append(element("p", f"Not listed: {counted(unlisted, 'more rewrite')}."))
    title = f"{sweep.pass_name}, round {sweep.round}: {counted(len(rewrites), 'rewrite')}"
    return details(title, pictures.get(sweep, ""), *entries)


def _rewrite_section(rewrite: Rewrite, picture: Markup | None) -> Markup:
    title = f"{rewrite.number}. {rewrite.rule.name} at {shorten(rewrite.node.label, 90)}"
    reason = element("p", shorten(rewrite.reason, TOOLTIP))
    return details(title, reason, picture or element("p", "Its picture is left out."))
