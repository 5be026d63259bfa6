"""No result outlives the state that made it, in JupyterLab."""

import base64
import json
import re
import wave
import zipfile

import numpy as np

from support.lab import enter, expect, expect_position, open_tab, press, upload
from support.onnx_files import parse
from support.widgets import debug, layered, menu, save

BREAKER = """
@shapestep.rewrite(on="Tanh")
def forget_tanh(op, facts):
    return shapestep.Patch.bypass(op.node, op.node.input(0))
s.set_passes(["default", forget_tanh]); s.go("passes")
"""
SCALING = (
    "g (float[n] x) => (float[n] y) <float k = {{{}}}> {{ a = Abs(x)  [scale] b = Mul(a, k)  y = Neg(b) }}"
)


def pair(lab):
    """Two models that scale by 2 and by 3, diffed, and fed [1, -2]."""
    first, second = (save(parse(SCALING.format(k)), lab.folder / f"times{k}.onnx") for k in (2, 3))
    return debug(lab, first, f"d.diff({str(second)!r}); s.feed([[1.0, -2.0]])")


def saved_snapshot(lab):
    (cell,) = json.loads((lab.folder / "test.ipynb").read_text())["cells"]
    markup = "".join(cell["outputs"][-1]["data"]["text/html"])
    return markup, base64.b64decode(re.search(r"base64,([^\"]+)", markup)[1]).decode()


def copied_code(widget):
    menu(widget, "Copy as code")
    code = widget.get_by_label("Code", exact=True).input_value()
    widget.page.keyboard.press("Escape")
    return code


def test_a_verdict_goes_with_its_passes_and_a_pass_that_is_off_says_so(lab):
    widget = debug(lab, save(layered(), lab.folder / "layers.onnx"), BREAKER)
    widget.get_by_label("Run forget_tanh", exact=True).click()
    press(widget, "Verify")
    expect(widget.locator(".sd-answer")).to_contain_text("Verified")
    widget.get_by_label("Run forget_tanh", exact=True).click()
    expect(widget.locator(".sd-answer")).to_have_count(0)

    lab.execute("s.set_passes(['remove_no_ops']); s.go('shapes'); d.select('/layer.1/mix/reshape')")
    press(widget, "Ask the passes")
    expect(widget.locator(".sd-answer")).to_contain_text(
        "remove_redundant_reshape would rewrite it. It is switched off"
    )
    expect(widget.locator(".sd-answer")).not_to_contain_text("declines")


def test_skips_follow_their_rewrites_and_the_cursor_stays(lab):
    widget = debug(lab, "example:llama", "keys = [s.log.rewrites[n - 1].key for n in (67, 19)]")
    for number in (67, 19):
        lab.execute(f"s.go_to_rewrite(s.log.rewrites[{number - 1}])")
        expect(widget.locator(".sd-step")).to_contain_text(f"Rewrite {number} ")
        press(widget, "Skip this rewrite")
        expect(widget.locator(".sd-limits")).to_contain_text(f"#{number}")
    place = lab.value("s.step.rewrite.key")
    widget.get_by_label("Run merge_duplicates", exact=True).click()
    enter(widget, "batch", "2")
    expect(widget.get_by_label("Shape of input_ids")).to_have_value("[2, seq]")
    assert lab.value("[s.pass_options.skip == set(keys), s.log.skipped.keys() <= set(keys)]") == [True, True]
    assert lab.value("s.step.rewrite.key") == place


def test_each_side_of_a_diff_shows_its_own_values_at_one_zoom(lab):
    widget = pair(lab)
    press(widget, "Side by side")
    open_tab(widget, "Tensors")
    for pane, label, values in (
        (1, "the other model, times3", "3.06.0"),
        (0, "times2, as loaded", "2.04.0"),
    ):
        widget.locator(".sd-pane").nth(pane).locator(".ss-node", has_text="Mul").click()
        expect(widget.locator(".ss-tensor-origin")).to_contain_text(label)
        expect(widget.locator(".sd-origin")).to_contain_text(label)
        expect(widget.locator(".ss-tensor-table")).to_contain_text(values)
    press(widget, "Fit")
    scales = widget.locator(".sd-sheet").evaluate_all(
        "all => all.map(s => s.style.transform.split('scale')[1])"
    )
    assert scales[0] == scales[1]


