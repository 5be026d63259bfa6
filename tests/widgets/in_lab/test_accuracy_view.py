"""The Accuracy tab in JupyterLab."""

from pathlib import Path

from support.lab import expect, open_tab

CASES = Path(__file__).parents[2] / "compare/cases"


def test_the_culprit_is_plotted_coloured_listed_and_shown_beside_its_twin(lab):
    good, bad = (str(CASES / f"shared_scale{kind}.onnx") for kind in (".good", ""))
    widget = lab.run(f"d = shapestep.debug({good!r}); d.diff({bad!r}); d")
    open_tab(widget, "Accuracy")
    widget.get_by_role("button", name="Measure against").click()
    expect(widget.get_by_role("img", name="Error against depth")).to_be_visible()
    expect(widget.get_by_role("img", name="its twin")).to_contain_text("difference")
    expect(widget.locator(".sd-amount").first).to_contain_text("dB")
    widget.get_by_role("row").filter(has_text="Relu_1").click()
    expect(widget.get_by_text("Relu_1_o0").last).to_be_in_viewport()
    expect(widget.get_by_role("row").filter(has_text="Relu_1")).to_have_attribute("aria-current", "true")
    widget.get_by_label("Colour").select_option("")
    expect(widget.locator(".sd-amount")).to_have_count(0)
