import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from shapestep import Builder
from support.editor import Editor


@pytest.fixture(scope="session")
def extension():
    """The extension's folder, with its Node packages installed."""
    folder = Path(__file__).parents[2] / "widgets" / "vscode"
    if not (shutil.which("node") and (folder / "node_modules" / "@vscode").is_dir()):
        lacking = "needs Node.js 20 and `npm ci --prefix widgets/vscode`"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(lacking)
    return folder


@pytest.fixture(scope="session")
def editor(extension):
    """One adapter serves all the tests, each of which launches anew."""
    shapestep = shutil.which("shapestep", path=sysconfig.get_path("scripts"))
    with subprocess.Popen(
        ["node", Path(__file__).with_name("relay.js"), shapestep],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        env={**os.environ, "NODE_PATH": str(extension / "node_modules")},
    ) as relay:
        editor = Editor(relay)
        assert editor.ask("initialize", adapterID="shapestep")["supportsStepBack"]
        yield editor


@pytest.fixture
def saved(tmp_path):
    def save(model):
        model.save(tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def pairs(saved):
    """Groups its input in pairs and takes the logarithm, by way of two Identity nodes that a pass removes."""
    g = Builder()
    x = g.op("Identity", g.op("Identity", g.input("x", ["n"])).named("once")).named("twice")
    return saved(g.build(y=g.op("Log", x.reshape(-1, 2).named("pairs"))))


@pytest.fixture
def loop(saved):
    """Doubles its input as many times as it is told to."""
    g = Builder()
    x, turns = g.input("x", [2]), g.input("turns", [], "int64")
    doubled = g.op("Loop", turns, True, x, body=lambda turn, go, value: (go, (value * 2).named("doubled")))
    return saved(g.build(y=doubled.reshape(2)))
