"""Seeing where one is, running and taking a model away, and the keyboard, in JupyterLab."""

import random
import re
import zipfile
from pathlib import Path

import onnx

import shapestep
from support.lab import download, enter, expect, expect_position, open_tab, press
from support.onnx_files import parse
from support.widget_commands import give, random_command
from support.widgets import branching, debug, layered, menu, save

REMOTE = f"""import sys; sys.path.append({str(Path(__file__).parents[2])!r})
from support.widgets import Browser; remote = Browser(d._server)"""
"""A second view of the debugger, in its kernel, through which a test sends any command."""

_SHARE_IN_VIEW = """boxes => boxes.map((box) => {
  const a = box.querySelector(".ss-body").getBoundingClientRect();
  const b = box.closest(".sd-viewport").getBoundingClientRect();
  const overlap = (low, high) => Math.max(Math.min(a[high], b[high]) - Math.max(a[low], b[low]), 0);
  return (overlap("left", "right") * overlap("top", "bottom")) / (a.width * a.height);
})"""


def shares_in_view(boxes):
    boxes.page.wait_for_function("!document.querySelector('.sd-sheet').getAnimations().length")  # It glides.
    return boxes.evaluate_all(_SHARE_IN_VIEW)


def test_a_model_opens_whole_and_the_path_and_the_minimap_lead_through_it(lab):
    widget = debug(lab, "example:llama")
    boxes, selected = widget.locator(".ss-box"), widget.locator(".ss-selected")
    expect(widget.locator(".ss-group").first).to_be_visible()
    assert min(shares_in_view(boxes)) > 0.99
    expect(widget.locator(".sd-minimap").first).to_be_hidden()

    enter(widget, "Find a node", "layers.1 softmax")
    expect(selected).to_contain_text("Softmax")
    assert sum(share > 0.99 for share in shares_in_view(boxes)) >= 12
    expect(widget.get_by_role("navigation")).to_contain_text(re.compile("layers.1.*self_attn"))
    widget.locator(".sd-minimap").first.click(position={"x": 5, "y": 2})
    assert shares_in_view(selected) == [0]
    press(widget.get_by_role("navigation"), "layers.1")
    expect(selected).to_contain_text("self_attn")
    press(widget, "Fold the groups again")
    expect(selected).to_contain_text("layers.1")
    assert min(shares_in_view(boxes)) > 0.99

    lab.execute("s.go(position=3); d.select('logits')")
    expect(selected).to_contain_text("MatMul")
    press(widget, "Back to the step")
    expect(widget.locator(".ss-current.ss-node")).to_be_in_viewport(ratio=0.9)


def test_the_current_box_stays_in_view_whatever_is_done(lab):
    first, other = (save(layered(gain), lab.folder / f"layers{gain}.onnx") for gain in (1, 2))
    widget = debug(lab, first, f"s.go(position=9)\n{REMOTE}")
    rng, checked = random.Random(1), 0
    while checked < 25:
        command, args = random_command(rng, lab.value("remote.state"), other)
        give(
            lambda name, /, **given: lab.value(f"remote.ask({name!r}, **{given!r})"),
            rng,
            command,
            args,
            lab.folder,
        )
        marks, picture = lab.value("[remote.state['marks'], remote.state['picture']]")
        if box := marks["selected"] or marks["current"]:
            kind = "selected" if marks["selected"] else "current"
            shown = widget.locator(f".sd-pane:visible .ss-{kind}[data-box='{box}']")
            expect(shown.first).to_be_in_viewport(ratio=0.5)
            checked += 1
        elif picture["is_diff"] and command in ("move", "go"):
            change = widget.locator(f".sd-pane:visible [data-box='{picture['start']}']")
            expect(change.first).to_be_in_viewport(ratio=0.5)


