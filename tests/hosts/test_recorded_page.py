"""A recorded page, opened from a file in a browser with no network."""

import base64
import gzip
import json
import re
import zipfile

import numpy as np
import onnx
import pytest

import shapestep
from support.lab import browser_page, expect, expect_position, press
from support.onnx_files import parse
from support.widgets import HOSTILE, hostile, looping


@pytest.fixture(scope="module")
def browser(has_browser):
    with browser_page() as page:
        page.context.set_offline(True)
        yield page


@pytest.fixture
def show(browser, tmp_path):
    """Records a debugger and opens the page, which may make no request and no error."""
    complaints = []
    listeners = {
        "request": lambda request: (
            request.url.startswith(("file:", "blob:")) or complaints.append(request.url)
        ),
        "pageerror": lambda error: complaints.append(str(error)),
        "console": lambda line: line.type == "error" and complaints.append(line.text),
    }
    for event, listener in listeners.items():
        browser.on(event, listener)

    def show(debugger, **options):
        debugger.record(tmp_path / "page.html", **options)
        browser.goto((tmp_path / "page.html").as_uri())
        return browser.locator(".sd-root")

    yield show
    for event, listener in listeners.items():
        browser.remove_listener(event, listener)
    assert complaints == []


def recording_in(page):
    packed = re.search('type="application/gzip">([^<]*)', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))["recording"]


def test_it_opens_at_the_step_and_switches_to_sizes_that_work(show):
    debugger = shapestep.debug("example:yolo")
    debugger.session.override(dims={"batch": 1, "H": 250, "W": 256})
    widget = show(debugger, sizes=[{"H": 256}], steps=10)
    expect(widget.locator(".sd-inspector")).to_contain_text("Concat '/Concat' cannot")
    press(widget, "Passes")
    expect(widget.get_by_role("alert")).to_contain_text("invalid at these sizes")

    widget.page.get_by_label("Recorded sizes").select_option("batch=1, H=256, W=256")
    expect(widget.locator(".sd-inspector")).to_contain_text("32, 32 end to end on axis 1, making 64")
    press(widget, "Passes")
    press(widget, "Step forward")
    expect(widget.locator(".sd-inspector")).to_contain_text("Rewrite 1")

    press(widget, "Shapes")
    press(widget, "To the end")
    press(widget, "Step forward")
    expect(widget.get_by_role("alert")).to_contain_text("only the steps around")


def test_what_needs_python_is_disabled_and_says_so(show):
    widget = show(shapestep.debug(looping()), sizes=[])
    for control in (
        widget.get_by_role("button", name="Run", exact=True),
        widget.get_by_label("n", exact=True),
    ):
        expect(control).to_be_disabled()
        expect(control).to_have_attribute("title", re.compile("needs Python"))


def test_it_steps_into_a_loop_and_a_click_goes_to_a_node(show):
    widget = show(shapestep.debug(looping()), sizes=[])
    press(widget, "Step forward")
    press(widget, "Step into the subgraph")
    expect(widget.locator(".ss-box", has_text="Add")).to_be_visible()
    press(widget, "Step out")
    widget.locator(".ss-box", has_text="Sqrt").click()
    expect_position(widget, 4)


def test_a_hostile_name_stays_text(show):
    model = hostile()
    model.graph.name = "</script></title><img src=x>"
    widget = show(shapestep.debug(model))
    press(widget, "Step forward")
    expect(widget.locator(".sd-inspector")).to_contain_text(HOSTILE)
    expect(widget.page.locator("img[src=x]")).to_have_count(0)


def dense():
    """Its weights begin with digits that nothing else has, and it fails unless n is 2."""
    model = parse("""
        g (float[n, 4] secret_x) => (float[8] y) <int64[1] target = {8}> {
            [secret_layer] product = MatMul(secret_x, matrix)
            biased = Add(product, bias)
            same = Identity(biased)
            y = Reshape(same, target)
        }""")
    for name, shape in {"matrix": (4, 4), "bias": (4,)}.items():
        weights = (0.7341 + np.arange(np.prod(shape)).reshape(shape)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def test_it_holds_no_weights_and_no_path(tmp_path):
    onnx.save(dense(), tmp_path / "dense.onnx")
    shapestep.debug(tmp_path / "dense.onnx").record(tmp_path / "page.html")
    text = json.dumps(recording_in((tmp_path / "page.html").read_text()))
    assert "secret_layer" in text
    assert ".734" not in text
    assert str(tmp_path) not in text


def test_a_private_reports_page_is_scrambled_and_the_report_still_replays(tmp_path):
    shapestep.load(dense()).override(dims={"n": 3}).report(tmp_path / "bug.zip", private=True, record=True)
    with zipfile.ZipFile(tmp_path / "bug.zip") as archive:
        text = json.dumps(recording_in(archive.read("steps.html").decode()))
        assert b"<script" not in archive.read("report.html")
    assert "Reshape" in text
    assert "secret" not in text
    assert shapestep.replay(tmp_path / "bug.zip").reproduces


def test_yamnet_takes_under_3_mb(tmp_path):
    shapestep.debug("example:yamnet").record(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 3_000_000