def test_under_passes_a_tensor_is_that_of_the_rewritten_graph(lab):
    model = parse("""g (float[2] x) => (float[2] y) <float a = {2}, float b = {3}> {
        product = Mul(a, b)  bent = Tanh(x)  y = Mul(bent, product) }""")
    widget = debug(
        lab, save(model, lab.folder / "bent.onnx"), BREAKER + "s.feed([[1.0, 2.0]]); s.go('passes', -1)"
    )
    open_tab(widget, "Tensors")
    widget.locator(".ss-node", has_text="Mul").click()
    expect(widget.locator(".ss-tensor-origin")).to_have_text("after rewrite 2")
    expect(widget.locator(".ss-tensor-table")).to_contain_text("6.012.0")
    press(widget.locator(".sd-tabs"), "Before")
    expect(widget.locator(".ss-tensor-table")).to_contain_text(f"{6 * np.tanh(1):.6f}"[:5])
    widget.locator(".sd-tensor", has_text="constant").locator(".sd-tensor-name").click()
    expect(widget.locator(".ss-tensor-table")).to_contain_text("6.0")


def test_a_reduced_pair_opens_whole_and_its_card_goes_with_the_sizes(lab):
    widget = pair(lab)
    open_tab(widget, "Report")
    press(widget, "Reduce")
    expect(widget.locator(".sd-outcome")).to_contain_text("Reduced 3 nodes")
    with widget.page.expect_download() as saved:
        press(widget, "Download reduced report")
    assert saved.value.suggested_filename == "times2-reduced-report.zip"
    with zipfile.ZipFile(saved.value.path()) as report:
        assert "debugger.diff(other)" in report.read("report.ipynb").decode()

    press(widget, "Debug the reduced model")
    expect(widget.locator(".sd-caption")).to_contain_text("times2.reduced.onnx → times3.reduced.onnx")
    expect(widget.locator(".sd-outcome")).to_contain_text("Mul")
    assert copied_code(widget).count("# Missing: this model is in no file") == 2
    press(widget, "Back to times2")
    expect(widget.locator(".sd-outcome")).to_contain_text("Reduced 3 nodes")
    enter(widget, "n", "5")
    expect(widget.locator(".sd-outcome")).to_have_count(0)
    expect(widget.get_by_role("button", name="Download reduced report")).to_have_count(0)
    press(widget, "Compare")
    expect(widget.locator(".sd-outcome")).to_be_visible()
    lab.execute("d.diff('times2.onnx')")
    expect(widget.locator(".sd-outcome")).to_have_count(0)


def test_a_reloaded_page_keeps_its_settings_and_saves_what_is_on_screen(lab):
    # JupyterLab gives up on a kernel's widgets if fetching all of them takes four seconds.
    lab.execute("import ipywidgets; ipywidgets.Widget.close_all()")
    widget = pair(lab)
    open_tab(widget, "Report")
    widget.get_by_label("Scramble").check()
    press(widget, "Reduce")
    expect(widget.locator(".sd-outcome")).to_be_visible()
    lab.command("docmanager:save")
    lab.open("test.ipynb")
    open_tab(widget, "Report")
    lab.complaints.clear()  # What JupyterLab says as it starts is not about us.
    expect(widget.get_by_label("Scramble")).to_be_checked()
    expect(widget.get_by_role("button", name="Download reduced report")).to_be_visible()

    press(widget, "End diff")
    enter(widget, "n", "77")
    expect(widget.locator(".ss-input")).to_contain_text("[77]")
    lab.command("docmanager:save")
    markup, picture = saved_snapshot(lab)
    assert "float32[77]" in markup
    assert "float32[77]" in picture


