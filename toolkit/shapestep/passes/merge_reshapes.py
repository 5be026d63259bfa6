"""Do in one node what a chain of reshapes does."""

from dataclasses import replace

from shapestep.ir import Patch
from shapestep.ops.layout import Reshape, ReshapeTo
from shapestep.passes.shared.proofs import require_plain_copies
from shapestep.passes.shared.reshaping import reshaped
from shapestep.rewriting.emit.emitter import Emitter
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.rule import Declined, Pass, rewrite


@rewrite(on=Reshape)
def merge_reshape_pair(op: Reshape, facts: Facts) -> Patch | Declined:
    """A reshape of a reshape can start from the first one's input."""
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


PASS = Pass("merge_reshapes", "Do in one node what a chain of reshapes does.", (merge_reshape_pair,))
