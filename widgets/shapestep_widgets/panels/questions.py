"""The questions that a user can put. Each leaves its answer in the view state."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from shapestep.errors import ShapeError
from shapestep.ir import Node, Value
from shapestep.rewriting import Pass, Rewrite, ask_passes
from shapestep.session import SessionView
from shapestep.text import counted, printable, shorten
from shapestep_widgets.panels.passes import pass_named
from shapestep_widgets.view_state import Answer, Json, ViewState

MOST_ASKED, MOST_DECLINED = 12, 3


def why(view_state: ViewState, tensor: str, axis: int) -> None:
    view_state.answer = _chain(view_state.now, view_state.now.inference.value(tensor), axis)


def _chain(session: SessionView, value: Value, axis: int) -> Answer:
    explanation = session.inference.why(value, axis)
    telling = iter([link for link in explanation.links if link.changes or link is explanation.links[-1]])
    rows: list[Json] = []
    for place, formula in explanation.rows():
        if not formula:  # It counts the nodes that only hand the dim on.
            rows.append({"detail": place})
        elif (link := next(telling)).node:
            rows.append({**_row_for(link.node), "formula": formula})
        else:
            source, name = link.slot.value, shorten(session.module.alias_of(link.slot.value), 120)
            rows.append(
                {"text": "Constant" if source.constant else "Input", "name": name, "formula": formula}
            )
    return Answer(
        f"Why axis {axis} of {shorten(session.module.alias_of(value), 40)}?",
        rows,
        lit=[link.slot.value for link in explanation.links],
        again=lambda later: _chain(later, value, axis),
    )


def _row_for(node: Node) -> Json:
    return {"text": printable(node.op), "name": shorten(node.known_as, 120), "node": node.id}


def why_not(view_state: ViewState, node: int) -> None:
    """Which rewrites touch a node, and what each rule makes of it as it is now."""
    session, wanted = view_state.now, view_state.node(node)
    rows: list[Json] = []
    with suppress(ShapeError):
        rows += [_rewrite_row(verb, rewrite) for verb, rewrite in session.story_of(wanted)]
    summary = "" if rows else "No rewrite touches it."
    rows += [
        {"text": f"{a.rule_name} {'would fire' if a.fires else 'declines'}", "detail": a.reason}
        for a in sorted(session.why_not(wanted), key=lambda answer: not answer.fires)
    ]
    view_state.answer = Answer(f"What the passes make of this {printable(wanted.op)}", rows, summary)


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
    view_state.answer = Answer(name, rows, wanted.description + idle)


def _left_alone(view_state: ViewState, wanted: Pass) -> list[Json]:
    """A few of the reasons for which the pass declines nodes of the optimized graph."""
    session = view_state.now
    log, module = session.log, session.log.module_after()
    final = view_state.memo(
        "final", log, lambda: session.inference.at(session.inputs.settled(module), view_state.progress)
    )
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
    view_state.answer = Answer(
        "A rewrite changes the results" if is_bad else "Verified", (), repr(result), is_bad
    )


def dismiss(view_state: ViewState) -> None:
    view_state.answer = None


COMMANDS = (why, why_not, explain_pass, verify, dismiss)
