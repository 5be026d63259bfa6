"""The text beside the picture: the graph's listing, or a diff of two with the source of the rule."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Sequence

from shapestep.infer.typed_listing import typed_listing
from shapestep.ir import Graph, Node, Value
from shapestep.ir.diff import Diff
from shapestep.ir.listing import Listing
from shapestep.rewriting import Rule
from shapestep.session import RewriteStep
from shapestep.text import printable_lines
from shapestep_widgets.scene import DiffSide, GraphVersion, Scene
from shapestep_widgets.view_state import Json, ViewState

PAGE = 150
"""Lines. The page of the current line is sent with one before and one after, so most steps send none."""


def describe(view_state: ViewState) -> Json | None:
    if view_state.canvas.display == "picture":
        return None
    scene, step = view_state.scene, view_state.now.step
    rule = step.rewrite.rule if isinstance(step, RewriteStep) and not view_state.canvas.other else None
    lines = view_state.memo("listing", scene.versions, lambda: _lines(scene))
    subject = view_state.subject
    node = scene.node_at(subject) if isinstance(subject, Value) else subject
    positions = view_state.memo(
        "lines", scene.versions, lambda: {line["node"]: at for at, line in enumerate(lines)}
    )
    page = positions.get(node.id, 0) // PAGE if node else 0
    start, stop = max(page - 1, 0) * PAGE, (page + 2) * PAGE
    return {
        "lines": lines[start:stop],
        "above": _left_out(lines[:start][::-1]),
        "below": _left_out(lines[stop:]),
        "rule": rule and view_state.memo("rule", rule, lambda: _source(rule)),
    }


def _left_out(lines: Sequence[Json]) -> Json | None:
    """How many lines these are, and the first that leads to them."""
    nearest = next((line for line in lines if line["node"] is not None), None)
    return nearest and {**nearest, "count": len(lines)}


def _lines(scene: Scene) -> list[Json]:
    if scene.diff is not None:
        return _diff_lines(scene.diff, *scene.versions)
    (version,) = scene.versions
    return _numbered(_listing(version, version.graph), "same", None, first=1)


def _listing(version: GraphVersion, graph: Graph) -> Listing:
    return typed_listing(version.loaded, graph, version.label, version.fact)


def _numbered(listing: Listing, status: str, side: DiffSide | None, first: int) -> list[Json]:
    nodes = listing.node_at
    return [
        {"text": text, "status": status, "node": nodes[at].id if at in nodes else None, "side": side}
        for at, text in enumerate(listing.lines[first - 1 :], first)
    ]


def _diff_lines(diff: Diff, after: GraphVersion, before: GraphVersion) -> list[Json]:
    """Only what differs and the nodes that feed it are listed, so the cost is that of the change."""
    touched = {*diff.removed, *diff.added, *diff.changed, *diff.rewired}
    touched.update(old for old, new in diff.nodes.items() if new in touched)
    reads = [value for node in touched for value in node.reads]
    touched.update(
        g.producers[value] for g in (diff.before, diff.after) for value in reads if value in g.producers
    )
    touched.update(node for pair in diff.nodes.items() if not touched.isdisjoint(pair) for node in pair)
    old, new = _excerpt(before, touched, "removed", "before"), _excerpt(after, touched, "added", "after")
    matcher = difflib.SequenceMatcher(None, [line["text"] for line in old], [line["text"] for line in new])
    lines: list[Json] = [
        {"text": f"# {version.label}", "status": status, "node": None, "side": None}
        for version, status in ((before, "removed"), (after, "added"))
    ]
    for tag, old_start, old_stop, start, stop in matcher.get_opcodes():
        if tag == "equal":
            lines += [{**line, "status": "same"} for line in new[start:stop]]
        else:
            lines += [*old[old_start:old_stop], *new[start:stop]]
    return lines


def _excerpt(version: GraphVersion, touched: set[Node], status: str, side: DiffSide) -> list[Json]:
    nodes = tuple(node for node in version.graph.nodes if node in touched)
    listing = _listing(version, Graph(nodes, (), version.graph.outputs))
    return _numbered(listing, status, side, listing.first_line)


def _source(rule: Rule) -> Json:
    function = inspect.unwrap(rule.function)
    try:
        lines, start = inspect.getsourcelines(function)
    except (OSError, TypeError):
        return {"name": rule.name, "place": "", "source": "Python does not have this rule's source."}
    place = f"{function.__module__}, line {start}"
    return {"name": rule.name, "place": place, "source": printable_lines("".join(lines).rstrip())}


def select_line(view_state: ViewState, node: int, side: DiffSide | None = None) -> None:
    view_state.side = side
    view_state.reveal(view_state.node(node))
    view_state.side = side if view_state.scene.is_diff else None


COMMANDS = (select_line,)
