"""Changing one node's attributes or inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shapestep.editing.claims import descendants, without_stored_shapes
from shapestep.errors import UsageError, unknown_name
from shapestep.infer import Inference, Inputs
from shapestep.ir import Graph, Node, Value, Weights
from shapestep.ir.order import CycleError, in_dependency_order
from shapestep.ops import Basis
from shapestep.ops.fallback.schemas import schema_named
from shapestep.rewriting.names import NameSupply
from shapestep.text import counted


def edited(
    inference: Inference,
    node: Node | str,
    attrs: Mapping[str, Any] | None = None,
    inputs: Mapping[int | str, Any] | None = None,
) -> Inputs:
    """The model with one node changed, at the same sizes. The change may make it valid or invalid."""
    for argument, table in (("attrs", attrs), ("inputs", inputs)):
        if not isinstance(table, Mapping | None):
            raise UsageError(f'{argument} takes a dict, as in attrs={{"axis": 1}} or inputs={{1: [1, -1]}}.')
    module = inference.module
    old = node_named(module.graph, node)
    if not attrs and not inputs:
        raise UsageError(f"Say what to change in {old.label}: attrs={{...}} or inputs={{...}}.")
    new = replace(old, attrs=_attributes(old, attrs or {}), inputs=_operands(inference, old, inputs or {}))
    return replace(inference.inputs, module=module.with_graph(_replaced(inference, module.graph, old, new)))


def node_named(graph: Graph, node: Node | str) -> Node:
    """A node by its name or the name of a result, or this graph's version of a node."""
    nodes = list(graph.all_nodes())
    if isinstance(node, Node):
        found = [each for each in nodes if each.id == node.id]
    else:
        found = [each for each in nodes if each.name == node]
        if len(found) != 1:
            found = [each for each in nodes if any(value.name == node for value in each.results)] or found
    if not found:
        raise unknown_name(
            "node", node.known_as if isinstance(node, Node) else node, (n.known_as for n in nodes)
        )
    if len(found) > 1:
        raise UsageError(
            f"{len(found)} nodes are named {node!r}. Name a result, such as {found[0].output().name!r}."
        )
    return found[0]


def _attributes(node: Node, changes: Mapping[str, Any]) -> dict[str, Any]:
    attrs, known = dict(node.attrs), _attribute_names(node)
    for name, given in changes.items():
        if known is not None and name not in known:
            raise unknown_name(f"attribute of {node.op}", name, known)
        if isinstance(attrs.get(name), Graph):
            raise UsageError(f"{name!r} is a subgraph. Edit one of its nodes instead.")
        if given is None:
            attrs.pop(name, None)
        else:
            attrs[name] = _like(attrs.get(name), given)
    return attrs


def _attribute_names(node: Node) -> Collection[str] | None:
    """None if nothing says which attributes the op has."""
    if (schema := schema_named(node.dialect, node.op, node.version)) is not None:
        return sorted({*schema.attributes, *node.attrs})
    return sorted(node.attrs) or None


def _like(old: object, given: Any) -> object:
    """A user's value in the form in which nodes hold attributes."""
    if isinstance(old, Weights):
        return Weights.of(given, old.dtype)
    plain = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    if isinstance(plain, list | tuple | range):
        return tuple(_like(old[0] if isinstance(old, tuple) and old else None, item) for item in plain)
    if isinstance(old, np.dtype):
        return np.dtype(plain)
    return float(plain) if isinstance(old, float) and isinstance(plain, int) else plain


def _operands(inference: Inference, node: Node, changes: Mapping[int | str, Any]) -> tuple[Value | None, ...]:
    operands, names = list(node.inputs), NameSupply(inference.module.graph)
    for key, given in changes.items():
        index = _position(inference, node, key)
        operands += [None] * (index + 1 - len(operands))
        old = operands[index]
        if given is None or isinstance(given, str):
            operands[index] = None if given is None else inference.value(given)
            continue
        name = names.fresh(f"{old.name if old else node.known_as}/edited")
        value = Value.of(name, _array(inference, node, old, given))
        operands[index] = replace(value, quantization=old.quantization if old else None)
    while operands and operands[-1] is None and len(operands) > len(node.inputs):
        operands.pop()
    return tuple(operands)


def _position(inference: Inference, node: Node, key: int | str) -> int:
    """An input by its position, the op's name for it, or its tensor's name."""
    roles = inference.ops.resolve(node, inference.module).operand_names
    if isinstance(key, int):
        if not 0 <= key < (count := max(len(node.inputs) + 1, len(roles))):
            raise UsageError(
                f"{node.label} takes at most {counted(count, 'input')}, from 0 on, so none is {key}."
            )
        return key
    positions = {role: index for index, role in enumerate(roles)}
    positions |= {value.name: index for index, value in reversed(list(enumerate(node.inputs))) if value}
    if key not in positions:
        raise unknown_name(f"input of {node.label}", key, positions)
    return positions[key]


def _array(inference: Inference, node: Node, old: Value | None, given: Any) -> np.ndarray[Any, Any]:
    """Numbers take the type of the tensor that they replace, unless they come as an array."""
    dtype = None if old is None or isinstance(given, np.ndarray) else inference.fact(old).dtype
    try:
        array = np.asarray(given)
        typed = array if dtype is None else np.asarray(given, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(f"{given!r:.60} is no tensor for {node.label}: {error}.") from None
    if array.dtype.kind not in "biuf" or (typed.dtype.kind in "iu" and not np.array_equal(array, typed)):
        wanted = "whole numbers" if typed.dtype.kind in "iu" else "numbers"
        raise UsageError(f"{node.label} takes {wanted} there, or a tensor's name, and not {given!r:.60}.")
    is_untyped = dtype is None and not isinstance(given, np.ndarray) and array.dtype.kind == "f"
    return typed.astype(np.float32) if is_untyped else typed.copy()


def _replaced(inference: Inference, graph: Graph, old: Node, new: Node) -> Graph:
    """The graph with a node swapped, however deep it lies."""
    if old not in graph.nodes:
        holder, key = next(
            (node, key)
            for node in graph.nodes
            for key, inner in node.subgraphs.items()
            if old in inner.all_nodes()
        )
        old, new = holder, holder.with_attr(key, _replaced(inference, holder.attrs[key], old, new))
    try:
        nodes = in_dependency_order([new if node is old else node for node in graph.nodes])
    except CycleError:
        raise UsageError(f"{old.label} cannot read a tensor that is computed from its own result.") from None
    changed = replace(graph, nodes=nodes)
    if graph is inference.module.graph and (strangers := set(changed.captures) - set(graph.captures)):
        raise UsageError(f"{strangers.pop().name!r} is inside a subgraph, where that node cannot read it.")
    # After an op that has no rule, the stored shape is all that is known.
    fact = inference.trace.fact
    stale = (
        n for n in descendants(changed, new) if all(fact(v).basis is not Basis.UNVERIFIED for v in n.results)
    )
    return without_stored_shapes(changed, stale)