def test_search_finds_aliases_and_weights_and_the_next_model_starts_afresh(lab):
    widget = debug(lab, "example:yamnet")
    expect(widget.locator(".ss-output", has_text="scores")).to_be_visible()
    open_tab(widget, "Tensors")
    enter(widget, "Find a node", "scores")
    expect(widget.locator(".ss-selected.ss-output")).to_contain_text("scores")
    expect(widget.locator(".ss-tensor-name")).to_have_text("scores")
    weight = lab.value("next(n for n in s.module.graph.nodes if n.op == 'CONV_2D').input(1).name")
    enter(widget, "Find a node", weight)
    expect(widget.locator(".ss-selected")).to_contain_text("CONV_2D")
    expect(widget.locator(".ss-tensor-name")).to_have_text(weight)

    open_tab(widget, "Report")
    widget.get_by_label("Look for").select_option("passes")
    open_tab(widget, "Sizes")
    enter(widget, "to", "30000")
    lab.execute("d._server.worker.wait(); d.load('example:wav2vec2')")
    expect(widget.locator(".sd-model")).to_have_text("wav2vec2")
    expect(widget.get_by_label("Find a node")).to_have_value("")
    expect(widget.get_by_label("to", exact=True)).not_to_have_value("30000")
    expect(widget.get_by_label("Look for")).to_have_value("onnxruntime")


def test_the_listing_follows_the_step_and_shows_a_rewrite_with_its_rule(lab):
    widget = debug(lab, save(layered(), lab.folder / "layers.onnx"), "s.go(position=5)")
    press(widget, "Both")
    expect(widget.locator(".sd-line[aria-current]")).to_contain_text("bent0: float32[n] = Tanh(scaled0)")
    widget.locator(".sd-line", has_text="= Neg(").click()
    expect(widget.locator(".ss-selected")).to_contain_text("Neg")
    expect(widget.locator(".sd-passes")).to_be_hidden()
    lab.execute("s.set_passes('remove_no_ops'); s.go('passes', 1)")
    expect(widget.locator(".sd-passes")).to_be_visible()
    expect(widget.locator(".sd-line.sd-removed")).to_contain_text(["= Identity(h0)", "Shape(same0)"])
    expect(widget.locator(".sd-line.sd-added")).to_contain_text(["Shape(h0)"])
    expect(widget.locator(".sd-rule-source")).to_contain_text("def drop_identity")


def test_a_failure_lights_its_cause_and_its_fix_is_a_few_tabs_away(lab):
    widget, keyboard = debug(lab, "example:yolo"), lab.page.keyboard
    height = widget.get_by_label("H", exact=True)
    enter(widget, "H", "3 +")
    expect(height).to_have_attribute("aria-invalid", "true")
    keyboard.press("Escape")
    height.fill("96")
    keyboard.press("Escape")
    expect(height).to_have_value("")
    expect(height).to_have_attribute("aria-invalid", "false")

    enter(widget, "H", "250")
    expect(widget.locator(".ss-lit.ss-node", has_text="MaxPool")).to_have_count(5)
    expect(widget.locator(".ss-output")).to_contain_text("not reached")
    expect(widget).not_to_contain_text("unknown rank")
    fix = widget.get_by_role("button", name="Use H = 224")
    for _ in range(15):
        if not fix.evaluate("button => button.matches(':focus')"):
            keyboard.press("Tab")
    expect(fix).to_be_focused()

    shapestep.load("example:yolo").override(dims={"H": 250}).report(lab.folder / "r.zip")
    with zipfile.ZipFile(lab.folder / "r.zip") as report:
        page = lab.page.context.browser.new_page()
        page.set_content(report.read("report.html").decode())
    expect(page.locator(".ss-failed")).to_contain_text("Concat")
    expect(page.locator(".ss-failed")).to_be_in_viewport()
    page.close()


def test_lists_menus_and_dialogs_behave_under_the_keyboard(lab):
    widget, keyboard = debug(lab, "example:llama", "s.go('passes')"), lab.page.keyboard
    widget.locator(".sd-pass input").first.focus()
    for key in ("ArrowDown", "ArrowRight"):
        keyboard.press(key)
    expect(widget.locator(".sd-pass-name").nth(1)).to_be_focused()
    keyboard.press("Tab")
    expect(widget.locator(".sd-pass :focus")).to_have_count(0)

    widget.get_by_role("button", name="Step into the subgraph").click(force=True)
    press(widget, "Breakpoints")
    widget.get_by_label("Break on an op type").focus()
    keyboard.type("Cos\n")
    expect(widget.get_by_label("The op Cos")).to_be_checked()
    assert lab.value("[s.position, *map(str, s.breakpoints)]") == [0, "error", "op Cos"]
    keyboard.press("Escape")

    menu(widget, "Save the loaded model…")
    for key in ["Tab"] * 6 + ["Shift+Tab"] * 6:
        keyboard.press(key)
        expect(widget.locator("[role=dialog] :focus")).to_have_count(1)


