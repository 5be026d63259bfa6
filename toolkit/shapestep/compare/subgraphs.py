"""Getting at the nodes inside branches and bodies, by making cases in which they are top-level nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapestep.compare.case import Case
from shapestep.errors import RunError
from shapestep.execute import Frame, Run
from shapestep.infer import Inputs
from shapestep.ir import Declared, Graph, Node, Value
from shapestep.ops import Datum
from shapestep.ops.control.branch import If

_MOST_ITERATIONS = 64


def inlined(case: Case) -> Case | None:
    """The case with each top-level If replaced by the branch that runs. None if it has no If."""
    if not case.runs:
        return None
    graph, taken = case.graph, dict(case.branches)
    nodes: list[Node] = []
    renamed: dict[Value, Value] = {}
    for op in case.plan.ops:
        if not isinstance(op, If):
            nodes.append(op.node)
            continue
        branch = op.branch(taken[op.node])
        nodes += branch.nodes
        renamed |= {inner: outer for inner, outer in zip(branch.inputs, op.arguments) if outer}
        for inner, outer in zip(branch.outputs, op.node.outputs):
            if outer and inner in branch.producers and inner not in renamed:
                renamed[inner] = outer
            elif outer:
                renamed[outer] = inner
    if tuple(nodes) == graph.nodes:
        return None
    flat = replace(graph, nodes=tuple(nodes)).substituted({old: _final(old, renamed) for old in renamed})
    feeds = {value.name: datum for value, datum in case.data.items() if not _is_default(value, datum)}
    return Case(replace(case.inputs, module=case.module.with_graph(flat)), feeds, case.seed)


def _final(value: Value, renamed: Mapping[Value, Value]) -> Value:
    while value in renamed:
        value = renamed[value]
    return value


def _is_default(value: Value, datum: Datum) -> bool:
    return value.default is not None and datum is value.default.array


def body_cases(case: Case, node: Node, tensors: Mapping[Value, Datum]) -> Iterator[tuple[str, Case]]:
    """The first runs of a node's subgraphs on these tensors, each with its label and as a model."""
    frame = _Recording(case.plan, [], Run(np.random.default_rng(case.seed), reuses_buffers=False))
    frame.values, frame.calls = dict(tensors), []
    if (op := case.op_making(node.results[0])) is None:
        return
    with suppress(RunError), np.errstate(all="ignore"):
        frame.execute(op)
    for label, graph, data in frame.calls:
        arrays = {v: x for v, x in zip((*graph.inputs, *graph.captures), data) if isinstance(x, np.ndarray)}
        if len(arrays) < len(data):
            return
        inputs = {v: replace(v, declared=Declared(x.dtype, x.shape), default=None) for v, x in arrays.items()}
        module = case.module.with_graph(replace(graph, inputs=tuple(arrays)).substituted(inputs))
        yield label, Case(Inputs.of(module), {v.name: x for v, x in arrays.items()}, case.seed)


class _Recording(Frame):
    calls: list[tuple[str, Graph, list[Datum]]]

    def run_graph(self, graph: Graph, inputs: Sequence[Datum], label: str) -> list[Datum]:
        if len(self.calls) < _MOST_ITERATIONS:
            self.calls.append((label, graph, [*inputs, *map(self.datum, graph.captures)]))
        return super().run_graph(graph, inputs, label)


def enclosing(graph: Graph, inner: Node) -> Node | None:
    """The top-level node that is a node, or a copy of it, or that holds it."""
    for node in graph.nodes:
        if any(each.id == inner.id for each in Graph((node,), (), ()).all_nodes()):
            return node
    return None
