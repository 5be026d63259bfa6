"""Which of the paths in a model an editor may be told to open."""

import os
from pathlib import Path


def python_file_in(workspace: str, path: str) -> Path | None:
    """The Python file at a path from a model, only if it lies inside the workspace, links included."""
    try:
        root = Path(os.path.abspath(os.path.expanduser(workspace)))
        if root in (Path(root.anchor), Path.home()):  # Where an editor with no open folder starts us.
            return None
        stated = Path(os.path.normpath(root / path))
        # Compare as text first: on Windows, merely resolving a network path contacts its host.
        if not (stated.is_relative_to(root) or stated.is_relative_to(root.resolve())):
            return None
        real = stated.resolve()
        is_inside = real.is_relative_to(root.resolve()) and real.suffix == ".py" and real.is_file()
    except (OSError, ValueError, RuntimeError):
        return None
    return stated if is_inside else None
