"""The Accuracy tab, through the messages that a browser sends."""

from pathlib import Path

import pytest

import shapestep
from shapestep_widgets.server import Server
from support.widgets import Browser

CASES = Path(__file__).parents[1] / "compare/cases"


@pytest.mark.parametrize("order", [1, -1], ids=["float opened", "quantized opened"])
def test_the_culprit_is_shown_until_the_sizes_change(order):
    opened, other = [CASES / "shared_scale.good.onnx", CASES / "shared_scale.onnx"][::order]
    server = Server(shapestep.load(opened).session())
    browser = Browser(server)
    browser.do("show_tab", name="accuracy")
    assert "Choose the other model" in str(browser.state["tool"])
    browser.do("diff_with", source=str(other))
    browser.do("measure_accuracy")
    findings, _ = browser.state["tool"]["blocks"][0]["columns"]
    table = next(block for block in findings if block and block["kind"] == "table")
    assert table["rows"][0][0] == "Concat_7" and "two ranges" in table["rows"][0][-1]
    assert server.view_state.selected.op == "Concat" and "difference, ±" in str(browser.state["tool"])
    browser.do("choose_layer", tensor="Relu_1_o0")
    assert server.view_state.selected.op == "Relu"
    server.view_state.session.override(dims={"H": 8})
    assert "Measure again" in browser.ask("choose_layer", tensor="Relu_1_o0")["error"]["message"]
    server.close()
