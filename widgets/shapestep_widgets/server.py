"""Between one view state and the widgets that show it: commands come in, and changed sections go out.

A request is `{"id", "command", "args"}`. Its answer is `{"id", "result" or "error", "state"}`, where `state`
holds the sections that differ from what that widget was last sent. Everything is JSON text.
"""

from __future__ import annotations

import base64
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from shapestep.errors import Cancelled, ShapestepError, UsageError
from shapestep.execute import InputFile
from shapestep.progress import unwatched
from shapestep.report.opening import open_report
from shapestep.session import Session
from shapestep_widgets.extension import all_tools
from shapestep_widgets.panels import graph, loading
from shapestep_widgets.protocol import SECTIONS, commands
from shapestep_widgets.view_state import Json, ViewState
from shapestep_widgets.worker import Worker


@dataclass(eq=False)
class Connection:
    """One widget's line to the server."""

    sections: Sequence[str]
    send: Callable[[Json], None]
    sent: Json | None = None
    """None until a browser shows the widget. Nothing is worked out for one that nobody sees."""
    uploads: dict[str, bytearray] = field(default_factory=dict)
    tab: str | None = None
    """The tool whose tab is open there. It is sent as the section "tool"."""


class Server:
    def __init__(self, session: Session | None = None) -> None:
        self.worker = Worker(self._show_progress)
        self.connections: list[Connection] = []
        self.view_state: ViewState | None = None
        self._is_stale = False
        self._stop_observing: Callable[[], None] | None = None
        self._lock = threading.RLock()
        """Guards the view state. The session has its own, so a layout never keeps a cell from moving it."""
        self.open(session)

    def open(self, session: Session | None) -> None:
        """Show another session, or none, and release the old one."""
        with self.changing():
            self._show(ViewState(session, self.worker.progress) if session else None)

    def _show(self, view_state: ViewState | None) -> None:
        if self.view_state and self._stop_observing:
            self._stop_observing()
            self.view_state.session.progress = unwatched
        self.view_state, self._stop_observing = view_state, None
        if view_state:
            view_state.session.progress = view_state.progress
            self._stop_observing = view_state.session.observe(self._session_changed)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Hold the view state, up to date with its session."""
        with self._lock:
            if self.view_state:
                self.view_state.catch_up()
            yield

    @contextmanager
    def changing(self) -> Iterator[None]:
        """As `reading`, for a change from a cell, of which the widgets must be told."""
        with self.reading():
            yield
        self.refresh()

    def close(self) -> None:
        self.worker.cancel()
        self.connections = []
        self.open(None)

    def refresh(self) -> None:
        """Bring the widgets up to date soon. Many changes in a row cost one update."""
        if not self._is_stale and any(connection.sent is not None for connection in self.connections):
            self._is_stale = True
            self.worker.submit(self._publish_if_stale)

    def receive(self, connection: Connection, request: Json) -> None:
        if request["command"] == "cancel":
            self.worker.cancel()
        elif request["command"] == "refresh":
            self.refresh()
        else:
            self.worker.submit(lambda: self._serve(connection, request))

    def _serve(self, connection: Connection, request: Json) -> None:
        reply: Json = {"id": request["id"]}
        with self.reading():
            self._is_stale = True  # The reply will carry whatever the command changes.
            try:
                reply["result"] = self._run(connection, request["command"], request.get("args", {}))
            except Exception as error:
                reply["error"] = _described(error)
        self._publish({connection: reply})

    def _run(self, connection: Connection, command: str, args: Json) -> object:
        if command == "hello":
            connection.sent = {}
            return None
        self.worker.progress("Working", 0, 0)
        if upload := args.pop("upload", None):
            args["source"] = InputFile(upload["name"], bytes(connection.uploads.pop(upload["key"], b"")))
        match command:
            case "upload":
                connection.uploads.setdefault(args["key"], bytearray()).extend(
                    base64.b64decode(args["chunk"])
                )
            case "discard_upload":
                connection.uploads.pop(args["key"], None)
            case "complete_path":
                return loading.complete_path(**args)
            case "show_tab":
                connection.tab = args["name"]
            case "load" if loading.is_report(args["source"]):
                self._open_report(Path(loading.typed_path(args["source"])).expanduser())
            case "load":
                self._show(loading.load(progress=self.worker.progress, **args))
            case "unload":
                self._show(None)
            case _ if self.view_state:
                result = commands()[command](self.view_state, **args)
                if not isinstance(result, ViewState):
                    return result
                self._show(result)
            case _:
                raise UsageError("Open a model first.")
        return None

    def _open_report(self, path: Path) -> None:
        session, other = open_report(path, self.worker.progress)
        self.open(session)
        if self.view_state and other:
            graph.show_other(self.view_state, other)

    def _publish_if_stale(self) -> None:
        if self._is_stale:
            self._publish({})

    def _publish(self, replies: dict[Connection, Json]) -> None:
        self._is_stale = False
        with self.reading():
            state: Json = {}
            for connection in list(self.connections):
                if connection.sent is None:
                    continue
                message, changed = replies.get(connection, {}), {}
                for name in ("model", *connection.sections, "tool"):
                    try:
                        if name not in state or name == "tool":
                            state[name] = self._section(name, connection)
                    except Exception as error:  # One panel's trouble must not freeze the others.
                        message.setdefault("error", _described(error))
                        continue
                    if name not in connection.sent or connection.sent[name] != state[name]:
                        changed[name] = connection.sent[name] = state[name]
                connection.send({**message, "state": changed})

    def _section(self, name: str, connection: Connection) -> object:
        view_state = self.view_state
        if name == "model":
            return loading.describe(view_state)
        if name == "tool":
            tab = all_tools()[connection.tab].tab if connection.tab else None
            return view_state and tab and {"name": connection.tab, "blocks": list(tab(view_state))}
        return view_state and SECTIONS[name](view_state)

    def _show_progress(self, task: str, done: int, total: int) -> None:
        for connection in self.connections:
            connection.send({"progress": {"task": task, "done": done, "total": total}})

    def _session_changed(self) -> None:
        """If another thread is drawing, it keeps its snapshot, and the refresh catches up afterwards."""
        if self._lock.acquire(blocking=False):
            try:
                if self.view_state:
                    self.view_state.catch_up()
            finally:
                self._lock.release()
        self.refresh()


def _described(error: Exception) -> Json:
    if isinstance(error, ShapestepError):
        return {"message": str(error), "cancelled": isinstance(error, Cancelled)}
    return {
        "message": f"This is a bug in shapestep: {type(error).__name__}: {error}",
        "details": "".join(traceback.format_exception(error)),
    }
