import importlib.util
import os

import pytest

from support.lab import chromium


@pytest.fixture(scope="session")
def has_browser():
    if not (chromium() and importlib.util.find_spec("playwright")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium and playwright")
