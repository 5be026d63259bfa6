"""Graphs inside graphs: one model called from another, and the bodies of If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shapestep.builder.declaring import declare
from shapestep.builder.draft import Draft
from shapestep.builder.tensor import Tensor, value_in
from shapestep.dims import Dim, Expr, eq, identifier, substitute, symbol, symbols_of
from shapestep.errors import UsageError
from shapestep.infer import Inputs
from shapestep.ir import Declared, Graph, Node, Value
from shapestep.ops import Fact


def inline(draft: Draft, callee: Inputs, arguments: Sequence[Value]) -> list[Value]:
    """Copy a model's nodes into the current scope. Its dim names mean nothing outside it."""
    module, graph = callee.module, callee.module.graph
    if module.functions or module.opsets.get("onnx") != draft.opsets["onnx"]:
        raise UsageError(f"Cannot call {module.name!r}. Build both models with the same opset.")
    formals = [value for value in graph.inputs if value.initialize is None]
    if len(formals) != len(arguments):
        names = ", ".join(value.name for value in formals)
        raise UsageError(f"{module.name!r} takes ({names}), and was given {len(arguments)} tensors.")
    values = dict(zip(formals, arguments))
    sizes = _sizes_at_call(draft, callee, values)
    for value in graph.inputs:
        if value.initialize is not None:
            shape = tuple(substitute(dim, sizes) for dim in callee.shapes[value.name] or ())
            name, dtype = draft.new_name(value.name), np.dtype(value.declared.dtype)
            values[value] = declare(draft, name, shape, dtype, value.initialize)
    draft.opsets.update(module.opsets)
    for node in graph.nodes:
        draft.append(_copied(draft, node, values))
    return [values.get(value, value) for value in graph.outputs]


def _sizes_at_call(draft: Draft, callee: Inputs, arguments: Mapping[Value, Value]) -> dict[str, Dim]:
    """What each of the callee's symbols is here: an argument's dim, or else a new symbol."""
    sizes: dict[str, Dim] = {}
    for formal, actual in arguments.items():
        wanted, given = callee.fact(formal), draft.fact(actual)
        pairs = list(zip(wanted.shape or (), draft.shape(actual)))
        for dim, size in pairs:
            if isinstance(dim, Expr) and dim.name:
                sizes.setdefault(dim.name, size)
        settled = [(dim, size) for dim, size in pairs if symbols_of(dim) <= sizes.keys()]
        clashes = any(eq(substitute(dim, sizes), size) is False for dim, size in settled)
        if clashes or wanted.dtype != given.dtype or len(wanted.shape or ()) != len(draft.shape(actual)):
            raise UsageError(f"{callee.module.name!r} takes {wanted} as {formal.name!r}, not {given}.")
    taken = {name for dim in draft.places for name in symbols_of(dim)}
    own = {name: symbol(identifier(draft.path + name, taken)) for name in callee.free_symbols}
    return {**own, **sizes}


def _copied(draft: Draft, node: Node, values: dict[Value, Value]) -> Node:
    def fresh(value: Value) -> Value:
        values[value] = replace(value, name=draft.new_name(value.name))
        return values[value]

    def used(value: Value) -> Value:
        return values.get(value) or fresh(value)  # Only a constant is met first where it is used.

    def copied_graph(graph: Graph) -> Graph:
        inputs = tuple(map(fresh, graph.inputs))
        nodes = tuple(_copied(draft, inner, values) for inner in graph.nodes)
        return Graph(nodes, inputs, tuple(map(used, graph.outputs)), graph.name)

    inputs = tuple(value and used(value) for value in node.inputs)
    attrs = {**node.attrs, **{key: copied_graph(graph) for key, graph in node.subgraphs.items()}}
    outputs = tuple(value and fresh(value) for value in node.outputs)
    return Node(node.op, inputs, outputs, attrs, draft.path + node.name, node.dialect, node.version)


def traced(draft: Draft, name: str, write: Callable[..., object], inputs: Sequence[Fact]) -> Graph:
    """The subgraph that a Python function writes."""
    with draft.scope(name), draft.subgraph() as nodes:
        formals = [
            Value(draft.new_name("input"), Declared(fact.dtype, () if fact.shape == () else None))
            for fact in inputs
        ]
        for value, fact in zip(formals, inputs):
            draft.declare(value, fact)
        returned = write(*(Tensor(draft, value) for value in formals))
        results = returned if isinstance(returned, list | tuple) else [returned]
        outputs = [draft.add("Identity", [value_in(draft, result)])[0] for result in results]
        typed = {value: Value(value.name, Declared(draft.fact(value).dtype)) for value in outputs}
    return Graph(tuple(nodes), tuple(formals), tuple(outputs), name).substituted(typed)


def body_inputs(op: str, operands: Sequence[Fact], attributes: Mapping[str, object]) -> list[Fact]:
    """What an op hands to its subgraph. A loop's carried tensors may change shape, so they have none."""
    if op == "If":
        return []
    if op == "Loop":
        counters = [Fact(np.dtype(np.int64), ()), Fact(np.dtype(bool), ())]
        return [*counters, *(Fact(fact.dtype) for fact in operands[2:])]
    scanned = attributes.get("num_scan_inputs")
    if op == "Scan" and isinstance(scanned, int):
        states = len(operands) - scanned
        items = operands[states:]
        is_plain = not attributes.get("scan_input_axes")
        return [
            *(Fact(fact.dtype, fact.shape) for fact in operands[:states]),
            *(Fact(fact.dtype, fact.shape[1:] if fact.shape and is_plain else None) for fact in items),
        ]
    raise UsageError(f"A function can be the body of If, Loop, or Scan with num_scan_inputs, not of {op}.")
