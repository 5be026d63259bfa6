"""Our own requests, by which an editor shows the graph beside the listing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapestep.dap.arguments import Arguments
from shapestep.dap.protocol import Client, Json
from shapestep.dap.sources import Sources
from shapestep.session import Session

if TYPE_CHECKING:
    from shapestep_widgets.hosts.follower import Follower

MESSAGE = "shapestep/graph"
"""The request that carries a message of the widget's, and the event that carries one back."""
LOCATE = "shapestep/selectedLine"


class GraphArguments(Arguments):
    message: Json


class GraphView:
    """It costs nothing until the editor sends its first message."""

    def __init__(self, client: Client, sources: Sources) -> None:
        self._client, self._sources = client, sources
        self._session: Session | None = None
        self._follower: Follower | None = None

    def receive(self, given: GraphArguments) -> None:
        if self._follower is None:
            from shapestep_widgets.hosts.follower import Follower

            self._follower = Follower(lambda reply: self._client.event(MESSAGE, **reply))
            self.follow(self._session)
        self._follower.receive(given.message)

    def follow(self, session: Session | None) -> None:
        self._session = session
        if self._follower and session:
            self._follower.follow(session.snapshot())

    def selected_line(self) -> Json:
        """The line of the node that was clicked, counting from 1. Empty if no open listing has it."""
        node = self._follower and self._follower.selected
        if node and self._session:
            for source in reversed(self._sources.of_stack(self._session)):
                if line := source.listing.line_of.get(node.id):
                    return {"source": self._sources.describe(source), "line": line}
        return {}
