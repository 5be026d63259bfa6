"""The widgets themselves: the whole debugger, and any of its panels alone."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import anywidget
import traitlets
from IPython.display import HTML, DisplayHandle, display

from shapestep import Model, formats, load
from shapestep.errors import UsageError, unknown_name
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import as_path
from shapestep.infer import DimLike
from shapestep.progress import Progress, unwatched
from shapestep.session import Session
from shapestep_widgets import assets
from shapestep_widgets.extension import all_tools
from shapestep_widgets.hosts.outbox import Outbox, needs_polling
from shapestep_widgets.hosts.recording import MOST_STEPS, recorded_page
from shapestep_widgets.panels import graph, questions, viewers
from shapestep_widgets.protocol import SECTIONS
from shapestep_widgets.server import Connection, Server
from shapestep_widgets.snapshot import snapshot_html
from shapestep_widgets.view_settings import apply_settings, code_of
from shapestep_widgets.view_state import Json, ViewState

PANELS: Mapping[str, tuple[str, ...]] = {
    "controls": ("timeline", "breakpoints"),
    "inputs": ("inputs",),
    "passes": ("passes", "breakpoints"),
    "graph": ("timeline", "picture", "marks", "listing", "inspector", "place", "picture_style"),
    "inspector": ("inspector", "breakpoints"),
    "problems": ("problems",),
    "tensors": ("viewers",),
    "sizes": ("viewers",),
    "report": ("report",),
}
"""The panels that work alone, and the sections of state that each shows."""


class Panel(anywidget.AnyWidget):
    """One view of a debugger. All views of it move together."""

    _esm = assets.script("hosts/notebook.js")
    _css = assets.styles()
    _panel = traitlets.Unicode().tag(sync=True)
    _snapshot_class = traitlets.Unicode().tag(sync=True)
    """The class of this widget's static picture, which the browser hides while the widget is alive."""
    _is_polled = traitlets.Bool().tag(sync=True)
    height = traitlets.Int(0).tag(sync=True)
    """In pixels; 0 leaves it to the panel."""

    def __init__(self, server: Server, name: str) -> None:
        snapshot_class = f"ss-snapshot-{secrets.token_hex(6)}"
        super().__init__(_panel=name, _snapshot_class=snapshot_class, _is_polled=needs_polling())
        self._outbox = Outbox()
        self._server = server
        sections = tuple(SECTIONS) if name == "debugger" else (*PANELS.get(name, ()), "code", "overview")
        self._connection = Connection(sections, partial(self._deliver, self.send))
        self._shown = DisplayHandle()
        server.connections.append(self._connection)
        self.on_msg(self._receive)

    def close(self) -> None:
        if self.comm is not None and self._connection in self._server.connections:
            self._server.connections.remove(self._connection)
        super().close()

    def _receive(self, _widget: object, request: Json, _buffers: object) -> None:
        if request["command"] == "update_snapshot":
            self._server.worker.submit(lambda: self._deliver(self._shown.update, self._snapshot()))
        elif request["command"] != "poll":
            self._server.receive(self._connection, request)
        if self._is_polled:
            is_busy = self._server.worker.is_busy
            self._outbox.flush(wait=is_busy)
            self.send({"flushed": {"is_busy": is_busy}})

    def _deliver(self, send: Callable[..., object], message: object) -> None:
        if self._is_polled:
            self._outbox.put(partial(send, message))
        else:
            send(message)

    def _snapshot(self) -> HTML:
        with_picture = "picture" in self._connection.sections
        with self._server.reading():
            return HTML(
                snapshot_html(self._server.view_state, self._snapshot_class, with_picture=with_picture)
            )

    def _ipython_display_(self) -> None:
        # Two outputs, because a host that has lost the widget shows an error and no other type of its bundle.
        if self.comm is not None and (bundle := self._repr_mimebundle_()):
            display(bundle[0], metadata=bundle[1], raw=True)
            self._shown.display(self._snapshot())

    def __repr__(self) -> str:
        return f"shapestep {self._panel}"


class Debugger(Panel):
    """The debugger. Whatever is done in it shows in `session`, and the other way round."""

    def __init__(self, session: Session | None = None) -> None:
        super().__init__(Server(session), "debugger")
        self._panels: list[Panel] = []

    @property
    def session(self) -> Session:
        return self._view_state.session

    @property
    def model(self) -> Model:
        """The model at the sizes that are set, and among the passes as rewritten up to this step."""
        session = self.session.snapshot()
        if not session.rewrites_done:
            return Model(session.inputs)
        return Model(session.inputs.settled(session.log.module_after(session.rewrites_done)))

    def load(self, source: formats.Source | Model, signature: str | None = None) -> None:
        """Debug another model."""
        self._server.open(_as_model(source, signature).session())

    def panel(self, name: str) -> Panel:
        """One panel for a cell of its own, such as "graph", "inputs", "tensors" or "sizes"."""
        known = [*PANELS, *(tool.name for tool in all_tools().values() if tool.tab)]
        if name not in known:
            raise unknown_name("panel", name, known)
        self._panels.append(Panel(self._server, name))
        return self._panels[-1]

    def select(self, node: str) -> None:
        """Show a node in the graph and the inspector, by its name or its result's."""
        with self._server.changing():
            self._view_state.reveal(self.session.node(node))

    def why(self, tensor: str, axis: int) -> None:
        """Light up the chain of nodes that made a dim."""
        with self._server.changing():
            questions.why(self._view_state, tensor, axis)

    def watch(self, tensor: str | None) -> None:
        """Keep a tensor in the Tensors tab. With None, that tab follows the step again."""
        with self._server.changing():
            viewers.pin_tensor(self._view_state, tensor)

    def diff(self, other: formats.Source | Model | None) -> None:
        """Show what differs in another model. With None, go back to the graph."""
        with self._server.changing():
            graph.show_other(self._view_state, None if other is None else _as_model(other).infer())

    def record(
        self,
        path: str | os.PathLike[str],
        *,
        sizes: Sequence[Mapping[str, DimLike]] | None = None,
        steps: int = MOST_STEPS,
        progress: Progress = unwatched,
    ) -> None:
        """Write one HTML file in which anyone can step through the shapes and the rewrites, with no Python.

        It opens at this step, and holds up to `steps` of each phase around it. `sizes` lists other sizes to
        switch to, each as the `dims` of `override`; by default no sizes at all, and some that work.
        """
        target, page = as_path(path), recorded_page(self.session.snapshot(), sizes, steps, progress)
        with atomic_write(target) as file:
            file.write(page.encode())

    def as_code(self) -> str:
        """Python that opens a debugger which shows what this one does."""
        with self._server.reading():
            return code_of(self._view_state)

    def restore_view(self, settings: Mapping[str, object]) -> None:
        """Bring back the selection, the folding and the like, as `as_code` writes them down."""
        with self._server.changing():
            apply_settings(self._view_state, settings)

    def close(self) -> None:
        """Remove the debugger and its panels from the page, and release the model."""
        if self.comm is not None:
            for panel in self._panels:
                panel.close()
            self._server.close()
        super().close()

    @property
    def _view_state(self) -> ViewState:
        if self._server.view_state is None:
            raise UsageError("This debugger has no model open. Choose one in it, or call its load().")
        return self._server.view_state


def _as_model(source: formats.Source | Model, signature: str | None = None) -> Model:
    return source if isinstance(source, Model) else load(source, signature)
