"""Repairing, editing, rolling out, tables, source lines and other people's optimizers, in JupyterLab."""

from pathlib import Path

import numpy as np
import onnx

from support.lab import download, enter, expect, expect_position, open_tab, press
from support.onnx_files import parse
from support.onnx_ops import run_in_onnxruntime
from support.widgets import debug, layered, save

TESTS = Path(__file__).parents[2]


def downloaded_model(widget):
    press(widget, "Save it…")
    path = download(widget, "Download")
    widget.page.keyboard.press("Escape")
    return onnx.load(path, "protobuf")


def test_a_frozen_batch_is_repaired_and_saved_and_each_change_is_a_step(lab):
    widget = debug(lab, TESTS / "support/baked/classifier.onnx")
    enter(widget, "Shape of x", "[batch, 3, 8, 8]")
    press(widget.locator(".sd-inputs"), "Repair")
    expect(widget.locator(".sd-inputs")).to_contain_text("equals that row alone")
    (y,) = run_in_onnxruntime(downloaded_model(widget), {"x": np.ones((5, 3, 8, 8), np.float32)})
    assert len(y) == 5
    widget.get_by_role("button", name="Step through").click()
    expect(widget.locator(".sd-step")).to_contain_text("Rewrite 1")
    expect(widget.locator(".ss-box:is(.ss-changed, .ss-added)").first).to_be_in_viewport()


def test_padding_is_offered_at_the_failure_and_there_is_a_way_back(lab):
    widget = debug(lab, "example:yolo", "s.override(dims={'H': 250, 'W': 250})")
    press(widget.locator(".sd-inspector"), "Make the model pad its inputs")
    expect(widget.locator(".sd-model")).to_contain_text("yolo.padded")
    expect(widget.locator(".ss-failed")).to_have_count(0)
    expect(widget.get_by_label("H", exact=True)).to_have_value("250")
    press(widget, "Back to yolo")
    expect(widget.locator(".ss-failed")).to_contain_text("Concat")


def test_shapes_and_values_follow_an_edit_and_a_part_is_cut_out(lab):
    model = parse("""g (float[n, 6] x) => (float[] y) <int64[2] target = {-1, 3}> {
        [fold] r = Reshape(x, target)  [turn] p = Transpose<perm=[1, 0]>(r)  [last] y = Relu(p) }""")
    setup = "s.feed([[[1.0, 2, 3, 4, 5, 6]]]); s.go('run', -1); d.select('fold')"
    widget = debug(lab, save(model, lab.folder / "turn.onnx"), setup)
    widget.get_by_label("Edit", exact=True).click()
    enter(widget, "shape", "-1, 2")
    expect(widget.locator(".ss-output")).to_contain_text("[2, 3]")
    expect_position(widget, 3)
    assert lab.value("d.session.tensor('y').tolist()") == [[1, 3, 5], [2, 4, 6]]
    widget.get_by_label("Show all edits").click()
    expect(widget.locator(".ss-node.ss-changed")).to_contain_text("Reshape")
    press(widget, "Undo")
    expect(widget.locator(".ss-output")).to_contain_text("[3, 2]")

    widget.get_by_label("Cut from here").click()
    widget.locator(".ss-node", has_text="Transpose").click()
    expect(widget.locator(".sd-node-head")).to_contain_text("turn")
    widget.get_by_label("Cut to here").click()
    expect(widget.locator(".sd-inspector")).to_contain_text("Cut from r to p")
    press(widget, "Open the part")
    expect(widget.locator(".ss-node")).to_have_count(1)
    assert [node.op_type for node in downloaded_model(widget).graph.node] == ["Transpose"]


def test_the_step_counter_grows_the_cache_and_opens_the_failing_step(lab):
    setup = "s.override(dims={'decoder_sequence_length': 5})"
    widget = debug(lab, TESTS / "rollout/whisper_merged.onnx", setup)
    widget.locator(".ss-node", has_text="else_branch").click()
    press(widget, "Open else_branch")
    expect(widget.get_by_role("navigation")).to_contain_text("If else")
    expect(widget.locator(".ss-output", has_text="logits")).to_be_in_viewport()
    open_tab(widget, "Rollout")
    press(widget, "Start a rollout")
    press(widget, "Next step")
    expect(widget.get_by_label("past_decoder_sequence_length", exact=True)).to_have_value("5")
    expect(widget.get_by_role("switch", name="use_cache_branch")).to_be_checked()
    press(widget, "Go to step 20, which fails")  # 5 + 20 tokens are one more than its 24 positions.
    expect(widget.get_by_role("tabpanel")).to_contain_text("Step 20 fails")
    expect(widget.locator(".ss-failed")).to_be_in_viewport()
    expect(widget.locator(".sd-stage")).to_contain_text("not reached")
    expect(widget).not_to_contain_text("unknown rank")
    press(widget, "End")
    expect(widget.get_by_label("past_decoder_sequence_length", exact=True)).to_have_value("")


def test_a_table_sorts_and_filters_and_leads_to_a_node(lab):
    widget = debug(lab, "example:yolo", "s.override(shapes={'image': [1, 3, 64, 64]})")
    open_tab(widget, "Tables")
    rows = widget.get_by_role("table").locator("tbody tr")
    press(widget, "FLOPs")
    most = lab.value("max(row['flops'] for row in d.model.nodes())")
    expect(rows.first).to_contain_text(f"{most:,}")
    widget.get_by_label("Filter Nodes").fill("maxpool")
    expect(rows).to_have_count(lab.value("sum(node.op == 'MaxPool' for node in s.module.graph.nodes)"))
    rows.first.click()
    expect(widget.locator(".ss-selected")).to_contain_text("MaxPool")
    expect(widget.locator(".ss-selected")).to_be_in_viewport()


def test_source_lines_are_shown_and_searched_and_module_paths_fold_the_graph(lab):
    model = layered()
    for index, node in enumerate(model.graph.node):
        module, node.name = f"blocks.{index // 6}", f"node_{index}"
        code = "torch.tanh(x)" if node.op_type == "Tanh" else "x + self.mix(x)"
        trace = f'File "/home/someone/net.py", line {index}, in forward\n    {code}'
        node.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", module, node.name]))
    widget, line = debug(lab, save(model, lab.folder / "traced.onnx")), "net.py:10 in blocks.1: torch.tanh(x)"
    expect(widget.locator(".ss-group", has_text="blocks.1")).to_be_visible()
    widget.get_by_label("Find a node").fill("net.py:10")
    widget.get_by_role("option").filter(has_text=line).click()
    expect(widget.locator(".sd-node-head")).to_contain_text(line)
    expect(widget.get_by_role("navigation")).to_contain_text("blocks.1")


def test_onnxruntimes_optimizers_are_steps_and_compilers_can_be_compared_with(lab):
    model = parse("g (float[n] x) => (float[n] y) { a = Identity(x)  y = Cos(a) }")
    widget = debug(lab, save(model, lab.folder / "cos.onnx"), "s.go('passes')")
    widget.get_by_role("combobox", name="Optimizer").select_option("onnxruntime")
    expect(widget.locator(".sd-pass-name")).to_have_text(["EliminateIdentity"])
    press(widget, "Step forward")
    expect(widget.locator(".ss-node.ss-removed")).to_contain_text("Identity")
    press(widget, "Verify")
    expect(widget.locator(".sd-answer")).to_contain_text("Verified")
    open_tab(widget, "Report")
    expect(widget.get_by_label("Look for").get_by_role("option")).to_contain_text(
        ["onnxruntime", "tvm", "iree"]
    )
