"""The Tensors and Sizes tabs. They may have to run the model, so they ask for their data only when seen."""

from __future__ import annotations

from shapestep.errors import UsageError
from shapestep.ir import Node, Value
from shapestep.session import ExecutionStep
from shapestep_widgets.sizes import describe_sizes
from shapestep_widgets.tensors import describe_tensor
from shapestep_widgets.view_state import Json, ViewState


def describe(view_state: ViewState) -> Json:
    session, value = view_state.now, _on_view(view_state)
    turn = (session.stack[-2], session.step.scope) if len(session.path) > 1 else None
    return {
        "tensor": value and value.name,
        "is_pinned": view_state.pinned is not None,
        "tensor_stamp": view_state.stamp("tensor", (value, session.inference, session.run_options, turn)),
        "sizes_stamp": view_state.stamp("sizes", session.inference),
    }


def _on_view(view_state: ViewState) -> Value | None:
    subject, graph = view_state.pinned or view_state.subject, view_state.now.module.graph
    if isinstance(subject, Value):
        return subject
    return next(iter(subject.results if isinstance(subject, Node) else (*graph.inputs, *graph.outputs)), None)


def tensor(view_state: ViewState, request: Json) -> Json:
    session, value = view_state.now, _on_view(view_state)
    if value is None:
        raise UsageError("This node has no result. Select another.")
    is_in_turn = isinstance(session.step, ExecutionStep) and value.name in session.step.graph.values
    if not is_in_turn and value.name not in session.module.graph.values:
        raise UsageError(
            "The run is of the model as loaded, and this tensor is not in its main graph. "
            "To see one inside a subgraph, step into it under Run."
        )
    return describe_tensor(session, value.name, request)


def pin_tensor(view_state: ViewState, name: str | None) -> None:
    """Keep a tensor on view, or with None go back to following the selection."""
    graphs = (*view_state.scene.graphs, view_state.now.module.graph)
    known = (graph.values[name] for graph in graphs if name in graph.values) if name is not None else ()
    view_state.pinned = (
        None if name is None else next(iter(known), None) or view_state.now.inference.value(name)
    )


def sizes(view_state: ViewState, request: Json) -> Json:
    now = view_state.now
    return view_state.memo("sizes", (now.inference, request), lambda: describe_sizes(now, request))


COMMANDS = (tensor, pin_tensor, sizes)
