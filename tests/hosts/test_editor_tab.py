"""The front end in a real VS Code."""

import shutil

import pytest

import shapestep
from shapestep.examples import EXAMPLES
from support.code_server import running_code_server
from support.lab import enter, expect, expect_position, press


@pytest.fixture
def folder(has_browser, tmp_path):
    (tmp_path / "workspace").mkdir()
    shutil.copy(EXAMPLES["yolo"].path, tmp_path / "workspace")
    return tmp_path


def test_a_model_opens_in_a_tab_with_the_editors_theme(folder):
    with running_code_server(folder, settings={"workbench.colorTheme": "Default Dark Modern"}) as editor:
        editor.file("yolo.onnx").click()
        widget = editor.widget
        press(widget, "Step forward")
        expect_position(widget, 1)
        enter(widget, "H", "250")
        expect(widget).to_contain_text("Concat '/Concat' cannot")
        background = editor.page.locator(".part.editor .content").first.evaluate(
            "element => getComputedStyle(element).backgroundColor"
        )
        expect(widget).to_have_css("background-color", background)


def test_the_graph_follows_a_debug_session_and_a_click_goes_to_the_line(folder):
    with running_code_server(folder) as editor:
        page = editor.page
        editor.file("yolo.onnx").click(button="right")
        page.get_by_role("menuitem", name="Debug Model").click(delay=200)
        current, stack = editor.widget.locator(".ss-current"), page.locator(".debug-call-stack")
        expect(stack).to_contain_text("step 0 of")
        for step in (1, 2, 3):
            page.get_by_role("button", name="Step Over").click()
            expect(stack).to_contain_text(f"step {step} of")
        ops = [node.op for node in shapestep.load("example:yolo").module.graph.nodes]
        expect(current).to_contain_text(ops[2])
        editor.widget.locator(".ss-box", has_text=ops[0]).first.click()
        line = page.locator(".view-line", has_text=f"= {ops[0]}(").first
        top = line.evaluate("element => element.style.top")
        expect(page.locator(f'.view-overlays > div[style*="top:{top}"] > .current-line')).to_be_attached()


def test_nothing_starts_in_an_untrusted_workspace(folder):
    python = folder / "python"
    python.write_text(f"#!/bin/sh\ntouch '{folder}/started'\n")
    python.chmod(0o755)
    with running_code_server(folder, is_trusted=False, settings={"shapestep.python": str(python)}) as editor:
        expect(editor.page.locator(".statusbar")).to_contain_text("Restricted Mode")
        editor.file("yolo.onnx").click()
        expect(editor.page.locator(".editor-instance")).to_have_attribute("data-mode-id", "plaintext")
    assert not (folder / "started").exists()
