"""The debugger for one file, in a tab of its own."""

from __future__ import annotations

from collections.abc import Callable

from shapestep_widgets import assets
from shapestep_widgets.protocol import SECTIONS
from shapestep_widgets.server import Connection, Server
from shapestep_widgets.view_state import Json


def front_end() -> Json:
    """The first message to a tab. Its host ships no front end, so the two sides are always of one version."""
    return {"assets": {"script": assets.script("hosts/standalone.js"), "styles": assets.styles()}}


class Document:
    """It outlives its page: after a reload, the new page finds the debugger as the old one left it."""

    def __init__(self, path: str | None, send: Callable[[Json], None]) -> None:
        self._unopened = path
        self._server = Server()
        self._connection = Connection(tuple(SECTIONS), send)
        self._server.connections.append(self._connection)

    def redirect(self, send: Callable[[Json], None]) -> None:
        self._connection.send = send

    def receive(self, request: Json) -> None:
        # Only now is there a page to show progress, or why the file does not open.
        if request["command"] == "hello" and (path := self._unopened) is not None:
            self._unopened, self._connection.sent = None, {}
            request = {**request, "command": "load", "args": {"source": path}}
        self._server.receive(self._connection, request)
