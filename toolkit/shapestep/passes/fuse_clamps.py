"""Merge chains of Relu, Clip, Min and Max, and make them the fused activation of the op before."""

from dataclasses import replace

from shapestep.ir import Patch
from shapestep.ops import Op
from shapestep.ops.elementwise import Clip, Max, Min, Relu
from shapestep.passes.shared.clamps import as_clamp, fused_limits
from shapestep.passes.shared.fusing import require_private, require_unquantized
from shapestep.passes.shared.proofs import bypassed
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite

_NO_CLAMP = Declined("it is no clamp between constant limits")


@rewrite(on=(Relu, Clip, Min, Max))
def merge_clamp_pair(op: Op, facts: Facts) -> Patch | Declined:
    """Two clamps in a row are one."""
    if (outer := as_clamp(op, facts)) is None:
        return _NO_CLAMP
    producer = facts.producer(outer[0])
    if producer is None or (inner := as_clamp(producer, facts)) is None:
        return Declined("its input does not come from a clamp")
    require_unquantized(producer, op)
    if facts.dtype(outer[0]).kind != "f":
        return Declined("runtimes clip few types of integer")
    both = inner[1].then(outer[1])
    if both == inner[1]:
        return bypassed(op, outer[0], f"{producer.node.label} already keeps it within {both}")
    require_private(outer[0], facts)
    emit = Emitter(op, facts)
    return emit.patch(emit.clamp(inner[0], *both)).because(f"{inner[1]} and then {outer[1]} is {both}")


@rewrite(on=(Relu, Clip, Min, Max))
def clamp_inside_producer(op: Op, facts: Facts) -> Patch | Declined:
    """Make a clamp the fused activation of the op before it, where the format has those."""
    if (clamp := as_clamp(op, facts)) is None:
        return _NO_CLAMP
    (source, limits), producer = clamp, facts.producer(clamp[0])
    own = fused_limits(producer) if producer else None
    if producer is None or own is None:
        return Declined("its input does not come from an op that can apply it")
    if not op.node.output().quantized_like(source):
        return Declined("it also changes the quantization")
    both = own.then(limits)
    fused = replace(Emitter(op, facts).with_clamp(producer.node, *both), outputs=op.node.outputs)
    require_private(source, facts)
    return Patch.replace([producer.node, op.node], fused).because(f"{fused.label} can clamp to {both} itself")


PASS = Pass(
    "fuse_clamps",
    "Merge chains of Relu, Clip, Min and Max, and make them the fused activation of the op before.",
    (merge_clamp_pair, clamp_inside_producer),
)
