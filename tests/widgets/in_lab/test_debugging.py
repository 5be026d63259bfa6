"""Loading, stepping, sizing, diffing and looking at tensors, in JupyterLab."""

import re
import wave
import xml.etree.ElementTree as ET
import zipfile

import numpy as np
import pytest

from shapestep.examples import example_path
from support.lab import download, enter, expect, expect_position, open_tab, press, upload
from support.onnx_files import parse
from support.widgets import debug, looping, save


def transform(widget):
    return widget.locator(".sd-sheet").first.evaluate("sheet => sheet.style.transform")


def test_a_model_loads_by_example_by_path_and_by_upload(lab):
    widget = lab.run("d = shapestep.debug(); d")
    enter(widget, "Path of a model", "missing.onnx")
    expect(widget.get_by_role("alert")).to_contain_text("missing.onnx")
    widget.get_by_role("button", name="yolo").click()
    expect(widget.locator(".ss-input")).to_contain_text("float32[batch, 3, H, W]")
    expect(widget.get_by_role("alert")).to_have_count(0)

    press(widget, "Model")
    press(widget, "Open another model…")
    upload(widget, "Upload", example_path("yamnet"))
    expect(widget.locator(".sd-model")).to_have_text("yamnet.tflite")

    press(widget, "Model")
    press(widget, "Close model")
    enter(widget, "Path of a model", str(example_path("llama_circle")))
    expect(widget.locator(".sd-model")).to_have_text("llama_circle")
    assert lab.value("d.session.module.format") == "circle"


def test_a_signature_can_be_picked(lab, corpus):
    widget = debug(lab, corpus / "lite/multi_signature.tflite")
    other = lab.value("next(key for key in s.module.signatures if key != s.module.signature)")
    before = widget.locator(".sd-inspector").inner_text()
    widget.get_by_label("Signature").select_option(other)
    expect(widget.locator(".sd-inspector")).not_to_have_text(before, use_inner_text=True)
    assert lab.value("d.session.module.signature") == other


@pytest.mark.parametrize("name", ["llama", "yamnet", "llama_circle"])
def test_each_format_steps_through_shapes_passes_and_a_run(lab, name):
    widget = debug(lab, f"example:{name}", "s.override(dims=dict.fromkeys(s.inputs.symbols, 7))")
    for _ in range(3):
        press(widget, "Step forward")
    press(widget, "Step back")
    expect_position(widget, 2)
    op = lab.value("s.module.graph.nodes[1].op")
    expect(widget.locator(".sd-step .sd-title")).to_have_text(op)
    expect(widget.locator(".ss-current")).to_be_in_viewport()
    expect(widget.locator(".sd-why")).to_have_text(lab.value("s.step.reason"))

    press(widget, "Passes")
    press(widget, "Step forward")
    expect(widget.locator(".sd-step")).to_contain_text("Rewrite 1")
    expect(widget.locator(".ss-box:is(.ss-removed, .ss-changed)").first).to_be_visible()
    press(widget, "Step over the pass")
    expect(widget.locator(".sd-why")).to_contain_text("took the graph from")

    press(widget, "Run")
    press(widget, "Continue")
    expect_position(widget, lab.value("len(s.module.graph.nodes)"))
    open_tab(widget, "Tensors")
    shape = lab.value("s.tensor(s.step.node.output()).shape")
    expect(widget.locator(".ss-tensor-type")).to_contain_text(str(shape))


def test_loops_are_entered_and_breakpoints_stop(lab):
    widget = debug(lab, save(looping(), lab.folder / "loop.onnx"), "s.feed([[1.0, 2.0]]); s.go('run', 1)")
    press(widget, "Step into the subgraph")
    press(widget, "Step over the iteration")
    expect(widget.locator(".sd-crumbs")).to_contain_text("iteration 1")
    press(widget, "Step forward")
    open_tab(widget, "Tensors")
    expect(widget.locator(".ss-tensor dl")).to_contain_text(re.compile(r"min\s*4\s*max\s*8"))
    press(widget, "Step out")
    expect(widget.locator(".sd-crumbs")).not_to_contain_text("iteration")

    press(widget, "Breakpoints")
    widget.get_by_label("A NaN").check()
    widget.get_by_label("A shape that is lost").check()
    enter(widget, "Break on an op type", "abs")
    for op, cause in (("Abs", "op Abs"), ("Sqrt", "nan")):
        press(widget, "Continue")
        expect(widget.locator(".sd-step .sd-title")).to_have_text(op)
        expect(widget.locator(".sd-stopped")).to_contain_text(cause)
    expect(widget.locator(".sd-stop-dot")).to_have_count(1)
    press(widget, "Shapes")
    press(widget, "Continue")
    press(widget, "Continue")
    expect(widget.locator(".sd-step .sd-title")).to_have_text("NonZero")


