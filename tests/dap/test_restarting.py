"""What must outlast a restart or a new launch, and what is said when a breakpoint does not stop."""

from pathlib import Path

from shapestep import Builder


def test_a_restart_that_fails_says_why_and_ends_the_session(editor, pairs):
    editor.launch(pairs)
    editor.ask("restart", "terminated", arguments={"model": pairs, "dims": {"m": 1}})
    assert "no symbol named 'm'" in editor.output


def test_a_listing_file_keeps_its_path_and_its_breakpoints_in_a_new_launch(editor, pairs, tmp_path):
    folder = tmp_path / "listings"
    editor.launch(pairs, listingFolder=folder)
    source = editor.frames[0]["source"]
    assert "Log(" in Path(source["path"]).read_text().splitlines()[5]
    editor.launch("example:yolo", listingFolder=folder)
    (foreign,) = editor.ask("setBreakpoints", source=source, breakpoints=[{"line": 6}])["breakpoints"]
    assert not foreign["verified"]
    editor.ask("launch", "initialized", model=pairs, listingFolder=folder, stopOnEntry=False)
    editor.ask("setBreakpoints", source=source, breakpoints=[{"line": 6}])
    assert editor.ask("configurationDone", "stopped")["reason"] == "breakpoint"
    assert editor.stack[0] == "Log 'Log'" and editor.frames[0]["source"] == source


def test_a_breakpoint_in_another_listing_outlasts_a_restart(editor, pairs):
    editor.launch(pairs)
    editor.ask("evaluate", "stopped", expression="n = 8", context="repl")
    source, (point,) = editor.frames[0]["source"], editor.break_at("Log(")["breakpoints"]
    editor.ask("restart", "initialized")
    again = editor.ask("setBreakpoints", source=source, breakpoints=[{"line": point["line"]}])
    assert again["breakpoints"] == [point]
    assert editor.ask("configurationDone", "stopped")["reason"] == "entry"
    editor.move("continue")
    assert editor.stack[0] == "Log 'Log'"


def test_a_rewrite_marks_what_it_changed_and_added(editor, pairs, saved):
    editor.launch(pairs, passes=["remove_no_ops"], phase="passes")
    editor.move("stepIn")
    was = next(at for at, line in enumerate(editor.lines) if line.startswith("# was: twice"))
    assert "Identity(once)" in editor.lines[was]
    assert "Identity(x)" in editor.lines[was + 1] and editor.lines[was + 1].endswith("# changed")
    g = Builder()
    x = g.input("x", [4])
    editor.launch(saved(g.build(y=x * g.op("Sigmoid", x * 1.0) / 4.0)), passes=["default"], phase="passes")
    editor.move("stepIn")
    assert any(line.endswith(("# changed", "# added")) for line in editor.lines)


def test_a_breakpoint_on_an_idle_pass_says_why_it_did_not_stop(editor, pairs):
    editor.launch(pairs)
    editor.ask("setFunctionBreakpoints", breakpoints=[{"name": "fuse_norms"}, {"name": "lower_resize"}])
    editor.move("continue")
    assert "fuse_norms did not stop: it makes no rewrite" in editor.output
    assert "lower_resize did not stop: it is not in the setting" in editor.output


def test_leaving_the_recorded_part_of_a_loop_is_explained(editor, loop):
    editor.launch(loop, values={"turns": 5100}, phase="run")
    editor.move("next", "stepIn", "stepOut")
    assert "Only the first 5,000 steps" in editor.output
    editor.launch(loop, values={"turns": 2**40}, phase="run")
    editor.exchange([["continue", {}], ["threads", {}], ["pause", {}]], "stopped")
    assert "Paused before Loop" in editor.output
