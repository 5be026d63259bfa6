"""Function protos as `Function`s, and the calls between them."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from onnx import FunctionProto, ModelProto, NodeProto

from shapestep.errors import LoadError
from shapestep.formats.onnx.graph_reader import NodeRecord, OnnxGraphReader
from shapestep.formats.onnx.names import dialect_of, opsets_of, text
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import Function, Graph, Node

MAX_CALL_DEPTH = 50
MAX_EXPANDED_NODES = 5_000_000

FunctionKey: TypeAlias = tuple[str, str, str]
"""A dialect, an op and an overload."""


def function_from_proto(proto: FunctionProto, opsets: Mapping[str, int]) -> Function:
    """The function's own opset imports come before `opsets`."""
    return Function(lambda call: _body(proto, call, opsets, WeightFiles()), (proto,))


def local_functions(
    model: ModelProto, opsets: Mapping[str, int], files: WeightFiles
) -> dict[tuple[str, str], Function]:
    """A model's functions. The `native` of each is a tuple of protos, one for each overload."""
    if model.functions:
        _check_calls(model)
    overloads: dict[tuple[str, str], dict[str, FunctionProto]] = {}
    for proto in model.functions:
        dialect, op, overload = key_of(proto)
        overloads.setdefault((dialect, op), {})[overload] = proto
    return {key: _overloaded(protos, opsets, files) for key, protos in overloads.items()}


def key_of(proto: FunctionProto | NodeProto) -> FunctionKey:
    op = proto.op_type if isinstance(proto, NodeProto) else proto.name
    return dialect_of(proto.domain), text(op), text(proto.overload)


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those of their subgraphs."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                pending.extend(graph.node)


def called_from(nodes: Iterable[NodeProto], functions: Sequence[FunctionProto]) -> list[FunctionProto]:
    """The functions that these nodes call, directly or not."""
    uncalled = {key_of(function): function for function in functions}
    pending = [nodes]
    while pending and uncalled:
        for node in nested_nodes(pending.pop()):
            if function := uncalled.pop(key_of(node), None):
                pending.append(_nodes_of(function))
    return [function for function in functions if key_of(function) not in uncalled]


def _nodes_of(function: FunctionProto) -> list[NodeProto]:
    return [*function.node, *(node for default in function.attribute_proto for node in default.g.node)]


def _overloaded(protos: dict[str, FunctionProto], opsets: Mapping[str, int], files: WeightFiles) -> Function:
    def instantiate(call: Node) -> Graph:
        overload = text(call.native.proto.overload) if isinstance(call.native, NodeRecord) else ""
        if overload not in protos:
            raise LoadError(f"{call.label} calls the overload {overload!r}, which the model does not define.")
        return _body(protos[overload], call, opsets, files)

    return Function(instantiate, tuple(protos.values()))


def _body(proto: FunctionProto, call: Node, opsets: Mapping[str, int], files: WeightFiles) -> Graph:
    return OnnxGraphReader({**opsets, **opsets_of(proto.opset_import)}, files).body(proto, call)


def _check_calls(model: ModelProto) -> None:
    """Refuse recursive calls, and calls whose inlining would be too large."""
    bodies = {key_of(proto): list(map(key_of, nested_nodes(_nodes_of(proto)))) for proto in model.functions}
    callees = {key: [op for op in body if op in bodies] for key, body in bodies.items()}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as cycle:
        name = cycle.args[1][0][1]
        raise LoadError(f"The function {name!r} is recursive, which ONNX forbids. Use a Loop.") from None
    depths: dict[FunctionKey, int] = {}
    sizes: dict[FunctionKey, int] = {}
    for key in order:
        depths[key] = 1 + max((depths[callee] for callee in callees[key]), default=0)
        sizes[key] = len(bodies[key]) + sum(sizes[callee] for callee in callees[key])
        if depths[key] > MAX_CALL_DEPTH:
            raise LoadError(f"Calls from {key[1]!r} nest beyond the limit of {MAX_CALL_DEPTH}.")
    if sum(sizes.get(key_of(node), 0) for node in nested_nodes(model.graph.node)) > MAX_EXPANDED_NODES:
        raise LoadError(f"The functions expand beyond the limit of {MAX_EXPANDED_NODES:,} nodes.")
