"""Opening models from JupyterLab's file browser and Launcher, with shapestep installed from a wheel."""

import shutil

import pytest

import shapestep
from shapestep.examples import EXAMPLES
from support.installed import ROOT, double_click, lab_with, wheel
from support.lab import enter, expect, expect_position, press

KERNELS = """async (count) => {
  const { kernels } = window.jupyterapp.serviceManager;
  for (let left = 300; left > 0; left--) {
    await kernels.refreshRunning();
    if ([...kernels.running()].length === count) break;
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  return [...kernels.running()].length;
}"""


@pytest.fixture(scope="module")
def installed(has_browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with lab_with(wheel(folder), folder) as lab:
        (lab.folder / "my models").mkdir()
        yield lab


@pytest.fixture
def lab(installed):
    """Only the notebook's kernel may outlive a test's tabs."""
    yield installed
    installed.page.evaluate(
        "[...window.jupyterapp.shell.widgets('main')]"
        ".filter((tab) => tab.node.querySelector('.sd-standalone'))"
        ".forEach((tab) => tab.close())"
    )
    assert installed.page.evaluate(KERNELS, 1) == 1


@pytest.mark.parametrize(
    "source",
    [
        *(EXAMPLES[name].path for name in ("yolo", "yamnet", "llama_circle")),
        ROOT / "tests/support/exported/convnet.pt2",
    ],
    ids=lambda path: path.suffix,
)
def test_a_double_click_opens_a_model_and_the_browser_never_gets_its_bytes(lab, source):
    copy = lab.folder / "my models" / f"it's {source.name}"
    shutil.copy(source, copy)
    with lab.page.expect_response(
        lambda reply: source.name in reply.url and "/contents/" in reply.url
    ) as got:
        widget = double_click(lab, f"my models/{copy.name}")
    assert got.value.json()["content"] is None
    press(widget, "Step forward")
    expect_position(widget, 1)
    lab.page.keyboard.press("Control+s")
    press(widget, "Step forward")
    expect_position(widget, 2)
    lab.command("docmanager:save")
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)
    assert copy.read_bytes() == source.read_bytes()
    assert not [*copy.parent.glob(".ipynb_checkpoints/*")]


def test_copy_as_code_leads_into_a_notebook(lab):
    shutil.copy(EXAMPLES["yolo"].path, lab.folder / "my models" / "copied.onnx")
    widget = double_click(lab, "my models/copied.onnx")
    enter(widget, "H", "250")
    expect(widget).to_contain_text("Concat '/Concat' cannot")
    for button in ("Model", "Copy as code", "Open in a notebook"):
        press(widget, button)
    notebook = lab.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")
    expect(notebook.locator(".sd-root")).to_contain_text("Concat '/Concat' cannot")
    lab.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")


def test_a_report_opens_at_its_failure(lab):
    shapestep.load("example:yolo").override(dims={"H": 250}).report(lab.folder / "bug.zip")
    expect(double_click(lab, "bug.zip")).to_contain_text("Concat '/Concat' cannot")


def test_a_file_that_is_no_model_says_so(lab):
    (lab.folder / "empty.onnx").write_bytes(b"")
    widget = double_click(lab, "empty.onnx")
    expect(widget.get_by_label("Path of a model")).to_be_visible()
    lab.page.wait_for_timeout(500)  # A later reply must not take the message away.
    expect(widget.get_by_role("alert")).to_contain_text("empty")


def test_the_launcher_card_takes_a_path_as_the_file_browser_shows_it(lab):
    shutil.copy(EXAMPLES["yolo"].path, lab.folder / "my models" / "typed.onnx")
    lab.command("launcher:create", cwd="my models")
    lab.page.locator(".jp-LauncherCard", has_text="shapestep").click()
    widget = lab.page.locator(".sd-standalone > .sd-root")
    enter(widget, "Path of a model", "my models/typed.onnx")
    expect(widget.get_by_label("H", exact=True)).to_be_visible()


def test_a_reloaded_page_finds_the_debugger_where_it_was(lab):
    shutil.copy(EXAMPLES["yolo"].path, lab.folder / "kept.onnx")
    widget = double_click(lab, "kept.onnx")
    press(widget, "Step forward")
    expect_position(widget, 1)
    lab.page.goto(lab.page.url.split("/lab")[0] + "/lab/tree/kept.onnx")
    expect_position(widget, 1)
