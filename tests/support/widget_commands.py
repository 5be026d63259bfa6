"""Random commands that a user could give, chosen from what the debugger shows."""

import re

QUESTIONS = ("why", "why_not", "explain_pass", "verify")
CHECKS = ("compare", "reduce")


def random_command(rng, state, other):
    """`other` is the path of a model to diff with."""
    timeline, inspector, marks = state["timeline"], state["inspector"], state["marks"]
    node, rewrite, passes = inspector["node"], inspector["step"].get("rewrite"), state["passes"]["list"]
    side = rng.randrange(len(svgs := state["picture"]["svgs"]))
    boxes = re.findall(r'data-box="([^"]+)"', svgs[side])
    rows = [row for group in inspector["groups"] for row in group["rows"]]
    row = rng.choice(rows) if rows else None
    busy = rng.choice([each for each in passes if each["name"].startswith("remove_")])
    flip = rng.random() < 0.5
    commands = [
        *[("move", {"how": rng.choice(["forward", "forward", "back", "into", "out", "over", "resume"])})] * 3,
        *[("go", {"position": rng.randint(0, timeline["last"])})] * 3,
        *[("enter", {"phase": rng.choice(["shapes", "passes", "passes", "run"])})] * 3,
        *[("set_sizes", {"dims": {"n": rng.choice([None, 4, 6, "8", 5])}})] * 2,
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
        ("toggle_breakpoint", {"kind": "op", "target": rng.choice(["Tanh", "Add"])}),
        ("search", {"text": rng.choice(["tanh", "double", "gain", "y", "h0", "same", "layer.3"])}),
        ("look_for", {"against": rng.choice(["passes", "other"] if marks["other"] else ["passes"])}),
        ("set_private", {"on": flip}),
        ("explain_pass", {"name": busy["name"]}),
        ("verify", {}),
        state["report"]["against"] in ("passes", "other") and ("compare", {}),
        marks["mode"] and ("set_mode", {"mode": rng.choice(["unified", "split", "graph"])}),
        marks["baseline"] is not None and ("set_baseline", {"here": not marks["baseline"]}),
        marks["scopes"] and ("show_scope", {"key": rng.choice(marks["scopes"])["key"]}),
        *[rewrite and (rng.choice(["skip_rewrite", "skip_rewrite", "stop_after"]), {"number": rewrite})] * 2,
        node and node["is_ours"] and ("why_not", {"node": node["id"]}),
        row and ("pin_tensor", {"name": row["tensor"] if flip else None, "side": inspector["side"]}),
        row
        and row["can_explain"]
        and row["dims"]
        and ("why", {"tensor": row["tensor"], "axis": 0, "side": inspector["side"]}),
        state["viewers"]["has_twin"] and ("show_side", {"side": rng.choice(["before", "after"])}),
    ]
    return rng.choice([command for command in commands if command])


def give(ask, rng, command, args):
    """A search ends with choosing a match. Returns the last reply."""
    reply = ask(command, **args)
    if command == "search" and reply["result"]["matches"]:
        return ask("reveal", **rng.choice(reply["result"]["matches"])["target"])
    return reply
