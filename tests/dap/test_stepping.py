import onnx
import onnx.parser
import pytest

from shapestep import Builder
from support.editor import Refused


def test_the_listing_has_one_node_a_line(editor, pairs):
    assert editor.launch(pairs)["reason"] == "entry"
    assert editor.lines[1:] == [
        "input x: float32[n]",
        "once: float32[n] = Identity(x)  # Identity",
        "twice: float32[n] = Identity(once)  # Identity_2",
        "pairs: float32[n // 2, 2] = Reshape(twice, [-1, 2], allowzero=1)  # Reshape",
        "y: float32[n // 2, 2] = Log(pairs)  # Log",
        "return y",
    ]


def test_stepping_forwards_and_back(editor, pairs):
    editor.launch(pairs)
    assert editor.move("next", "stepIn", "next")["reason"] == "step"
    assert editor.stack == ["Reshape 'Reshape'", "Inferring shapes: step 3 of 4"]
    editor.move("stepBack")
    assert editor.line.startswith("twice")


def test_the_listing_follows_the_passes(editor, pairs):
    editor.launch(pairs, passes=["remove_no_ops"])
    editor.move("stepOut", "stepIn")
    assert editor.stack[1:] == ["Pass remove_no_ops, round 1", "Optimizing: step 1 of 3"]
    assert editor.line.startswith("# removed: once")
    assert any("Identity(x)" in line and not line.startswith("#") for line in editor.lines)
    editor.move("stepOut")
    assert editor.stack[0] == "remove_no_ops done"
    assert not any("Identity" in line for line in editor.lines)
    editor.move("stepBack", "stepBack", "stepBack")
    assert sum("= Identity" in line for line in editor.lines) == 2
    editor.move("next")
    assert editor.stack[0] == "remove_no_ops done"


def test_a_breakpoint_stops_in_each_phase_and_backwards(editor, pairs):
    editor.launch(pairs)
    assert editor.break_at("Log(")["breakpoints"] == [{"verified": True, "line": 6}]
    for command, phase in (
        ("continue", "Inferring"),
        ("continue", "Running"),
        ("reverseContinue", "Inferring"),
    ):
        assert editor.move(command)["reason"] == "breakpoint"
        assert editor.stack[0] == "Log 'Log'"
        assert editor.stack[-1].startswith(phase)


def test_a_breakpoint_moves_to_a_node_or_says_why_not(editor, pairs):
    editor.launch(pairs)
    lines = [{"line": 1}, {"line": 7}]
    moved, lost = editor.ask("setBreakpoints", source=editor.frames[0]["source"], breakpoints=lines)[
        "breakpoints"
    ]
    assert (moved["line"], lost["verified"]) == (3, False)
    foreign = editor.ask("setBreakpoints", source={"path": "other.py"}, breakpoints=lines)
    assert not any(point["verified"] for point in foreign["breakpoints"])


def test_function_breakpoints_name_ops_passes_and_tensors(editor, pairs):
    editor.launch(pairs)
    names = [{"name": name} for name in ("pairs", "Log", "remove_no_ops", "Logg")]
    *_, misspelt = editor.ask("setFunctionBreakpoints", breakpoints=names)["breakpoints"]
    assert "Did you mean 'Log'" in misspelt["message"]
    for expected in ("Reshape", "Log", "Pass remove_no_ops"):
        editor.move("continue")
        assert any(name.startswith(expected) for name in editor.stack)


def test_it_stops_on_a_shape_error(editor, pairs):
    assert editor.launch(pairs, shapes={"x": [7]}, stopOnEntry=False)["reason"] == "exception"
    assert "Reshape(" in editor.line
    assert "n % 2 == 0" in editor.ask("exceptionInfo", threadId=1)["description"]
    editor.move("continue")
    assert editor.stack[0] == "Cannot optimize"
    editor.move("continue")
    assert editor.stack == ["Reshape 'Reshape'", "Running: step 3 of 4"]
    assert editor.variable("Tensors", "out 0")