def test_ctrl_s_just_after_a_step_saves_that_step(lab):
    widget = debug(lab, "example:yolo")
    press(widget, "To the end")
    expect_position(widget, 48)
    with lab.page.expect_response(lambda reply: reply.request.method == "PUT" and "test.ipynb" in reply.url):
        lab.page.keyboard.press("Control+s")
    markup, picture = saved_snapshot(lab)
    assert "Shapes, step 48" in markup
    assert "H % 32 == 0" in markup
    assert re.search(r'<g class="[^"]*ss-current', picture)
    expect(lab.page.locator("[class*='ss-snapshot-']")).to_be_hidden()


def test_a_wav_is_set_aside_with_a_notice_and_comes_back_and_plays(lab):
    samples = (8000 * np.sin(np.arange(20000) / 9)).astype("<i2")
    with wave.open(str(lab.folder / "tone.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    widget = debug(lab, "example:yamnet")
    upload(widget, "Feed waveform from a WAV or .npy file", lab.folder / "tone.wav")
    expect(widget.get_by_label("samples", exact=True)).to_have_value("20000")
    assert "# Missing: an uploaded file" in copied_code(widget)
    enter(widget, "samples", "48,000")
    expect(widget.locator(".sd-feed-notice")).to_contain_text(
        "'tone.wav' is [20000] and does not fit 'waveform', now [48000]"
    )
    enter(widget, "samples", "20000")
    expect(widget.locator(".sd-feed-notice")).to_have_count(0)
    open_tab(widget, "Sizes")
    widget.locator(".ss-sizes-area").click()
    press(widget, "Go back to its size")
    expect(widget.locator(".sd-input")).to_contain_text("Fed from tone.wav")
    widget.get_by_label("Plot").first.select_option("Peak memory")
    expect(widget.locator(".ss-sizes-foot")).to_contain_text("Weights are left out")

    lab.page.evaluate(
        "() => { AudioBufferSourceNode.prototype.start = function () { window.played = this.buffer; }; }"
    )
    press(widget, "waveform")
    widget.locator(".ss-tensor").get_by_role("button", name="Play").click()
    played = lab.page.wait_for_function("window.played && [played.sampleRate, ...played.getChannelData(0)]")
    rate, *heard = played.json_value()
    assert rate == 16000
    np.testing.assert_allclose(heard, samples / 32768, atol=1e-4)


def test_a_changed_file_is_reloaded_at_the_same_place(lab):
    path = save(layered(), lab.folder / "exported.onnx")
    widget = debug(lab, path, "s.override(dims={'n': 6}); s.go_to('last', 'run')")
    save(parse("g (float[n] h0) => (float[n] y) { a = Abs(h0)  [last] y = Neg(a) }"), path)
    lab.page.mouse.move(0, 0)
    widget.hover()
    press(widget, "Reload at this place")
    expect_position(widget, 2)
    expect(widget.locator(".ss-current")).to_contain_text("[6]")
    expect(widget.locator(".sd-strip")).to_have_count(0)
    assert lab.value("d.session.phase") == "run"


def test_a_change_to_the_other_model_of_a_diff_is_offered_too(lab):
    widget = pair(lab)
    save(parse(SCALING.format(2).replace("Neg", "Relu")), lab.folder / "times3.onnx")
    lab.page.mouse.move(0, 0)
    widget.hover()
    expect(widget.locator(".sd-strip")).to_contain_text("times3 changed on disk")
    press(widget, "Reload at this place")
    expect(widget.locator(".ss-node", has_text="Relu")).to_be_visible()
    assert lab.value("d.session.tensor('x').tolist()") == [1, -2]


def test_after_a_restart_there_is_a_notice_and_code_that_gets_back(lab):
    widget = debug(lab, "example:yolo", "s.override(dims={'H': 64}); s.go('run', 5); d.diff('example:yolo')")
    expect(widget.locator(".sd-caption")).to_contain_text("yolo → yolo")
    lab.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    press(widget, "Step forward")
    expect(widget.get_by_role("alert")).to_contain_text("The kernel was restarted")
    expect(widget.locator(".sd-busy")).to_have_count(0)
    again = lab.run(widget.get_by_label("Code", exact=True).input_value())
    expect_position(again, 5)
    expect(again.get_by_label("H", exact=True)).to_have_value("64")
    expect(again.locator(".sd-caption")).to_contain_text("yolo → yolo")
