"""The graph beside an editor's debug session, which follows its steps."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from shapestep.ir import Node
from shapestep.session import Session, SessionView
from shapestep_widgets.debugger import PANELS
from shapestep_widgets.hosts.document import front_end
from shapestep_widgets.server import Connection, Server
from shapestep_widgets.view_state import Json


class Follower:
    """It steps a session of its own, so nothing done in the graph moves or slows the editor's."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self._server = Server()
        self._connection = Connection(PANELS["graph"], send)
        self._server.connections.append(self._connection)

    def receive(self, request: Json) -> None:
        if request["command"] == "front_end":
            self._connection.send(front_end())
        else:
            self._server.receive(self._connection, request)

    def follow(self, leader: SessionView) -> None:
        self._server.worker.submit(partial(self._go, leader))

    @property
    def selected(self) -> Node | None:
        view_state = self._server.view_state
        return view_state.selected if view_state and isinstance(view_state.selected, Node) else None

    def _go(self, leader: SessionView) -> None:
        view_state = self._server.view_state
        session = view_state.session if view_state else None
        if session is None or session.inference is not leader.inference:
            session = Session(leader.inference)
            session.set_passes(leader.pass_options.passes)
            self._server.open(session)
        if leader.phase != "run":
            session.go(leader.phase, leader.path)
        elif leader.step.node:  # The same place among the shapes, so that the model is not run twice.
            session.go_to(leader.step.node, "shapes")
        else:
            session.go("shapes", 0)
