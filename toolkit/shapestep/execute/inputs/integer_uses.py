"""What a model does with an integer input, which decides the numbers that are valid there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from shapestep.dims import Dim, Shape
from shapestep.infer import Inference, Inferred, SymbolTable, Trace, Walk
from shapestep.ir import Value
from shapestep.ops import Broken, Op, Rearrange, ShapeContext, Unknown
from shapestep.ops import elementwise as each
from shapestep.ops.elementwise.logic import BitShift
from shapestep.ops.indexing import Lookup
from shapestep.ops.indexing.one_hot import OneHot
from shapestep.ops.indexing.scatter import Scatter, ScatterElements
from shapestep.ops.layout.permute import ReverseSequence
from shapestep.ops.recurrent.layer import Recurrent
from shapestep.ops.reduction.losses import NegativeLogLikelihoodLoss
from shapestep.ops.reduction.reduce import ReduceProd

_DIVIDING = (each.Div, each.FloorDiv, each.Mod)
_EXPLOSIVE = (each.Pow, each.Exp, BitShift, ReduceProd)
_NEEDING_POSITIVES = (each.Log, each.Sqrt, each.Rsqrt, each.Reciprocal)
_NEVER_OVERFLOWING = (
    *(Rearrange, each.Identity, each.Where, each.Compare, each.Min, each.Max, each.Clip),
    *(each.Add, each.Sub, each.Neg, each.Abs, each.functions.Sign, *_DIVIDING),
)


@dataclass
class IntegerUses:
    tables: list[Shape] = field(default_factory=list)
    """For each table that it indexes: the size of the axis, or of one axis for each coordinate."""
    scatters: bool = False
    """Whether it says where to write, so that a repeated index would leave the result unspecified."""
    lengths: list[Dim] = field(default_factory=list)
    """The axes of which it says how much is filled."""
    steered: list[Shape | None] = field(default_factory=list)
    """The tensors whose shape, axes or trip count it decides."""
    divides: bool = False
    must_be_small: bool = False
    must_be_positive: bool = False
    may_overflow: bool = False


def integer_uses(inference: Inference, start: Value) -> IntegerUses:
    """Follow an input's numbers through the graph and its subgraphs, until they are used up."""
    uses = IntegerUses()
    # The flag says whether the numbers have only been moved so far.
    worklist = [(inference.trace, start, True)]
    seen = set(worklist)
    while worklist:
        home, value, is_unchanged = worklist.pop()
        uses.must_be_small |= home.outer is not None and value in home.graph.outputs
        for trace, step, index in _readers(home, value):
            op = step.op
            if not _is_arithmetic(op, index):
                _note_role(uses, inference, trace, op, index, is_unchanged)
                continue
            _note_limits(uses, trace, op, index, is_unchanged)
            if not isinstance(op, each.Compare) and op.category != "measure":
                is_moved = is_unchanged and isinstance(op, Rearrange | each.Cast | each.Identity)
                results = {(trace, result, is_moved): None for result in op.node.results}
                worklist += [result for result in results if result not in seen]
                seen.update(results)
    return uses


def _readers(trace: Trace, value: Value) -> Iterator[tuple[Trace, Inferred, int]]:
    for node in trace.graph.consumers.get(value, ()):
        step = trace.step_of[node]
        yield from ((trace, step, index) for index, each in enumerate(node.inputs) if each is value)
        for inner in step.inner:
            yield from _readers(inner, value)


def _is_arithmetic(op: Op, index: int) -> bool:
    """Whether an operand is computed with or copied, as opposed to saying how or where."""
    if isinstance(op, Scatter):
        return index != 1
    if isinstance(op, Rearrange):
        return index in op.sources()
    if isinstance(op, each.Elementwise):
        return True
    if op.grows_from_sizes or op.node.subgraphs:
        return False
    return index == 0 or (index == 1 and op.category == "layer")


def _note_limits(uses: IntegerUses, trace: Trace, op: Op, index: int, is_unchanged: bool) -> None:
    is_divisor = isinstance(op, _DIVIDING) and index == 1
    uses.divides |= is_divisor
    uses.must_be_positive |= isinstance(op, _NEEDING_POSITIVES)
    uses.may_overflow |= not isinstance(op, _NEVER_OVERFLOWING)
    dtype = trace.fact(op.node.input(index)).dtype
    # What a cast makes of a float that is out of range is unspecified.
    truncates = isinstance(op, each.Cast) and not is_unchanged and dtype is not None and dtype.kind == "f"
    uses.must_be_small |= isinstance(op, _EXPLOSIVE) or truncates or (is_divisor and not is_unchanged)


def _note_role(
    uses: IntegerUses, inference: Inference, trace: Trace, op: Op, index: int, is_unchanged: bool
) -> None:
    uses.must_be_small = True
    first = op.node.inputs[0]
    shape = trace.fact(first).shape if first else None
    if is_unchanged and isinstance(op, Recurrent | ReverseSequence) and shape:
        uses.lengths += shape[:2]
    elif is_unchanged and (table := _table(inference, trace, op, index)):
        uses.tables.append(table)
        uses.scatters |= isinstance(op, Scatter) and op.reduction == "none"
    else:
        uses.steered.append(shape)


def _table(inference: Inference, trace: Trace, op: Op, index: int) -> Shape | None:
    scratch = Trace(trace.graph, trace.solver, outer=trace, ops=inference.ops)
    at = ShapeContext(op.node, Walk(inference.module, scratch, SymbolTable(()), learns=False))
    try:
        if isinstance(op, Lookup) and index == op.indices:
            return op.limits(at)
        if isinstance(op, ScatterElements):
            return (at.shape(0)[op.axis(at)],)
        if isinstance(op, Scatter) and isinstance(depth := at.shape(1)[-1], int):
            return at.shape(0)[:depth]
        if isinstance(op, OneHot) and index == 0:
            return (trace.fact(op.node.output()).shape or ())[op.axis(at) :][:1]
        if isinstance(op, NegativeLogLikelihoodLoss) and index == 1:
            return at.shape(0)[1:2]
    except (Unknown, Broken):
        pass
    return None
