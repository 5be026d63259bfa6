"""Inline decided branches and calls."""

from collections.abc import Sequence
from dataclasses import replace

from shapestep.ir import Graph, Node, Patch, Value
from shapestep.ops import Op
from shapestep.ops.control import If, Inlinable
from shapestep.rewriting import CannotRewrite, Declined, Facts, Pass, rewrite


@rewrite(on=If)
def take_decided_branch(op: If, facts: Facts) -> Patch | Declined:
    """Replace an If whose condition is the same at every size with the branch that it takes."""
    condition = op.condition(facts.at(op))
    if not isinstance(condition, bool):
        return Declined(f"its branch depends on {'data' if condition is None else f'whether {condition}'}")
    patch = _inlined(op, op.branch(condition), op.arguments, facts)
    return patch.because(f"its condition is {str(condition).lower()} at every valid size")


@rewrite(on=Inlinable)
def inline_call(op: Inlinable, facts: Facts) -> Patch | Declined:
    """Replace a call of one of the model's functions or composites with its body."""
    for node in op.body.all_nodes():
        opset = facts.module.opsets.get(node.dialect, node.version)
        if opset != node.version:
            return Declined(f"its body has opset {node.version} of {node.dialect}, and the model has {opset}")
    return _inlined(op, op.body, op.node.inputs, facts).because(f"the model defines {op.node.op} by a graph")


def _inlined(op: Op, body: Graph, arguments: Sequence[Value | None], facts: Facts) -> Patch:
    call = op.node
    values = {inner: outer for inner, outer in zip(body.inputs, arguments) if outer is not None}
    results = [(inner, outer) for inner, outer in zip(body.outputs, call.outputs) if outer is not None]
    if not all(inner.quantized_like(outer) for inner, outer in (*values.items(), *results)):
        raise CannotRewrite("its body quantizes an input or an output otherwise")
    if any(value.is_state for node in body.all_nodes() for value in node.reads):
        raise CannotRewrite("its body has variables of its own")
    passed_on = {}
    for inner, outer in results:
        if inner in body.producers and inner not in values:
            values[inner] = outer
        else:
            passed_on[outer] = values.get(inner, inner)
    # The body may serve other calls too, so its values and nodes are copied to keep the graph in SSA form.
    prefix = call.name or call.op
    for inner in body.producers:
        if inner not in values:
            values[inner] = replace(inner, name=facts.fresh_name(f"{prefix}/{inner.name}"))
    nodes = [_copy(node.substituted(values), prefix) for node in body.nodes]
    return Patch((call,), tuple(nodes), passed_on)


def _copy(node: Node, prefix: str) -> Node:
    name = node.name and f"{prefix}/{node.name}"
    return Node(
        node.op,
        node.inputs,
        node.outputs,
        node.attrs,
        name,
        node.dialect,
        node.version,
        "",
        node.native,
        source=node.source,
    )


PASS = Pass(
    "inline",
    "Replace a decided If by its branch, and a call of a function or composite by its body.",
    (take_decided_branch, inline_call),
)
