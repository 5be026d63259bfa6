import importlib.util
import os

import pytest


@pytest.fixture(scope="session")
def torch():
    if not importlib.util.find_spec("torch"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the torch extra")
    return importlib.import_module("torch")
