"""A forward data-flow analysis: which axes keep the positions of an input's axis, in their order."""

from __future__ import annotations

from collections.abc import Collection

from shapestep.dims import Shape, product, symbols_of
from shapestep.ir import Value
from shapestep.ops import Broken, Op, Rearrange, Unknown
from shapestep.ops.indexing import Gather
from shapestep.ops.layout import (
    Concat,
    DepthToSpace,
    Expand,
    Pad,
    Reshape,
    Slice,
    SpaceToDepth,
    Split,
    Transpose,
)
from shapestep.ops.spatial import Resize, Windowed
from shapestep.rewriting import Facts


def axes_in_order(facts: Facts, names: Collection[str]) -> dict[Value, set[int]]:
    """For each tensor, the axes along which the start is the input's start and the end is its end.

    One such operand is enough, since the others of an op line up with it.
    """
    graph, found = facts.editor.base, dict[Value, set[int]]()
    for value in graph.inputs:
        found[value] = {
            a for a, size in enumerate(_shape(facts, value)) if symbols_of(size).intersection(names)
        }
    for node in graph.nodes:
        op = facts.op(node)
        for result in node.results:
            found[result] = set()
            for index, source in enumerate(node.inputs):
                for axis in found.get(source, ()) if source else ():
                    try:
                        found[result].update(_carried(op, facts, index, axis, _shape(facts, result)))
                    except (Unknown, Broken):
                        continue
    return found


def _shape(facts: Facts, value: Value) -> Shape:
    return facts.trace.settled(value).shape or ()


def _carried(op: Op, facts: Facts, index: int, axis: int, result: Shape) -> list[int]:
    """The axes of a result that an axis of one input becomes."""
    at, source = facts.at(op), _shape(facts, op.node.input(index))
    alike = [place for place, size in enumerate(result) if size == source[axis]]
    match op:
        case Transpose():
            return [op.permutation(at).index(axis)]
        case Windowed() | Resize() | DepthToSpace() | SpaceToDepth() | Pad():
            return [axis] if len(result) == len(source) and symbols_of(result[axis]) else []
        case Slice():
            start, _, step = op.cuts(at)[axis]
            is_forward = isinstance(start, int) and isinstance(step, int) and step > 0
            return [place for place, kept in enumerate(op.output_axes(at)) if kept == axis and is_forward]
        case Reshape():
            return [place for place in alike if facts.equal(product(result[:place]), product(source[:axis]))]
        case Gather():
            return [] if index == op.table and axis == op.axis(at) else alike
    return [] if isinstance(op, Rearrange) and not isinstance(op, Concat | Split | Expand) else alike
