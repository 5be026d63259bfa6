"""Merge and cancel transposes."""

from shapestep.ir import Patch
from shapestep.ops.layout import Transpose
from shapestep.passes.shared.proofs import bypassed, is_one, require_plain_copies
from shapestep.passes.shared.reshaping import reshaped
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite


@rewrite(on=Transpose)
def merge_transpose_pair(op: Transpose, facts: Facts) -> Patch | Declined:
    """Two transposes in a row are one, or none."""
    inner = facts.producer(op.node.input(0), Transpose)
    if inner is None:
        return Declined("its input does not come from a transpose")
    require_plain_copies(inner, op)
    first, second = inner.permutation(facts.at(inner)), op.permutation(facts.at(op))
    source, both = inner.node.input(0), [first[axis] for axis in second]
    if both == sorted(both):
        return bypassed(op, source, f"{list(second)} undoes {list(first)}")
    emit = Emitter(op, facts)
    return emit.patch(emit.transpose(source, both)).because(
        f"{list(first)} and then {list(second)} is {both}"
    )


@rewrite(on=Transpose)
def reshape_for_unit_axes(op: Transpose, facts: Facts) -> Patch | Declined:
    """A transpose that moves only axes of size 1 keeps the elements in order: it is a reshape, or nothing."""
    source, result = op.node.input(0), op.node.output()
    shape, order = facts.shape(source), list(op.permutation(facts.at(op)))
    if order == sorted(order):
        return bypassed(op, source, "it leaves every axis in its place")
    others = [axis for axis in order if not is_one(facts, shape[axis])]
    if others != sorted(others):
        return Declined(lambda: f"it reorders axes of {facts.shape_text(source)} that may be longer than 1")
    reason = f"it moves no axis of {facts.shape_text(source)} but those that are 1 at every valid size"
    if facts.same_shape(source, result):
        return bypassed(op, source, reason)
    require_plain_copies(op)
    emit = Emitter(op, facts)
    same_order = reshaped(emit, source, facts.shape(result))
    if same_order is None:
        return Declined(f"no constant target gives {facts.shape_text(result)} at every size")
    return emit.patch(same_order).because(reason)


PASS = Pass(
    "merge_transposes",
    "Merge and cancel transposes, and turn those that move only axes of size 1 into reshapes.",
    (merge_transpose_pair, reshape_for_unit_axes),
)