def test_a_flag_is_a_switch_and_dims_in_a_branch_have_a_why(lab):
    widget = debug(lab, save(branching(), lab.folder / "flag.onnx"), "s.override(dims={'n': 4})")
    enter(widget, "Find a node", "join")
    expect(widget.get_by_role("navigation")).to_contain_text("If then")
    widget.locator("button.sd-dim", has_text="2 * n = 8").click()
    expect(widget.locator(".sd-answer")).to_contain_text(re.compile("Input.*Concat"))
    press(widget.get_by_role("navigation"), "flag")
    for shape in ("[8]", "[4]"):
        widget.get_by_role("switch", name="use_cache_branch").click()
        expect(widget.locator(".ss-output")).to_contain_text(shape)


def test_either_model_runs_with_real_sizes_and_can_be_taken_away(lab):
    widget = debug(lab, save(layered(), lab.folder / "layers.onnx"), "s.go_to('/layer.1/add', 'run')")
    size = lab.value("len(s.tensor('h0'))")
    expect(widget.locator(".ss-current")).to_contain_text(f"[{size}]")
    enter(widget, "n", "16")  # A smaller result is shown as numbers.
    expect(widget.locator(".sd-preview > :is(img, svg)")).to_be_visible()
    open_tab(widget, "Tensors")
    press(widget, "heatmap")
    statistics = widget.locator(".ss-tensor dl").inner_text()
    press(widget, "Optimized")
    expect(widget.locator(".ss-tensor-origin")).to_have_text("optimized")
    expect(widget.locator(".ss-tensor dl")).to_have_text(statistics, use_inner_text=True)
    expect(widget.locator(".ss-node", has_text="Identity")).to_have_count(0)
    press(widget, "Step forward")
    expect(widget.locator(".ss-tensor-name")).not_to_have_text("h2")
    expect(widget.get_by_role("button", name="heatmap")).to_have_attribute("aria-pressed", "true")
    assert lab.value("len(d.model.module.graph.nodes)") == len(layered().graph.node)

    menu(widget, "Save the optimized model…")
    expect(widget.get_by_role("dialog")).to_contain_text("The optimized model")
    assert "Shape" not in [
        node.op_type for node in onnx.load(download(widget, "Download"), "protobuf").graph.node
    ]
    enter(widget, "Path to save to", "layers.onnx")
    expect(widget.get_by_role("dialog")).to_contain_text("exists already")
    enter(widget, "Path to save to", "small.onnx")
    expect(widget.get_by_role("dialog")).to_contain_text("Saved the optimized model")
    assert len(onnx.load(lab.folder / "small.onnx").graph.node) < len(layered().graph.node)


def test_quantized_values_show_real_and_raw_and_a_masks_inf_is_no_nan(lab):
    model = parse("""g (float[3] x) => (float[3] y) <float s = {0.5}, uint8 z = {10}> {
        q = QuantizeLinear(x, s, z)  r = DequantizeLinear(q, s, z)  a = Abs(r)
        mask = Log(a)  y = Sub(mask, mask) }""")
    widget = debug(lab, save(model, lab.folder / "q.onnx"), "s.feed([[-1, 0, 2.5]]); s.go('run', 1)")
    open_tab(widget, "Tensors")
    expect(widget.locator(".ss-tensor td")).to_have_text(["-1.0", "0.0", "2.5"])
    press(widget, "raw")
    expect(widget.locator(".ss-tensor td")).to_have_text([str(round(10 + x / 0.5)) for x in (-1, 0, 2.5)])
    press(widget, "Breakpoints")
    widget.get_by_label("A NaN").check()
    press(widget, "Continue")
    expect_position(widget, 5)
    expect(widget.locator(".sd-preview")).to_have_text("= [0, NaN, 0]")
