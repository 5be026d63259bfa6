"""Between one workbench and the widgets that show it: commands come in, and changed sections go out.

A request is `{"id", "command", "args"}`. Its answer is `{"id", "result" or "error", "state"}`, where `state`
holds the sections that differ from what that widget was last sent. Everything is JSON text.
"""

from __future__ import annotations

import base64
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from shapestep import Model
from shapestep.diagnose import Reduction
from shapestep.errors import Cancelled, ShapestepError, UsageError
from shapestep.execute import InputFile
from shapestep.session import Session
from shapestep_widgets.panels import COMMANDS, SECTIONS, loading
from shapestep_widgets.workbench import Json, Workbench
from shapestep_widgets.worker import Worker


@dataclass(eq=False)
class Outlet:
    """One widget's line to the hub."""

    sections: Sequence[str]
    send: Callable[[Json], None]
    sent: Json | None = None
    """None until a browser shows the widget. Nothing is worked out for one that nobody sees."""
    uploads: dict[str, bytearray] = field(default_factory=dict)


class Hub:
    def __init__(self, session: Session | None = None) -> None:
        self.worker = Worker(self._show_progress)
        self.outlets: list[Outlet] = []
        self.bench: Workbench | None = None
        self._is_stale = False
        self.open(session)

    def open(self, session: Session | None) -> None:
        """Put another session on the bench, or none, and let go of the old one."""
        with self._lock():
            if self.bench:
                self.bench.close()
            self.bench = Workbench(session, self.worker.progress, self.refresh) if session else None
        self.refresh()

    def close(self) -> None:
        self.worker.cancel()
        self.outlets = []
        self.open(None)

    def refresh(self) -> None:
        """Bring the widgets up to date soon. Many changes in a row cost one update."""
        if not self._is_stale and any(outlet.sent is not None for outlet in self.outlets):
            self._is_stale = True
            self.worker.submit(self._catch_up)

    def receive(self, outlet: Outlet, request: Json) -> None:
        if request["command"] == "cancel":
            self.worker.cancel()
        else:
            self.worker.submit(lambda: self._serve(outlet, request))

    def _serve(self, outlet: Outlet, request: Json) -> None:
        reply: Json = {"id": request["id"]}
        with self._lock():
            self._is_stale = True  # The reply will carry whatever the command changes.
            try:
                reply["result"] = self._run(outlet, request["command"], request.get("args", {}))
            except Exception as error:
                reply["error"] = _described(error)
        self._publish({outlet: reply})

    def _run(self, outlet: Outlet, command: str, args: Json) -> object:
        if command == "hello":
            outlet.sent = {}
            return None
        self.worker.progress("Working", 0, 0)
        if upload := args.pop("upload", None):
            args["source"] = InputFile(upload["name"], bytes(outlet.uploads.pop(upload["key"], b"")))
        match command:
            case "upload":
                outlet.uploads.setdefault(args["key"], bytearray()).extend(base64.b64decode(args["chunk"]))
            case "discard_upload":
                outlet.uploads.pop(args["key"], None)
            case "complete_path":
                return loading.complete_path(**args)
            case "load":
                self.open(loading.open_session(progress=self.worker.progress, **args))
            case "load_reduced" if self.bench and self.bench.outcome and self.bench.outcome.reduction:
                self._open_reduced(self.bench.outcome.reduction)
            case "unload":
                self.open(None)
            case "choose_signature" if self.bench:
                self.open(loading.at_signature(self.bench.session, progress=self.worker.progress, **args))
            case _ if self.bench:
                return COMMANDS[command](self.bench, **args)
            case _:
                raise UsageError("Open a model first.")
        return None

    def _open_reduced(self, reduction: Reduction[Model]) -> None:
        session = reduction.model.session()
        if reduction.feeds:
            session.feed(reduction.feeds)
        session.go(*reduction.finding.step)
        self.open(session)

    def _catch_up(self) -> None:
        if self._is_stale:
            self._publish({})

    def _publish(self, replies: dict[Outlet, Json]) -> None:
        with self._lock():
            self._is_stale = False
            state: Json = {}
            for outlet in list(self.outlets):
                if outlet.sent is None:
                    continue
                message, changed = replies.get(outlet, {}), {}
                for name in ("model", *outlet.sections):
                    try:
                        state[name] = state[name] if name in state else self._section(name)
                    except Exception as error:  # One panel's trouble must not freeze the others.
                        message.setdefault("error", _described(error))
                        continue
                    if name not in outlet.sent or outlet.sent[name] != state[name]:
                        changed[name] = outlet.sent[name] = state[name]
                outlet.send({**message, "state": changed})

    def _section(self, name: str) -> object:
        bench = self.bench
        if name == "model":
            return loading.describe(bench)
        return bench and SECTIONS[name](bench)

    def _show_progress(self, task: str, done: int, total: int) -> None:
        for outlet in self.outlets:
            outlet.send({"progress": {"task": task, "done": done, "total": total}})

    def _lock(self) -> AbstractContextManager[object]:
        return self.bench.session.lock if self.bench else nullcontext()


def _described(error: Exception) -> Json:
    if isinstance(error, ShapestepError):
        return {"message": str(error), "cancelled": isinstance(error, Cancelled)}
    return {
        "message": f"This is a bug in shapestep: {type(error).__name__}: {error}",
        "details": "".join(traceback.format_exception(error)),
    }
