"""What runs in the kernel of a JupyterLab tab."""

from __future__ import annotations

import os

import comm

from shapestep_widgets.hosts.document import Document, front_end
from shapestep_widgets.view_state import Json

_documents: dict[str | None, Document] = {}


def listen() -> None:
    comm.get_comm_manager().register_target("shapestep.document", _connect)


def _connect(line: comm.base_comm.BaseComm, opening: Json) -> None:
    file = opening["content"]["data"]["file"]
    if file not in _documents:
        _documents[file] = Document(file and os.path.abspath(file), line.send)
    document = _documents[file]
    document.redirect(line.send)
    line.on_msg(lambda message: document.receive(message["content"]["data"]))
    line.send(front_end())
