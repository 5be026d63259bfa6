"""Paths as JupyterLab's file browser shows them: from the server's root, and not from the kernel's folder."""

from __future__ import annotations

import os
from pathlib import Path


def located(text: str) -> str:
    """The path itself if it exists, or else the one under the Jupyter server's root if that does."""
    if os.path.exists(os.path.expanduser(text)):
        return text
    under_root = (root / text.lstrip("/") for root in _server_roots())
    return next((str(path) for path in under_root if os.path.exists(path)), text)


def _server_roots() -> list[Path]:
    """The root of the server that started this kernel, if one did."""
    if (parent := os.environ.get("JPY_PARENT_PID")) is None:
        return []
    from jupyter_server.serverapp import list_running_servers

    return [Path(server["root_dir"]) for server in list_running_servers() if str(server["pid"]) == parent]
