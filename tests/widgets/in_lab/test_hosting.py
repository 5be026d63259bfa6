"""How the debugger lives in a notebook: with Python, other widgets, themes, keys and saving."""

import re

from support.lab import enter, expect, expect_position, open_tab, press
from support.large import residual_chain
from support.widgets import HOSTILE, hostile, save

YOLO = "d = shapestep.debug('example:yolo'); s = d.session\n"


def brightness(widget, selector, style):
    colour = widget.locator(selector).first.evaluate(f"element => getComputedStyle(element).{style}")
    channels = [float(number) for number in re.findall(r"[\d.]+", colour)[:3]]
    return sum(channels) / 3 / (1 if colour.startswith("color(") else 255)


def test_python_and_the_widget_share_one_session_and_code_gets_back_there(lab):
    widget = lab.run(YOLO + "d")
    lab.execute("s.override(dims={'H': 64}); s.go('run', 5)")
    expect_position(widget, 5)
    expect(widget.get_by_label("H", exact=True)).to_have_value("64")
    press(widget, "Step forward")
    expect_position(widget, 6)
    assert lab.value("[s.phase, s.position]") == ["run", 6]

    press(widget, "Model")
    press(widget, "Copy as code")
    again = lab.run(widget.get_by_label("Code", exact=True).input_value())
    expect_position(again, 6)
    expect(again.get_by_label("H", exact=True)).to_have_value("64")
    expect(again.get_by_role("button", name="Run", exact=True)).to_have_attribute("aria-pressed", "true")


def test_panels_work_alone_and_move_together(lab):
    names = ["controls", "inputs", "graph", "inspector", "passes", "problems", "tensors", "sizes", "report"]
    widgets = lab.run(YOLO + f"display(*map(d.panel, {names}))")
    panel = {name: widgets.nth(index) for index, name in enumerate(names)}
    enter(panel["inputs"], "H", "64")
    press(panel["controls"], "Step forward")
    expect(panel["graph"].locator(".ss-current")).to_contain_text("64")
    expect(panel["inspector"].locator(".sd-step .sd-title")).to_have_text("Conv")
    expect(panel["tensors"].locator(".ss-tensor-type")).to_contain_text("64")
    expect(panel["sizes"].locator(".ss-sizes-area")).to_be_visible()
    expect(panel["passes"]).to_contain_text("fold_constants")
    enter(panel["inputs"], "H", "250")
    expect(panel["problems"]).to_contain_text("Concat")
    expect(panel["report"].get_by_label("Look for")).to_have_value("itself")


def test_two_debuggers_do_not_interfere_and_a_closed_one_frees_its_model(lab):
    widgets = lab.run(YOLO + "e = shapestep.debug('example:yolo'); display(d, e)")
    first, second = widgets.nth(0), widgets.nth(1)
    press(second, "Step forward")
    lab.page.keyboard.press("ArrowRight")
    expect_position(second, 2)
    expect_position(first, 0)
    expect(first.locator(".ss-current")).to_have_count(0)

    lab.execute("import gc, weakref; graph = weakref.ref(e.session.module.graph); e.close()")
    expect(widgets).to_have_count(1)
    assert lab.value("[gc.collect(), graph() is None][1]")
    press(first, "Step forward")
    expect_position(first, 1)


def test_the_keyboard_alone_is_enough_and_the_notebook_hears_none_of_it(lab):
    widget, keyboard = lab.run(YOLO + "d"), lab.page.keyboard
    widget.focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        keyboard.press(key)
    expect_position(widget, 2)
    keyboard.press("b")
    expect(widget.locator(".sd-stop-dot")).to_have_count(1)
    keyboard.press("End")
    keyboard.press("Shift+C")
    expect(widget.locator(".sd-stopped")).to_be_visible()
    expect_position(widget, 2)

    keyboard.press("/")
    keyboard.type("resize")
    keyboard.press("Enter")
    expect(widget.locator(".ss-selected")).to_contain_text("Resize")
    keyboard.press("g")
    expect(widget.locator(".ss-current")).to_contain_text("Resize")
    keyboard.press("j")
    keyboard.press("Enter")
    expect(widget.locator(".ss-selected")).to_contain_text("Concat")

    keyboard.press("?")
    expect(widget.get_by_role("dialog")).to_contain_text("Step forward")
    keyboard.press("Escape")
    expect(widget.get_by_label("Graph", exact=True)).to_be_focused()
    widget.focus()
    for key in ("Tab", "Enter", "ArrowDown"):
        keyboard.press(key)
    expect(widget.get_by_role("button", name="Open another model…")).to_be_focused()
    keyboard.press("Escape")
    height = widget.get_by_label("H", exact=True)
    for _ in range(30):
        if not height.evaluate("field => field.matches(':focus')"):
            keyboard.press("Tab")
    keyboard.type("96\n")
    expect(widget.get_by_label("Shape of image")).to_have_value("[batch, 3, 96, W]")
    for key in ("Escape", "t", "3"):
        keyboard.press(key)
    expect(widget.get_by_role("tabpanel", name="Problems")).to_be_visible()
    expect(widget.locator(".sd-why")).to_contain_text("Running at H=96")
    expect(lab.page.locator(".jp-Cell")).to_have_count(1)
    expect(lab.page.locator(".jp-CodeCell")).to_have_count(1)


