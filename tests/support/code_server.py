"""A real VS Code, as code-server in Chromium, with the extension installed."""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.lab import PATIENCE, browser_page, chromium, free_port, refuse_other_hosts, serving

EXTENSION = Path(__file__).parents[2] / "widgets" / "vscode"
_SETTINGS = {
    "shapestep.python": sys.executable,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "telemetry.telemetryLevel": "off",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "security.workspace.trust.startupPrompt": "never",
}


class CodeServer:
    def __init__(self, page, workspace):
        self.page, self.workspace = page, workspace

    def command(self, title):
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.page.locator(".quick-input-list .monaco-list-row", has_text=title).first.click()

    def file(self, name):
        return self.page.locator(".explorer-folders-view").get_by_role("treeitem", name=name)

    @property
    def widget(self):
        """The front end in the tab that was opened last."""
        return (
            self.page.locator("iframe.webview")
            .last.content_frame.frame_locator("#active-frame")
            .locator(".sd-root")
        )


@contextmanager
def running_code_server(folder, *, is_trusted=True, settings=None, **window):
    """Its workspace is `folder / "workspace"`."""
    if not (chromium() and shutil.which("code-server")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium and code-server")
    workspace, data, extensions = folder / "workspace", folder / "data", folder / "extensions"
    workspace.mkdir(exist_ok=True)
    for scope in ("User", "Machine"):  # A remote window reads `shapestep.python` from the second alone.
        (data / scope).mkdir(parents=True)
        (data / scope / "settings.json").write_text(json.dumps(_SETTINGS | (settings or {})))
    shutil.copytree(EXTENSION, extensions / "shapestep", ignore=shutil.ignore_patterns("node_modules"))
    host = f"127.0.0.1:{free_port()}"
    command = [
        *("code-server", "--auth=none", f"--bind-addr={host}", f"--config={folder / 'config.yaml'}"),
        *(f"--user-data-dir={data}", f"--extensions-dir={extensions}"),
        *("--disable-telemetry", "--disable-update-check", *["--disable-workspace-trust"] * is_trusted),
    ]
    environment = {**os.environ, "EXTENSIONS_GALLERY": "{}"}
    with serving(command, f"http://{host}/healthz", folder, environment), browser_page(**window) as page:
        refuse_other_hosts(page, f"http://{host}")
        page.goto(f"http://{host}/?folder={workspace}")
        page.locator(".explorer-folders-view").wait_for()
        _wait_for_extensions(page, data)
        yield CodeServer(page, workspace)


def _wait_for_extensions(page, data):
    """The window shows before them, and until then a model would open as text."""
    for _ in range(4 * PATIENCE):
        if any(
            "Eager extensions activated" in log.read_text() for log in data.glob("logs/*/*/remoteexthost.log")
        ):
            return
        page.wait_for_timeout(250)
    raise TimeoutError("VS Code did not start its extensions")
