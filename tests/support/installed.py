"""shapestep as a user gets it: installed by pip, outside the checkout."""

import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.lab import running_lab

ROOT = Path(__file__).parents[2]


def pip(*words):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *words, *options], check=True)


def wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


@contextmanager
def lab_with(requirement, folder):
    """A JupyterLab whose extension and kernels come from a new install, which is first on their paths."""
    prefix, home = folder / "prefix", folder / "home"
    home.mkdir()
    pip("install", "--ignore-installed", "--no-compile", "--prefix", prefix, requirement)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", sysconfig.get_path("purelib", vars={"base": prefix}))
        patch.setenv("JUPYTER_PATH", str(prefix / "share" / "jupyter"))
        with running_lab(home) as lab:
            assert lab.value("__import__('shapestep').__file__").startswith(str(prefix))
            assert (prefix / "share/jupyter/labextensions/shapestep/package.json").exists()
            yield lab


def double_click(lab, name):
    lab.command("filebrowser:go-to-path", path=str(Path(name).parent).strip("."))
    lab.command("filebrowser:refresh")
    lab.page.locator(".jp-DirListing-itemText").get_by_text(Path(name).name, exact=True).dblclick()
    return lab.page.locator(".jp-MainAreaWidget:not(.lm-mod-hidden) .sd-standalone > .sd-root")