def test_an_invalid_size_leads_to_its_node_and_a_valid_one_leads_back(lab):
    widget = debug(lab, "example:yolo")
    timeline = widget.get_by_role("slider", name="Timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] - 2, "y": 10})
    last = lab.value("len(s.module.graph.nodes)")
    expect_position(widget, last)
    enter(widget, "H", "250")
    expect(widget.locator(".ss-current.ss-failed")).to_contain_text("Concat")
    open_tab(widget, "Problems")
    press(widget.locator(".sd-problems"), "Use H = 256")
    expect_position(widget, last)
    expect(widget.locator(".sd-problems")).to_contain_text("No problems")

    widget.get_by_role("slider", name="Size of H").press("ArrowRight")
    expect(widget.get_by_label("H", exact=True)).to_have_value("288")
    enter(widget, "W", "2 * H")
    expect(widget.get_by_label("Shape of image")).to_have_value("[batch, 3, 288, 576]")
    press(widget, "Make H symbolic")
    expect(widget.get_by_label("Shape of image")).to_have_value("[batch, 3, H, 2 * H]")


def test_audio_is_sized_in_seconds_or_by_a_file_and_plotted(lab):
    widget = debug(lab, "example:yamnet")
    scores = widget.locator(".sd-tensor", has_text="scores")
    enter(widget, "Seconds of samples", "3")
    expect(scores).to_contain_text("= 6")
    with wave.open(str(lab.folder / "tone.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((8000 * np.sin(np.arange(38640) / 9)).astype("<i2").tobytes())
    upload(widget, "Feed waveform from a WAV or .npy file", lab.folder / "tone.wav")
    expect(scores).to_contain_text("= 5")
    press(widget, "waveform")
    expect(widget.locator(".ss-tensor-type")).to_contain_text("38640")
    expect(widget.locator(".ss-tensor").get_by_role("button", name="Play")).to_be_visible()

    open_tab(widget, "Sizes")
    expect(widget.locator(".ss-sizes-readout")).to_contain_text("38,640 → 5")
    widget.locator(".ss-sizes-area").click()
    expect(widget.get_by_label("samples", exact=True)).not_to_have_value("38640")


def test_likely_equal_dims_tie_in_one_click_and_arrays_upload(lab):
    model = parse("g (float[a] x, float[b] y) => (float[c] z) { z = Add(x, y) }")
    widget = debug(lab, save(model, lab.folder / "add.onnx"))
    press(widget, "Tie them")
    expect(widget.get_by_label("Shape of y")).to_have_value("[a]")
    np.save(lab.folder / "x.npy", np.ones(500_000, np.float32))  # More than one piece of an upload.
    upload(widget, "Feed x from a WAV or .npy file", lab.folder / "x.npy")
    expect(widget.get_by_label("Shape of x")).to_have_value("[500000]")
    assert lab.value("float(s.tensor('x').sum())") == 500_000


def test_the_graph_folds_searches_explains_and_saves(lab):
    widget = debug(lab, "example:llama")
    group = widget.locator(".ss-group", has_text="layers.0").first
    key = group.get_attribute("data-box")
    press(widget, "Fit")
    group.click()
    expect(widget.locator(f".ss-frame[data-box='{key}']")).to_have_count(1)
    press(widget, "Fit")
    widget.locator(f".ss-frame[data-box='{key}'] > .ss-title").click()
    expect(widget.locator(f".ss-group[data-box='{key}']")).to_have_count(1)

    enter(widget, "Find a node", "layers.1 softmax")
    expect(widget.locator(".ss-selected")).to_contain_text("Softmax")
    expect(widget.locator(".ss-selected")).to_be_in_viewport()
    widget.locator(".sd-dim", has_text="seq").last.click()
    expect(widget.locator(".sd-answer")).to_contain_text("Why axis 3")
    expect(widget.locator(".ss-input.ss-lit").first).to_be_attached()
    press(widget, "Fold size math")
    expect(widget.locator(".ss-group", has_text="shape arithmetic").first).to_be_attached()

    for metric, unit in (("flops", "FLOPs"), ("bytes", "bytes"), ("time", "ms")):
        widget.get_by_label("Colour", exact=True).select_option(metric)
        expect(widget.locator(".ss-selected .sd-amount")).to_contain_text(unit)
    assert "Softmax" in "".join(ET.parse(download(widget, "Save as SVG")).getroot().itertext())


def test_the_graph_pans_and_zooms_and_may_stop_following(lab):
    widget = debug(lab, "example:yolo")
    stage, first = widget.get_by_label("Graph", exact=True), widget.locator(".ss-input")
    before = first.bounding_box()
    stage.drag_to(stage, source_position={"x": 20, "y": 200}, target_position={"x": 50, "y": 240})
    assert (
        first.bounding_box()["x"] - before["x"],
        first.bounding_box()["y"] - before["y"],
    ) == pytest.approx((30, 40), abs=1)
    press(widget, "Zoom in")
    assert first.bounding_box()["width"] > 1.2 * before["width"]
    press(widget, "Step forward")
    expect(widget.locator(".ss-current")).to_be_in_viewport()
    press(widget, "Follow the step")
    place = transform(widget)
    press(widget, "To the end")
    expect(widget.locator(".ss-pending")).to_have_count(0)
    assert transform(widget) == place
    press(widget, "Follow the step")
    expect(widget.locator(".ss-current")).to_be_in_viewport()


def test_passes_are_diffed_chosen_questioned_and_verified(lab):
    model = parse("g (float[n] x) => (float[n] y) { a = Identity(x) b = Identity(a) [last] y = Relu(b) }")
    widget = debug(lab, save(model, lab.folder / "idle.onnx"), "s.go('passes')")
    row = widget.locator(".sd-pass", has_text="remove_no_ops")
    expect(row.locator(".sd-delta")).to_have_text("−2")
    press(widget, "Baseline")
    row.hover()
    press(widget, "Break on remove_no_ops")
    press(widget, "Continue")
    expect(widget.locator(".ss-node.ss-removed")).to_have_count(1)
    press(widget, "Step forward")
    expect(widget.locator(".sd-caption")).to_contain_text("Rewrites 1 to 2")
    press(widget, "Side by side")
    before, after = widget.locator(".sd-pane").all()
    expect(after.locator(".ss-node")).to_have_count(1)
    expect(before.locator(".ss-node.ss-removed")).to_have_count(2)

    press(widget, "Ask the passes")
    expect(widget.locator(".sd-answer")).to_contain_text("Removed by #2")
    press(widget, "Verify")
    expect(widget.locator(".sd-answer")).to_contain_text("The outputs are the same")
    press(widget, "Skip this rewrite")
    expect(widget.locator(".sd-limits")).to_contain_text("Skipping #2")
    widget.get_by_label("Run remove_no_ops", exact=True).click()
    expect(row.locator(".sd-delta")).to_have_count(0)
    assert "remove_no_ops" not in lab.value("[each.name for each in s.pass_options.passes]")


def test_two_files_are_diffed_and_compared(lab):
    widget = debug(lab, "example:llama_circle")
    press(widget, "Model")
    press(widget, "Diff with another model…")
    widget.get_by_role("button", name="llama_miscompiled").click()
    expect(widget.locator(".ss-node.ss-removed")).to_contain_text(["permute_4", "permute_9"])
    expect(widget.locator(".ss-group", has_text="unchanged").first).to_be_attached()
    open_tab(widget, "Report")
    press(widget, "Compare")
    expect(widget.locator(".sd-outcome")).to_contain_text("permute_4")
    press(widget, "Go to it")
    expect(widget.locator(".sd-step .sd-title")).to_have_text("RESHAPE")


def test_a_failure_is_reduced_and_reported(lab):
    model = parse("""g (float[n] x) => (float[2, 3] y) <int64[2] target = {2, 3}> {
        a = Relu(x) b = Neg(a) c = Reshape(b, target) y = Abs(c) }""")
    widget = debug(lab, save(model, lab.folder / "six.onnx"), "s.override(dims={'n': 5})")
    open_tab(widget, "Report")
    press(widget, "Reduce")
    with zipfile.ZipFile(download(widget, "Download reduced report")) as report:
        assert "Reshape" in report.read("report.md").decode()
    press(widget, "Debug the reduced model")
    expect(widget.locator(".ss-node")).to_have_count(1)
    expect(widget.locator(".ss-failed")).to_contain_text("Reshape")
