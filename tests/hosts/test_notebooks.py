"""The widget in notebook programs other than JupyterLab, and `shapestep lab MODEL`."""

import json
import sys
import threading

import pytest

import shapestep
from shapestep.session.script import notebook_of
from support.lab import (
    browser_page,
    expect,
    expect_position,
    free_port,
    jupyter_server,
    press,
    refuse_other_hosts,
    running_lab,
    serving,
    wait_for_kernel,
)

LIKE_COLAB = """
import sys, threading, types, ipywidgets
output = types.SimpleNamespace(enable_custom_widget_manager=lambda: None)
sys.modules["google.colab"] = types.SimpleNamespace(output=output)
send = ipywidgets.Widget.send
def send_unless_in_background(self, *args, **kwargs):
    if threading.current_thread().name != "shapestep":
        send(self, *args, **kwargs)
ipywidgets.Widget.send = send_unless_in_background
"""

MARIMO = """
import marimo
app = marimo.App()

@app.cell
def _():
    import shapestep
    shapestep.debug("example:yolo")
    return
"""


@pytest.fixture
def folder(has_browser, tmp_path):
    notebook = notebook_of(shapestep.load("example:yolo").session())
    (tmp_path / "yolo.ipynb").write_text(json.dumps(notebook))
    return tmp_path


def steps_in(page):
    widget = page.locator(".sd-root")
    expect(widget.locator(".ss-box").first).to_be_visible()
    press(widget, "Step forward")
    expect_position(widget, 1)


def test_notebook_7(folder):
    pytest.importorskip("notebook")
    program = ["notebook", "--JupyterNotebookApp.expose_app_in_browser=True"]
    with jupyter_server(folder, program) as (address, token), browser_page() as page:
        refuse_other_hosts(page, address)
        page.goto(f"{address}/notebooks/yolo.ipynb?token={token}")
        wait_for_kernel(page)
        page.locator(".jp-CodeCell .cm-content").press("Control+Enter")
        steps_in(page)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("voila", "yolo.ipynb --no-browser --Voila.ip=127.0.0.1 --port={}"),
        ("marimo", "run app.py --headless --host=127.0.0.1 --port={}"),
    ],
    ids=["voila", "marimo"],
)
def test_apps(folder, program, words):
    pytest.importorskip(program)
    (folder / "app.py").write_text(MARIMO)
    port = free_port()
    address, command = (
        f"http://127.0.0.1:{port}",
        [sys.executable, "-m", program, *words.format(port).split()],
    )
    with serving(command, address, folder), browser_page() as page:
        refuse_other_hosts(page, address)
        page.goto(address)
        steps_in(page)


def test_a_kernel_that_drops_what_the_worker_sends_is_polled(folder):
    with running_lab(folder) as lab:
        lab.execute(LIKE_COLAB)
        widget = lab.run("import shapestep; d = shapestep.debug('example:yolo'); d")
        steps_in(lab.page)
        lab.execute("d.session.go('shapes', 5)")
        expect_position(widget, 5)


def test_when_polled_every_message_leaves_while_a_request_is_handled(monkeypatch):
    monkeypatch.setattr("shapestep_widgets.debugger.needs_polling", lambda: True)
    sent = []
    monkeypatch.setattr(
        "ipywidgets.Widget.send", lambda _, message: sent.append((threading.current_thread(), message))
    )
    debugger = shapestep.debug("example:yolo")
    debugger._handle_custom_msg({"id": 1, "command": "hello"}, [])
    while sent[-1][1]["flushed"]["is_busy"]:
        debugger._handle_custom_msg({"command": "poll"}, [])
    assert {thread for thread, _ in sent} == {threading.current_thread()}
    assert [message["state"]["model"]["name"] for _, message in sent if message.get("id") == 1] == ["yolo"]


def test_lab_with_a_model_lands_in_the_running_debugger(folder, monkeypatch):
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR"):
        monkeypatch.setenv(name, str(folder / name))
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    words = (
        f"lab --no-browser example:yolo --port {port} --dim H=64 --IdentityProvider.token=t --ip=127.0.0.1"
    )
    with (
        serving([sys.executable, "-m", "shapestep", *words.split()], f"{address}/api", folder),
        browser_page() as page,
    ):
        refuse_other_hosts(page, address)
        page.goto(f"{address}/?token=t")
        expect(page.locator(".sd-root").get_by_label("H", exact=True)).to_have_value("64")