def test_it_stops_on_a_nan_when_asked(editor, pairs):
    stopped = editor.launch(pairs, filters=["nan"], values={"x": [1, -1]}, stopOnEntry=False)
    assert stopped["reason"] == "breakpoint"
    assert "nan at [0, 1]" in editor.variable("Tensors", "out 0", "not finite")["value"]


def test_it_waits_at_the_end_and_then_terminates(editor, pairs):
    editor.launch(pairs, stopOnEntry=False)
    assert editor.stack[-1] == "Running: step 4 of 4"
    editor.ask("continue", "terminated", threadId=1)


def test_running_without_debugging_reports_and_ends(editor, pairs):
    editor.ask("launch", "initialized", model=pairs, dims={"n": 7}, noDebug=True)
    assert editor.ask("configurationDone", "exited") == {"exitCode": 1}
    assert "n % 2 == 0" in editor.output


def test_stepping_into_and_out_of_a_loop(editor, loop):
    editor.launch(loop, values={"x": [1, 3], "turns": 3}, phase="run")
    editor.move("next", "stepIn")
    assert "Mul(" in editor.line
    assert [name.split()[0] for name in editor.stack] == ["Mul", "Subgraph", "Loop", "Running:"]
    editor.break_at("Mul(")
    editor.move("continue")
    assert editor.evaluate("body/doubled") == "float32[2] = [ 4., 12.]"
    editor.move("stepOut")
    assert "Loop(" in editor.line


def test_a_function_has_a_listing_of_its_own(editor, tmp_path):
    text = """<ir_version: 9, opset_import: ["": 18, "own": 1]>
        main (float[n] x) => (float[m] y) { y = own.Twice(x) }
        <domain: "own", opset_import: ["": 18]> Twice (a) => (b) { b = Concat<axis=0>(a, a) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "calls.onnx")
    editor.launch("calls.onnx", cwd=tmp_path)
    editor.move("next", "stepIn")
    assert "float32[2 * n] = Concat(" in editor.line
    assert editor.frames[0]["source"] != editor.frames[2]["source"]


def test_pause_interrupts_a_run_that_would_not_end(editor, loop):
    editor.launch(loop, values={"turns": 2**40}, phase="run")
    assert editor.exchange([["continue", {}], ["threads", {}], ["pause", {}]], "stopped")["reason"] == "pause"
    editor.move("stepBack")
    assert not editor.stack[-1].startswith("Running")


def test_a_restart_takes_new_settings_and_keeps_an_unchanged_listing(editor, pairs):
    editor.launch(pairs)
    source = editor.frames[0]["source"]
    for settings, is_same in (({}, True), ({"dims": {"n": 6}}, False)):
        editor.ask("restart", "initialized", arguments={"model": pairs, **settings})
        editor.ask("configurationDone", "stopped")
        assert (editor.frames[0]["source"] == source) == is_same
    assert editor.evaluate("y") == "float32[3, 2]"


def test_a_name_cannot_forge_a_line(editor, saved):
    g = Builder()
    editor.launch(saved(g.build(y=-g.input("x\nreturn \x1b[2J", [1]))))
    assert len(editor.lines) == 4
    assert "\x1b" not in "".join(editor.lines)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": None}, "'model' is missing"),
        ({"model": "absent.onnx"}, "absent.onnx"),
        ({"dims": {"m": 1}}, "no symbol named 'm'"),
        ({"dims": ["n"]}, "'dims' takes an object"),
        ({"shapes": {"x": [1.5]}}, "no size"),
        ({"assume": [1]}, "takes text"),
        ({"inputs": {"x": "absent.npy"}}, "absent.npy"),
        ({"passes": ["remove_noops"]}, "Did you mean 'remove_no_ops'"),
        ({"phase": "end"}, "no phase named"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(editor, pairs, settings, message):
    with pytest.raises(Refused, match=message):
        editor.ask("launch", **{"model": pairs, **settings})