def test_it_follows_the_theme_and_fits_900_pixels(lab):
    widget = lab.run(YOLO + "s.go(position=3); d")
    size = lab.page.viewport_size
    assert brightness(widget, ".ss-paper", "fill") > 0.9 > 0.2 > brightness(widget, ".sd-title", "color")
    try:
        lab.theme("Dark")
        lab.page.set_viewport_size({**size, "width": 900})
        open_tab(widget, "Sizes")
        expect(widget.locator(".ss-sizes-area")).to_be_visible()
        assert brightness(widget, ".ss-paper", "fill") < 0.2 < 0.8 < brightness(widget, ".sd-title", "color")
        assert brightness(widget, ".sd-toolbar", "backgroundColor") < 0.2
        expect(widget.locator(".ss-current")).to_be_in_viewport(ratio=0.9)
        parts = widget.locator(".sd-content, .sd-toolbar, .sd-sidebar, .sd-scroll, .sd-graph-bar, .sd-page")
        spilling = "parts => parts.filter(p => p.scrollWidth > p.clientWidth + 1).map(p => p.className)"
        assert parts.evaluate_all(spilling) == []
        narrow = widget.locator(".sd-stage").bounding_box()["width"]
        press(widget, "Hide the sidebar")
        assert widget.locator(".sd-stage").bounding_box()["width"] > narrow + 150 > 400
    finally:
        lab.page.set_viewport_size(size)
        lab.theme("Light")


def test_markup_in_names_is_shown_as_text_everywhere(lab):
    path = save(hostile(), lab.folder / "<img src=x onerror=a>.onnx")
    widget = lab.run(f"d = shapestep.debug({path.name!r}); s = d.session; s.go(position=1); d")
    expect(widget.locator(".ss-current > title")).to_contain_text(HOSTILE)
    expect(widget.locator(".ss-input .ss-title")).to_have_text(f"{HOSTILE} in")
    expect(widget.locator(".sd-node-head")).to_contain_text(HOSTILE)
    expect(widget.locator(".sd-input")).to_contain_text(f"{HOSTILE} in")
    expect(widget.locator(".sd-model")).to_contain_text("<img src=x")
    widget.get_by_label("Find a node").fill("<img")
    expect(widget.get_by_role("option").filter(has_text=HOSTILE)).to_have_count(3)
    lab.page.keyboard.press("Escape")
    press(widget, "Break on this node")
    press(widget, "Breakpoints")
    expect(widget.locator(".sd-dropdown")).to_contain_text(HOSTILE)
    open_tab(widget, "Tensors")
    expect(widget.locator(".ss-tensor-name")).to_have_text(f"{HOSTILE} out")
    widget.locator("button.sd-dim").last.click()
    expect(widget.locator(".sd-answer")).to_contain_text(HOSTILE)
    lab.execute("s.go('passes', 1)")
    press(widget, "Both")
    expect(widget.locator(".sd-line.sd-removed").last).to_contain_text("<img src=x")
    enter(widget, "n", "5")
    open_tab(widget, "Problems")
    expect(widget.locator(".sd-problem")).to_contain_text("<img src=x onerror=…>")
    expect(lab.page.locator(".jp-OutputArea img:not([src^='data:'])")).to_have_count(0)


def test_long_work_shows_progress_and_can_be_cancelled(lab):
    path = save(residual_chain(6000), lab.folder / "long.onnx")
    widget = lab.run(f"""
import time

@shapestep.rewrite(on="Relu")
def dawdle(op, facts):
    time.sleep(0.01)
    return shapestep.Declined("it only takes time")

d = shapestep.debug({path.name!r}); d.session.set_passes(dawdle); d""")
    press(widget, "Passes")
    expect(widget.locator(".sd-busy progress[value]")).to_be_visible()
    press(widget, "Cancel")
    expect(widget.locator(".sd-busy")).to_have_count(0)
    press(widget, "Step forward")
    expect_position(widget, 1)
    assert lab.value("[d.session.phase, d.close()][0]") == "shapes"
