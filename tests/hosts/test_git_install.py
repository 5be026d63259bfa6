import shutil

import pytest

from shapestep.examples import EXAMPLES
from support.installed import ROOT, double_click, lab_with
from support.lab import expect_position, press


def test_the_double_click_comes_with_an_install_from_a_git_url(has_browser, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    with lab_with(f"git+{ROOT.as_uri()}", tmp_path) as lab:
        shutil.copy(EXAMPLES["yolo"].path, lab.folder)
        widget = double_click(lab, "yolo.onnx")
        press(widget, "Step forward")
        expect_position(widget, 1)
