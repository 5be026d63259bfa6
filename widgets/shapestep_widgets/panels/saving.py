"""Taking the loaded or the optimized model away: to a path on the kernel's machine, or as a download."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Literal, TypeAlias

from shapestep import Model
from shapestep.errors import UsageError
from shapestep.execute import bytes_text
from shapestep.infer.failures import sizes_text
from shapestep.text import counted
from shapestep_widgets import blocks
from shapestep_widgets.panels.loading import typed_path
from shapestep_widgets.view_state import Json, ViewState, file_stem

Which: TypeAlias = Literal["loaded", "optimized"]

MOST_DOWNLOADED = 300_000_000
"""Bytes. A download is one message of text, and browsers limit a string to 512 MB."""


def _model(view_state: ViewState, which: Which) -> Model:
    session = view_state.now
    if which == "loaded":
        return Model(session.inputs)
    session.log.raise_if_failed()
    return Model(session.inputs.settled(session.log.module_after()))


def _file_name(view_state: ViewState, which: Which) -> str:
    module = view_state.now.module
    return f"{file_stem(module)}{'.optimized' if which == 'optimized' else ''}.{module.format}"


def preview_save(view_state: ViewState, which: Which) -> Json:
    """What would be written, for the user to read first."""
    session, graph = view_state.now, _model(view_state, which).module.graph
    made = (
        f"after {counted(len(session.log.rewrites), 'rewrite')}"
        if which == "optimized"
        else "without the passes"
    )
    sizes = f" Its inputs are fixed at {sizes_text(session.inputs.sizes)}." if session.inputs.sizes else ""
    nodes = counted(sum(1 for _ in graph.all_nodes()), "node")
    return {"name": _file_name(view_state, which), "about": f"The {which} model: {nodes}, {made}.{sizes}"}


def save_model(view_state: ViewState, which: Which, path: str, overwrite: bool = False) -> Json:
    target = Path(typed_path(path.strip() or _file_name(view_state, which))).expanduser().absolute()
    if target.is_file() and not overwrite:
        return {"exists": True, "message": f"{target} exists already."}
    _model(view_state, which).save(target)
    return {"exists": False, "message": f"Saved the {which} model to {target}."}


def download_model(view_state: ViewState, which: Which) -> Json:
    model = _model(view_state, which)
    values = {value for graph in model.module.graph.all_graphs() for value in graph.values.values()}
    size = sum(v.constant.size * v.constant.dtype.itemsize for v in values if v.constant is not None)
    if size > MOST_DOWNLOADED:
        raise UsageError(f"The weights take {bytes_text(size)}, too much to download here. Save to a path.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model.{model.module.format}")
        model.save(path, external_data=False)
        return blocks.download(_file_name(view_state, which), path.read_bytes())


COMMANDS = (preview_save, save_model, download_model)
