"""The Tensors and Sizes tabs. They may have to run the model, so they ask for their data only when seen."""

from __future__ import annotations

from shapestep.errors import UsageError
from shapestep.ir import Node, Value
from shapestep.session import ExecutionStep
from shapestep_widgets.sizes import describe_sizes
from shapestep_widgets.tensors import describe_tensor
from shapestep_widgets.workbench import Json, Workbench


def describe(bench: Workbench) -> Json:
    session, value = bench.session, _on_view(bench)
    turn = (session.stack[-2], session.step.scope) if len(session.path) > 1 else None
    return {
        "tensor": value and value.name,
        "is_pinned": bench.pinned is not None,
        "tensor_stamp": bench.stamp("tensor", (value, session.inference, session.run_options, turn)),
        "sizes_stamp": bench.stamp("sizes", session.inference),
    }


def _on_view(bench: Workbench) -> Value | None:
    subject, graph = bench.pinned or bench.subject, bench.session.module.graph
    if isinstance(subject, Value):
        return subject
    return next(iter(subject.results if isinstance(subject, Node) else (*graph.inputs, *graph.outputs)), None)


def tensor(bench: Workbench, request: Json) -> Json:
    session, value = bench.session, _on_view(bench)
    if value is None:
        raise UsageError("This node has no result. Select another.")
    is_in_turn = isinstance(session.step, ExecutionStep) and value.name in session.step.graph.values
    if not is_in_turn and value.name not in session.module.graph.values:
        raise UsageError(
            "The run is of the model as loaded, and this tensor is not in its main graph. "
            "To see one inside a subgraph, step into it under Run."
        )
    return describe_tensor(session, value.name, request)


def pin_tensor(bench: Workbench, name: str | None) -> None:
    """Keep a tensor on view, or with None go back to following the selection."""
    graphs = (*bench.scene.graphs, bench.session.module.graph)
    known = (graph.values[name] for graph in graphs if name in graph.values) if name is not None else ()
    bench.pinned = None if name is None else next(iter(known), None) or bench.session.inference.value(name)


def sizes(bench: Workbench, request: Json) -> Json:
    return describe_sizes(bench.session, request)


COMMANDS = (tensor, pin_tensor, sizes)
