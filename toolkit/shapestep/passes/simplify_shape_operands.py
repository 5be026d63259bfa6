"""Replace computed targets and bounds with constants that mean the same at every size."""

from collections.abc import Sequence
from dataclasses import replace

from shapestep.dims import Dim, Expr, format_shape
from shapestep.ir import Patch, Value
from shapestep.ops.layout import Expand, ReshapeTo, Slice
from shapestep.ops.layout.repeat import BroadcastTo
from shapestep.ops.layout.sizes import listed
from shapestep.passes.shared.proofs import require_plain_copies
from shapestep.passes.shared.reshaping import numbers_in, plainest_target, reshaped
from shapestep.passes.shared.sizes import Planner
from shapestep.passes.shared.slicing import constant_slices
from shapestep.rewriting import CannotRewrite, Declined, Emitter, Facts, Pass, rewrite

_IS_CONSTANT = Declined("nothing is computed for it")


@rewrite(on=ReshapeTo)
def simplify_reshape_target(op: ReshapeTo, facts: Facts) -> Patch | Declined:
    """Replace a computed Reshape target with a constant, using 0 (copy this dim) and -1 (infer it)."""
    node = op.node
    if len(node.reads) < 2 or node.input(1).constant is not None:
        return _IS_CONSTANT
    source, result = facts.shape(node.input(0)), facts.shape(node.output())
    emit = Emitter(op, facts)
    if not op.target_is_operand:
        if (plain := reshaped(emit, node.input(0), result)) is None:
            return Declined(f"no constant target gives {format_shape(result)} at every size")
        return emit.patch(plain).because(f"a constant target gives {format_shape(result)} at every size")
    target = plainest_target(source, result, facts, zero_copies=emit.zero_copies) or _with_copies(op, facts)
    edited = op.with_target(_operand(emit, target), uses_shorthand=0 in target or -1 in target)
    reason = f"the target {listed(target)} turns {format_shape(source)} into {format_shape(result)}"
    return Patch.replace(node, *emit.nodes, edited).because(f"{reason} at every valid size")


def _with_copies(op: ReshapeTo, facts: Facts) -> list[Dim]:
    """The op's own target, with 0 for each size that it takes from the input's same axis."""
    source, target = facts.shape(op.node.input(0)), op.target(facts.at(op))
    sizes = [facts.solver.simplify(size) for size in target if size is not None]
    if len(sizes) < len(target) or not op.zero_copies:
        raise CannotRewrite("its target depends on data, or may ask for an empty axis")
    return [
        0 if isinstance(size, Expr) and axis < len(source) and facts.equal(size, source[axis]) else size
        for axis, size in enumerate(sizes)
    ]


@rewrite(on=Expand)
def simplify_expand_target(op: Expand, facts: Facts) -> Patch | Declined:
    """In a computed Expand target, write 1 for each size that the input already has."""
    node = op.node
    if len(node.reads) < 2 or node.input(1).constant is not None:
        return _IS_CONSTANT
    if isinstance(op, BroadcastTo):
        return Declined("its target must spell out every size")
    source, result = facts.shape(node.input(0)), facts.shape(node.output())
    beneath = (1,) * (len(result) - len(source)) + source
    target = [1 if facts.equal(had, size) else size for had, size in zip(beneath, result)]
    emit = Emitter(op, facts)
    edited = replace(node, inputs=(node.input(0), _operand(emit, target)))
    reason = f"the target {listed(target)} expands {format_shape(source)} to {format_shape(result)}"
    return Patch.replace(node, *emit.nodes, edited).because(reason)


def _operand(emit: Emitter, sizes: Sequence[Dim]) -> Value:
    """A new input 1 for the op: a constant, or else a chain that is shorter than the one it has."""
    if (numbers := numbers_in(sizes)) is not None:
        return emit.indices(numbers, "target")
    planner = Planner(emit, emit.index_type)
    found = planner.cheaper(sizes, (len(sizes),), [emit.old.input(1)], keeps_node=True)
    if found is None:
        raise CannotRewrite(f"it needs {listed(sizes)}, and no fewer nodes compute that")
    return found.build(emit)


@rewrite(on=Slice)
def use_constant_bounds(op: Slice, facts: Facts) -> Patch | Declined:
    """Replace computed Slice bounds with constants, counted from the start or the end of the axis."""
    node = op.node
    if all(value.constant is not None for value in node.reads[1:]):
        return _IS_CONSTANT
    at, shape = facts.at(op), facts.shape(node.input(0))
    if not op.keeps_axes(at):
        return Declined("it drops or adds an axis")
    require_plain_copies(op)
    parts = constant_slices(shape, op.cuts(at), at, facts)
    emit = Emitter(op, facts)
    result = emit.slice(node.input(0), len(shape), parts) if parts else node.input(0)
    return emit.patch(result).because(f"constant bounds keep the same of {format_shape(shape)} at every size")


PASS = Pass(
    "simplify_shape_operands",
    "Give a Reshape, Expand or Slice a constant operand that means the same at every size, or a simpler one.",
    (simplify_reshape_target, simplify_expand_target, use_constant_bounds),
)
