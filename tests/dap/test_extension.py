import json
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

# Activates the extension on a stand-in for VS Code's API, and prints the command that it would start.
HOST = """
const [folder, given] = [process.argv[1], JSON.parse(process.argv[2])];
const environments = {
  getActiveEnvironmentPath: () => given.chosen,
  resolveEnvironment: async (fsPath) => ({ executable: { uri: { fsPath } } }),
};
const start = (type, factory) => factory
  .createDebugAdapterDescriptor({ configuration: { python: given.launch } })
  .then((started) => started.command, (error) => error.message)
  .then((result) => console.log(JSON.stringify(result)));
const vscode = {
  commands: { registerCommand() {} },
  debug: { registerDebugAdapterDescriptorFactory: start, registerDebugConfigurationProvider() {},
           onDidStartDebugSession() {} },
  window: { registerCustomEditorProvider() {} },
  extensions: { getExtension: () => ({ activate: async () => ({ environments }) }) },
  languages: { registerEvaluatableExpressionProvider() {} },
  workspace: { getConfiguration: (section) => ({ get: (key) => given[`${section}.${key}`] }) },
  DebugAdapterExecutable: class { constructor(python, args) { this.command = [python, ...args]; } },
};
const Module = require("node:module"), load = Module._load;
Module._load = (name, ...rest) => (name === "vscode" ? vscode : load(name, ...rest));
require(folder).activate({ subscriptions: [] });
"""


def started(extension, choices):
    return json.loads(subprocess.check_output(["node", "-e", HOST, extension, json.dumps(choices)]))


def test_the_extension_packs_without_its_tools(extension, tmp_path):
    vsix = tmp_path / "shapestep.vsix"
    subprocess.run(["npm", "run", "package", "--", "--out", vsix], cwd=extension, check=True, input=b"")
    with zipfile.ZipFile(vsix) as packed:
        names = {name.removeprefix("extension/") for name in packed.namelist() if "/" in name}
        manifest = json.loads(packed.read("extension/package.json"))
    assert names == {
        "package.json",
        "readme.md",
        "extension.js",
        "listing.tmLanguage.json",
        "tabs.js",
        "webview.css",
        "webview.mjs",
    }
    assert manifest["version"] == metadata.version("shapestep")


def test_the_lock_file_names_no_registry(extension):
    packages = json.loads((extension / "package-lock.json").read_text())["packages"]
    assert not any("resolved" in package for package in packages.values())


@pytest.mark.parametrize(
    "choices",
    [
        {"launch": sys.executable, "shapestep.python": "other", "chosen": "other"},
        {"shapestep.python": sys.executable, "chosen": "other"},
        {"chosen": sys.executable, "python.defaultInterpreterPath": "other"},
    ],
)
def test_it_starts_the_python_that_the_user_chose(extension, choices):
    assert started(extension, choices) == [sys.executable, "-P", "-m", "shapestep", "dap"]


def test_a_tilde_is_the_home_folder(extension, monkeypatch):
    monkeypatch.setenv("HOME", str(Path(sys.executable).parent))
    assert started(extension, {"launch": f"~/{Path(sys.executable).name}"})[0] == sys.executable


def test_a_python_that_cannot_start_is_explained(extension, tmp_path):
    assert "Python: Select Interpreter" in started(extension, {"chosen": str(tmp_path / "python")})
