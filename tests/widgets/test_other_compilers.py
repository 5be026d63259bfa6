import onnx

import shapestep
from shapestep.session.script import as_code
from support.faults import named
from support.planted import plant_tvm
from support.widgets import Browser

TEXT = "g (float[n] x) => (float[n] y) { a = Identity(x)\n y = Cos(a) }"


def browser_on(model):
    debugger = model.debug()
    return Browser(debugger._server), debugger.session


def test_onnxruntimes_optimizers_take_the_place_of_ours_and_can_be_copied_as_code(tmp_path):
    onnx.save(named(TEXT), tmp_path / "m.onnx")
    browser, session = browser_on(shapestep.load(tmp_path / "m.onnx"))
    browser.do("choose_optimizer", value="onnxruntime")
    session.go("passes", 1)
    browser.do("hello")
    assert [each["name"] for each in browser.state["passes"]["list"] if each["on"]] == ["EliminateIdentity"]
    assert "session.set_passes([*shapestep.onnxruntime_passes()])" in as_code(session)
    browser.do("choose_optimizer", value="shapestep")
    assert session.log.rewrites[0].pass_name == "remove_no_ops"


def test_the_report_tab_compares_with_a_compiler_and_runs_no_command(monkeypatch, tmp_path):
    plant_tvm(monkeypatch, tmp_path)
    browser, _ = browser_on(shapestep.load(named(TEXT)))
    assert {"tvm", "iree"} <= browser.state["report"]["choices"].keys()
    browser.do("look_for", against="tvm")
    browser.do("compare")
    assert "compile stage" in browser.state["report"]["outcome"]["text"]
    browser.do("look_for", against=f"touch {tmp_path}/ran # {{model}} {{inputs}} {{outputs}}")
    assert "error" in browser.ask("compare")
    assert not (tmp_path / "ran").exists()
