"""The Tensors and Sizes tabs. They may have to run the model, so they ask for their data only when seen."""

from __future__ import annotations

from shapestep.errors import UsageError
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Datum
from shapestep.session import ExecutionStep, SessionView
from shapestep_widgets.scene import DiffSide, GraphVersion
from shapestep_widgets.sizes import describe_sizes
from shapestep_widgets.tensors import describe_tensor
from shapestep_widgets.view_state import Json, ViewState


def describe(view_state: ViewState) -> Json:
    session, scene, (value, version) = view_state.now, view_state.scene, _on_view(view_state)
    iteration = (session.stack[-2], session.step.scope) if len(session.path) > 1 else None
    origin = (version.loaded, version.label, version.rewrites and session.pass_options, iteration)
    is_on_both = scene.is_diff and value and all(_computes(graph, value.name) for graph in scene.graphs)
    return {
        "tensor": value and value.name,
        "is_pinned": view_state.pinned is not None,
        "side": side_of(view_state, version),
        "has_twin": bool(is_on_both),
        "tensor_stamp": view_state.stamp("tensor", (value, session.inference, session.run_options, origin)),
        "sizes_stamp": view_state.stamp("sizes", session.inference),
    }


def _computes(graph: Graph, name: str) -> bool:
    """A scan, since each step's graphs are new and indexing them would take far longer."""
    return any(value and value.name == name for node in graph.nodes for value in node.outputs)


def side_of(view_state: ViewState, version: GraphVersion) -> DiffSide | None:
    scene = view_state.scene
    if not scene.is_diff or version not in scene.versions:
        return None
    return "after" if version is scene.versions[0] else "before"


def _on_view(view_state: ViewState) -> tuple[Value | None, GraphVersion]:
    if view_state.pinned:
        return named(view_state, *view_state.pinned)
    subject, version = view_state.subject, view_state.version
    graph = version.graph
    values = (
        subject.results
        if isinstance(subject, Node)
        else [subject]
        if subject
        else [*graph.inputs, *graph.outputs]
    )
    if values and view_state.side not in (None, side_of(view_state, version)):
        return named(view_state, values[0].name, view_state.side)
    return next(iter(values), None), version


def named(view_state: ViewState, name: str, side: DiffSide | None) -> tuple[Value | None, GraphVersion]:
    """A tensor by its name, from the picture if it is there."""
    versions = view_state.canvas.versions(side)
    version = next((each for each in versions if name in each.graph.values), versions[0])
    return version.graph.values.get(name), version


def contents_of(session: SessionView, value: Value, version: GraphVersion) -> Datum:
    """What a tensor holds in that version of the model, on the session's inputs."""
    if value.constant is not None:
        return value.constant.array
    if isinstance(session.step, ExecutionStep) and version.graph is session.step.graph:
        return session.tensor(value)
    inference = session.inference_after(version.rewrites) if version.rewrites else version.loaded
    if inference.module.graph.values.get(value.name) is not value:
        raise UsageError("This tensor is inside a subgraph. To see it, step into that subgraph under Run.")
    return session.tensor_in(inference, value)


def tensor(view_state: ViewState, request: Json) -> Json:
    session, (value, version) = view_state.now, _on_view(view_state)
    if value is None and view_state.pinned:
        raise UsageError(f"{view_state.pinned[0]!r} is not in the graph at this step.")
    if value is None:
        raise UsageError("This node has no result. Select another.")
    shown = describe_tensor(session, version.graph, value, contents_of(session, value, version), request)
    return {**shown, "title": version.loaded.module.alias_of(value), "origin": version.label}


def pin_tensor(view_state: ViewState, name: str | None, side: DiffSide | None = None) -> None:
    """Keep a tensor on view, or with None go back to following the selection."""
    if name is not None and named(view_state, name, side)[0] is None:
        name = view_state.now.inference.value(name).name
    view_state.pinned = None if name is None else (name, side)


def show_side(view_state: ViewState, side: DiffSide) -> None:
    if view_state.pinned:
        view_state.pinned = view_state.pinned[0], side
    else:
        view_state.side = side


def sizes(view_state: ViewState, request: Json) -> Json:
    now = view_state.now
    return view_state.memo("sizes", (now.inference, request), lambda: describe_sizes(now, request))


COMMANDS = (tensor, pin_tensor, show_side, sizes)
