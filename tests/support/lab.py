"""A real JupyterLab in a real Chromium, with every outside request refused."""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

PATIENCE = 90
"""Seconds. Only a failing test waits this long."""

_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}

_RUN_CELL = """async ([source, fresh]) => {
  const notebook = window.jupyterapp.shell.currentWidget.content, cells = notebook.model.sharedModel;
  const count = cells.cells.length;
  cells.insertCell(count, {cell_type: "code", source});
  if (fresh) cells.deleteCellRange(0, count);
  notebook.activeCellIndex = cells.cells.length - 1;
  await notebook.activeCell.ready;
  await window.jupyterapp.commands.execute("notebook:run-cell");
  // The notebook may take the focus back in the next frame.
  await new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame));
  return cells.cells.at(-1).getOutputs();
}"""

_EVALUATE = """async (code) => {
  const kernel = window.jupyterapp.shell.currentWidget.sessionContext.session.kernel;
  const future = kernel.requestExecute({code, store_history: false});
  let text = "";
  future.onIOPub = (message) => (text += message.content.name === "stdout" ? message.content.text : "");
  const {content} = await future.done;
  if (content.status !== "ok") throw new Error(`${content.ename}: ${content.evalue}`);
  return text;
}"""


def chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Lab:
    """One page with one notebook. `complaints` gathers console errors and requests to other hosts."""

    def __init__(self, page, address, token, folder):
        self.page, self.folder, self.complaints = page, folder, []
        self._address, self._token, self._numbers = address, token, count()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", lambda line: line.type == "error" and self.complaints.append(line.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.route(re.compile(f"^(?!blob:|data:|{re.escape(address)}/)"), self._refuse)

    def _refuse(self, route):
        self.complaints.append(f"outside request: {route.request.url}")
        route.abort()

    def open(self, name):
        self.page.goto(f"{self._address}/lab/tree/{name}?token={self._token}")
        wait_for_kernel(self.page)
        self.page.evaluate("window.jupyterapp.restored.then(() => window.jupyterapp.shell.collapseLeft())")

    def command(self, name, **args):
        self.page.evaluate(
            "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }", [name, args]
        )

    def run(self, source, *, fresh=True):
        """Run a new cell, by default in place of all others, and return the widgets that it shows."""
        outputs = self.page.evaluate(_RUN_CELL, [source, fresh])
        errors = [line for output in outputs for line in output.get("traceback", ())]
        assert not errors, "\n".join(errors)
        widgets = self.page.locator(".jp-CodeCell").nth(self.page.locator(".jp-CodeCell").count() - 1)
        widgets = widgets.locator(".sd-root")
        widgets.first.locator(".sd-content:not([hidden]), .sd-opener").first.wait_for()
        return widgets

    def execute(self, code):
        """Run code in the notebook's kernel, outside any cell, and return what it prints."""
        return self.page.evaluate(_EVALUATE, code)

    def value(self, expression):
        return json.loads(self.execute(f"print(__import__('json').dumps({expression}))"))

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_function(f"document.body.dataset.jpThemeName === 'JupyterLab {name}'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")


@contextmanager
def running_lab(folder: Path, *, width=1400, height=1000, scale=1):
    with jupyter_server(folder) as (address, token), browser_page(width, height, scale) as page:
        lab = Lab(page, address, token, folder)
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": []}
        (folder / "test.ipynb").write_text(json.dumps(notebook))
        lab.open("test.ipynb")
        lab.complaints.clear()  # What JupyterLab says as it starts is not about us.
        yield lab


@contextmanager
def browser_page(width=1400, height=1000, scale=1):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()


def refuse_other_hosts(page, address):
    page.context.route(re.compile(f"^(?!blob:|data:|{re.escape(address)}/)"), lambda route: route.abort())


@contextmanager
def jupyter_server(folder, program=("jupyterlab",)):
    home = folder / ".jupyter"
    for plugin, settings in _SETTINGS.items():
        path = home / "settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    port = free_port()
    address, token = f"http://127.0.0.1:{port}", secrets.token_hex(16)
    folders = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    environment = {**os.environ, **{name: str(home / sub) for name, sub in folders.items()}}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"),
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with serving([sys.executable, "-m", *program, *options], f"{address}/api", folder, environment):
        yield address, token


def wait_for_kernel(page):
    """Until then a key that runs a cell may be lost, even if the toolbar says idle."""
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, url, folder, environment=None):
    """A server's process, from when it answers at `url`."""
    with (folder / ".server.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        _wait_for(server, url, folder / ".server.log")
        yield
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        with suppress(ProcessLookupError):  # code-server's launcher leaves its children behind.
            os.killpg(server.pid, signal.SIGKILL)


def _wait_for(server, url, log):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return opener.open(url, timeout=5).close()
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"The server did not start:\n{log.read_text()}")


def expect(subject):
    """Playwright's assertions, which wait, with our patience."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE * 1000)
    return expect(subject)


def press(widget, name):
    widget.get_by_role("button", name=name, exact=True).click()


def enter(widget, label, text):
    field = widget.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")


def open_tab(widget, name):
    widget.get_by_role("tab", name=name).click()


def expect_position(widget, position):
    expect(widget.get_by_role("slider", name="Timeline")).to_have_attribute("aria-valuenow", str(position))


def upload(widget, button, path):
    with widget.page.expect_file_chooser() as chooser:
        press(widget, button)
    chooser.value.set_files(path)


def download(widget, button):
    with widget.page.expect_download() as saved:
        press(widget, button)
    return Path(saved.value.path())
