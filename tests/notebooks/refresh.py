"""Runs the lessons and stores their outputs: `python tests/notebooks/refresh.py [NOTEBOOK...]`."""

import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

LESSONS = Path(__file__).parents[2] / "notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    metadata = notebook.metadata.copy()
    with tempfile.TemporaryDirectory() as folder:
        options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
        NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [lasting(each) for each in cell.outputs if WIDGET not in each.get("data", {})]
    nbformat.write(notebook, path)


def lasting(output):
    """Without what differs from run to run, and with a picture only once."""
    data = output.get("data", {})
    if "text/html" in data:
        data["text/html"] = re.sub(r" ss-snapshot-\w+", "", data["text/html"])
        data.pop("image/svg+xml", None)
    return output


if __name__ == "__main__":
    for lesson in sys.argv[1:] or sorted(LESSONS.glob("*.ipynb")):
        refresh(lesson)
