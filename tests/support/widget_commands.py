"""Random commands that a user could give, chosen from what the debugger shows."""

import base64
import re
from pathlib import Path

import numpy as np

QUESTIONS = ("why", "why_not", "explain_pass", "verify")
CHECKS = ("compare", "reduce")


def controls(data):
    """Every button, field and checkbox that Python has put together."""
    if isinstance(data, dict):
        yield from [data] if "command" in data and "label" in data else controls(list(data.values()))
    elif isinstance(data, list):
        for item in data:
            yield from controls(item)


def random_command(rng, state, other):
    """`other` is the path of a model to diff with."""
    timeline, inspector, marks = state["timeline"], state["inspector"], state["marks"]
    node, rewrite, passes = inspector["node"], inspector["step"].get("rewrite"), state["passes"]["list"]
    side = rng.randrange(len(svgs := state["picture"]["svgs"]))
    boxes = re.findall(r'data-box="([^"]+)"', svgs[side])
    rows = [row for group in inspector["groups"] for row in group["rows"]]
    row = rng.choice(rows) if rows else None
    busy = rng.choice([each for each in passes if each["name"].startswith("remove_")])
    symbol, port = (rng.choice(state["inputs"][key]) for key in ("symbols", "inputs"))
    size = rng.choice([None, 5, "8", *symbol.get("stops", ())[1:4]])
    ops, outcome, flip = state["breakpoints"]["ops"], state["report"]["outcome"], rng.random() < 0.5
    offers = [each for each in controls(state) if each["kind"] in ("button", "checkbox")]
    offer = rng.choice(offers) if offers else None
    is_feedable = port["dtype"] == "float32" and re.fullmatch(r"\[[\d, ]+\]", port["shape"])
    commands = [
        *[("move", {"how": rng.choice(["forward", "forward", "back", "into", "out", "over", "resume"])})] * 3,
        *[("go", {"position": rng.randint(0, timeline["last"])})] * 3,
        *[("enter", {"phase": rng.choice(["shapes", "passes", "passes", "run"])})] * 3,
        *[("set_sizes", {"dims": {symbol["name"]: size}})] * 3,
        *[("click", {"box": rng.choice(boxes), "side": ["before", "after"][side] if svgs[1:] else None})] * 3,
        ("switch_pass", {"name": busy["name"], "on": not busy["on"]}),
        ("move_pass", {"name": busy["name"], "by": rng.choice([-1, 1])}),
        ("run_optimized", {"on": flip}),
        ("lift_limits", {}),
        ("back_to_step", {}),
        ("fold_all", {}),
        ("fold_arithmetic", {"on": flip}),
        ("set_display", {"display": rng.choice(["picture", "both"])}),
        ("colour_by", {"metric": rng.choice([None, "flops", "bytes"])}),
        ("diff_with", {"source": None if marks["other"] else str(other)}),
        ("toggle_breakpoint", {"kind": "op", "target": rng.choice(ops)}),
        ("search", {"text": rng.choice([*ops, "input", "output", "weight", "3"])}),
        ("look_for", {"against": rng.choice(["passes", "other"] if marks["other"] else ["passes"])}),
        ("set_private", {"on": flip}),
        ("explain_pass", {"name": busy["name"]}),
        ("verify", {}),
        ("show_tab", {"name": rng.choice([None, "tables"])}),
        ("choose_table", {"value": rng.choice(["nodes", "tensors"])}),
        *[state["report"]["against"] in ("passes", "other") and ("compare", {})] * 2,
        state["report"]["against"] in ("itself", "other") and ("reduce", {}),
        *[outcome and outcome["is_reduced"] and ("load_reduced", {})] * 4,
        *[state["model"]["parent"] and ("go_back", {})] * 12,
        *[offer and (offer["command"], offer["args"] | ({"value": flip} if "value" in offer else {}))] * 3,
        *[is_feedable and ("feed", {"name": port["name"], "shape": port["shape"]})] * 3,
        port["fed"] and ("unfeed", {}),
        *[("fit_feed", {"name": notice["name"]}) for notice in state["inputs"]["notices"]],
        port["is_flag"]
        and ("set_contents", {"name": port["name"], "text": rng.choice(["true", "false", ""])}),
        marks["mode"] and ("set_mode", {"mode": rng.choice(["unified", "split", "graph"])}),
        marks["baseline"] is not None and ("set_baseline", {"here": not marks["baseline"]}),
        marks["scopes"] and ("show_scope", {"key": rng.choice(marks["scopes"])["key"]}),
        *[rewrite and (rng.choice(["skip_rewrite", "skip_rewrite", "stop_after"]), {"number": rewrite})] * 2,
        *[("open_subgraph", {"node": each["node"]}) for each in (node["subgraphs"] if node else ())],
        node and node["is_ours"] and ("why_not", {"node": node["id"]}),
        row and ("pin_tensor", {"name": row["tensor"] if flip else None, "side": inspector["side"]}),
        row
        and row["can_explain"]
        and row["dims"]
        and ("why", {"tensor": row["tensor"], "axis": 0, "side": inspector["side"]}),
        state["viewers"]["has_twin"] and ("show_side", {"side": rng.choice(["before", "after"])}),
    ]
    return rng.choice([command for command in commands if command])


def give(ask, rng, command, args, folder: Path):
    """A search ends with choosing a match, and a feed is a file of `folder`. Returns the last reply."""
    if command == "feed":
        path = folder / f"{rng.getrandbits(32)}.npy"
        shape = [*map(int, re.findall(r"\d+", args["shape"]))]
        np.save(path, np.random.default_rng(rng.getrandbits(32)).random(shape, np.float32))
        ask("upload", key="feed", chunk=base64.b64encode(path.read_bytes()).decode())
        return ask("feed", name=args["name"], upload={"key": "feed", "name": path.name})
    reply = ask(command, **args)
    if command == "search" and reply["result"]["matches"]:
        return ask("reveal", **rng.choice(reply["result"]["matches"])["target"])
    return reply
