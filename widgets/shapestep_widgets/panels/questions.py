"""The questions that a user can put. Each leaves its answer in the view state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from shapestep.errors import ShapeError
from shapestep.infer import Inference
from shapestep.ir import Node, Value
from shapestep.rewriting import Pass, Rewrite, ask_passes
from shapestep.session import SessionView
from shapestep.text import counted, printable, shorten
from shapestep_widgets import blocks
from shapestep_widgets.panels.passes import lift_limits, listed, pass_named, switch_pass
from shapestep_widgets.panels.viewers import named
from shapestep_widgets.scene import DiffSide
from shapestep_widgets.view_state import ANSWER, Answer, Json, ViewState

MOST_ASKED, MOST_DECLINED = 12, 3


def why(view_state: ViewState, tensor: str, axis: int, side: DiffSide | None = None) -> None:
    value, version = named(view_state, tensor, side)
    value = value or view_state.now.inference.value(tensor)
    other = None if version.loaded is view_state.now.inference else version.loaded
    view_state.results.keep(ANSWER, _chain(view_state.now, other, value, axis))


def _chain(session: SessionView, other: Inference | None, value: Value, axis: int) -> Answer:
    inference = other or session.inference
    explanation = inference.why(value, axis)
    telling = iter([link for link in explanation.links if link.changes or link is explanation.links[-1]])
    rows: list[Json] = []
    for place, formula in explanation.rows():
        if not formula:  # It counts the nodes that only hand the dim on.
            rows.append({"detail": place})
        elif (link := next(telling)).node:
            rows.append({**_row_for(link.node), "formula": formula})
        else:
            source, name = link.slot.value, shorten(inference.module.alias_of(link.slot.value), 120)
            rows.append(
                {"text": "Constant" if source.constant else "Input", "name": name, "formula": formula}
            )
    return Answer(
        f"Why axis {axis} of {shorten(inference.module.alias_of(value), 40)}?",
        rows,
        lit=[link.slot.value for link in explanation.links],
        again=None if other else lambda later: _chain(later, None, value, axis),
    )


def _row_for(node: Node) -> Json:
    return {"text": printable(node.op), "name": shorten(node.known_as, 120), "node": node.id}


def why_not(view_state: ViewState, node: int) -> None:
    """Which rewrites touch a node, and what each rule makes of it as it is now."""
    session, wanted = view_state.now, view_state.node(node)
    rows: list[Json] = []
    obstacles: list[Json] = []
    with suppress(ShapeError):
        rows += [_rewrite_row(verb, rewrite) for verb, rewrite in session.story_of(wanted)]
        obstacles += _obstacles(view_state, wanted)
    summary = " ".join(row["summary"] for row in obstacles) or ("" if rows else "No rewrite touches it.")
    outcomes = [] if obstacles else sorted(session.why_not(wanted), key=lambda outcome: not outcome.fires)
    rows += obstacles
    rows += [
        {"text": f"{o.rule_name} {'would fire' if o.fires else 'declines'}", "detail": o.reason}
        for o in outcomes
    ]
    title = f"What the passes make of this {printable(wanted.op)}"
    view_state.results.keep(ANSWER, Answer(title, rows, summary))


def _obstacles(view_state: ViewState, node: Node) -> Iterator[Json]:
    """The user's own choices that keep a node which is still there in the end from being rewritten."""
    final, options = view_state.now.inference_after(), view_state.now.pass_options
    left = next((each for each in final.module.graph.all_nodes() if each.id == node.id), None)
    chosen = {each.name for each in options.passes}
    outcomes = ask_passes(final, left, listed(view_state)) if left else ()
    for outcome in {o.pass_name: o for o in outcomes if o.fires}.values():
        name = outcome.pass_name
        if name not in chosen:
            cause, offer = (
                "It is switched off.",
                blocks.button("Switch it on", switch_pass, name=name, on=True),
            )
        elif options.skip or options.stop_after is not None:
            cause, offer = "That rewrite is skipped.", blocks.button("Undo the skips", lift_limits)
        else:
            continue
        summary = f"{name} would rewrite it. {cause}"
        yield {"summary": summary, "text": outcome.rule_name, "detail": outcome.reason, "offer": offer}


def _rewrite_row(verb: str, rewrite: Rewrite) -> Json:
    text = f"{verb.capitalize()} by #{rewrite.number} {rewrite.rule.name}"
    return {"text": text, "detail": rewrite.reason, "rewrite": rewrite.number}


def explain_pass(view_state: ViewState, name: str) -> None:
    """What a pass did, rule by rule, and why it left other nodes alone."""
    session, wanted = view_state.session, pass_named(view_state, name)
    own = [rewrite for rewrite in session.log.rewrites if rewrite.pass_name == name]
    firsts = {rewrite.rule: rewrite for rewrite in reversed(own)}
    rows: list[Json] = [
        {"text": f"{rule.name}: {counted(count, 'rewrite')}", "detail": rule.description}
        | {"rewrite": firsts[rule].number}
        for rule, count in Counter(rewrite.rule for rewrite in own).items()
    ]
    rows += _left_alone(view_state, wanted)
    if own:
        session.go_to_rewrite(own[0])
    idle = "" if rows else " The optimized graph has no node of the kinds that it looks at."
    off = "" if wanted in session.pass_options.passes else " It is switched off."
    view_state.results.keep(ANSWER, Answer(name, rows, wanted.description + (off or idle)))


def _left_alone(view_state: ViewState, wanted: Pass) -> list[Json]:
    """A few of the reasons for which the pass declines nodes of the optimized graph."""
    final = view_state.now.inference_after()
    steps = (step for step in final.trace.steps if any(rule.applies_to(step.op) for rule in wanted.rules))
    rows: dict[str, Json] = {}
    for node in [*{step.node.op: step.node for step in steps}.values()][:MOST_ASKED]:
        for answer in ask_passes(final, node, [wanted]):
            if not answer.fires:
                rows.setdefault(answer.reason, {**_row_for(node), "detail": f"Left alone: {answer.reason}"})
    return [*rows.values()][:MOST_DECLINED]


def verify(view_state: ViewState) -> None:
    result = view_state.session.verify()
    is_bad = result.fault is not None
    title = "A rewrite changes the results" if is_bad else "Verified"
    view_state.results.keep(ANSWER, Answer(title, (), repr(result), is_bad))


def dismiss(view_state: ViewState) -> None:
    view_state.results.drop(ANSWER)


COMMANDS = (why, why_not, explain_pass, verify, dismiss)
