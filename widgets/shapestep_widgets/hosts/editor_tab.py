"""What an editor starts for a tab: `python -m shapestep_widgets.hosts.editor_tab MODEL`, in lines of JSON."""

from __future__ import annotations

import json
import sys

from shapestep.dap.server import take_stdio
from shapestep_widgets.hosts.document import Document, front_end
from shapestep_widgets.view_state import Json


def serve(path: str) -> None:
    requests, replies = take_stdio()

    def send(message: Json) -> None:
        replies.write(json.dumps(message).encode() + b"\n")
        replies.flush()

    document = Document(path, send)
    for request in map(json.loads, requests):
        if request["command"] == "front_end":
            send(front_end())
        else:
            document.receive(request)


if __name__ == "__main__":
    serve(sys.argv[1])
