"""A debugger for the shapes of neural-network graphs."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name in ("Model", "load"):
        return getattr(importlib.import_module("shapestep.model"), name)
    raise AttributeError(name)
