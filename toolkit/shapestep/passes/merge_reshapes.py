"""Merge chains of reshapes."""

from dataclasses import replace

from shapestep.ir import Patch
from shapestep.ops.layout import Reshape, ReshapeTo
from shapestep.passes.shared.proofs import require_plain_copies
from shapestep.passes.shared.reshaping import reshaped
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite


@rewrite(on=Reshape)
def merge_reshape_pair(op: Reshape, facts: Facts) -> Patch | Declined:
    """Merge two reshapes in a row into one."""
    node = op.node
    inner = facts.producer(node.input(0), Reshape)
    if inner is None:
        return Declined("its input does not come from a reshape")
    require_plain_copies(inner, op)
    source, shape = inner.node.input(0), facts.shape(node.output())
    reason = f"together they turn {facts.shape_text(source)} into {facts.shape_text(node.output())}"
    if isinstance(op, ReshapeTo):
        direct = replace(node, inputs=(source, *node.inputs[1:]))
        if facts.would_give(direct, shape):
            return Patch.replace(node, direct).because(reason)
    emit = Emitter(op, facts)
    result = reshaped(emit, source, shape)
    if result is None:
        return Declined(f"{reason}, which no one target does at every size, empty tensors included")
    return emit.patch(result).because(reason)


PASS = Pass("merge_reshapes", "Merge a chain of reshapes into one node.", (merge_reshape_pair,))
