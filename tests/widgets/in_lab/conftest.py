import importlib.util
import os

import pytest

from support.lab import chromium, running_lab


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory):
    """It ends with this package, since a thread holds only one Playwright and other tests start theirs."""
    if not (chromium() and importlib.util.find_spec("playwright")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium and playwright")
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.execute("import shapestep")
        yield lab


@pytest.fixture
def lab(shared_lab):
    """JupyterLab, in which a test may cause no console error and no outside request."""
    shared_lab.complaints.clear()
    yield shared_lab
    assert shared_lab.complaints == []
