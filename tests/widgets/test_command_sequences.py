"""After any sequence of commands, the debugger shows what a fresh one does that was opened by its code."""

import json
import os
import random
import re

import pytest

import shapestep
from shapestep.draw import layout
from shapestep_widgets.panels.phases import finished_log, started_stepper
from shapestep_widgets.view_settings import settings_of
from support.widget_commands import CHECKS, QUESTIONS, give, random_command
from support.widgets import Browser, branching, layered, save

SEEDS = range(int(os.environ.get("SHAPESTEP_SEQUENCES", 6)))
LENGTH = 30
COUNTERS = {"stamp", "subject", "reveals", "tensor_stamp", "sizes_stamp"}
"""They tell the browser that something has changed, and are never shown."""
HISTORY = {"stopped_by"}
"""Which breakpoint ended the last Continue: the one thing that is meant to say how the user got there."""


def shown(browser):
    """Everything that the browser has, with node ids numbered afresh and without timings."""
    numbers = {}

    def renumbered(node_id):
        return numbers.setdefault(int(node_id), len(numbers))

    def plain(item, key=""):
        if isinstance(item, dict):
            return {plain(k): plain(v, k) for k, v in item.items() if k not in COUNTERS | HISTORY}
        if isinstance(item, list):
            items = [plain(each) for each in item]
            return sorted(items) if key == "lit" else items
        if isinstance(item, str):
            item = re.sub(r"[\d.]+ ms", "? ms", item)
            return re.sub(r"\bn(\d+)\b", lambda found: f"n{renumbered(found[1])}", item)
        if isinstance(item, int) and key in ("node", "id"):
            return renumbered(item)
        return None if key == "step" and isinstance(item, int) else item

    reply = browser.ask("tensor", request={})
    state = {**browser.state, "tensor": reply.get("result") or reply["error"]}
    return {name: plain(state[name]) for name in ["picture", *sorted(state)]}


def twin_of(old, new, node_id):
    """The id that a node has in another load of the same file."""
    graphs = zip(old.canvas.versions(), new.canvas.versions())
    pairs = (pair for a, b in graphs for pair in zip(a.graph.all_nodes(), b.graph.all_nodes()))
    return next(twin.id for node, twin in pairs if node.id == node_id)


def reopened(browser, asked):
    """A new debugger from the old one's code, which has been asked what the code says is missing."""
    code, namespace = browser.state["code"], {}
    exec(re.sub(r"# Missing: an uploaded file\. Add (.*)\.", r"\1", code), namespace)
    debugger, old = namespace["debugger"], browser.server.view_state
    debugger._server.view_state.uploads = old.uploads
    if finished_log(old.now):
        assert debugger.session.log
    if stepper := started_stepper(old.now):
        debugger.session.stepper.run_through(len(stepper.costs) - (stepper.failure is None))
    fresh = Browser(debugger._server)
    fresh.do("show_tab", name=browser.connection.tab)
    for kind in sorted(asked, key=code.find):
        if f"# Missing: the {kind}" in code:
            command, args = asked[kind]
            twin = {"node": twin_of(old, fresh.server.view_state, args["node"])} if "node" in args else {}
            fresh.do(command, **(args | twin))
    if "# Missing: the" in code:  # Asking may have moved the picture, as a click on a pass does.
        debugger.restore_view(settings_of(old))
        fresh.do("hello")
    return debugger, fresh


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_shown_depends_on_how_the_user_got_there(seed, tmp_path, monkeypatch):
    # Graphviz is slow.
    monkeypatch.setattr("shapestep.draw.svg.lay_out", lambda view, _: layout._in_rows(view))
    monkeypatch.chdir(tmp_path)
    make = (layered, branching)[seed % 3 == 2]
    first, other = save(make(), tmp_path / "first.onnx"), save(make(2.0), tmp_path / "other.onnx")
    play(random.Random(seed), first, other, tmp_path)


def play(rng, first, other, folder):
    debugger = shapestep.debug(first)
    browser, asked, history = Browser(debugger._server), {}, []
    for _ in range(LENGTH):
        command, args = random_command(rng, browser.state, other)
        history.append((command, args))
        error = give(browser.ask, rng, command, args, folder).get("error")
        assert not (error and "details" in error), (history, error["details"])
        if browser.state["model"]["parent"]:  # It was made here, so code can only say that.
            assert "# Missing: this model is in no file" in browser.state["code"], history
            continue
        if not error and command in (*QUESTIONS, *CHECKS):
            asked["answer" if command in QUESTIONS else "result"] = command, args
        ours = shown(browser)
        copy, fresh = reopened(browser, asked)
        theirs = shown(fresh)
        for name in ours:
            assert ours[name] == theirs[name], f"{name}, after {json.dumps(history)}\n{browser.state['code']}"
        marks = browser.state["marks"]
        assert marks["selected"] or not browser.state["inspector"]["is_selection"], history
        copy.close()
    debugger.close()
