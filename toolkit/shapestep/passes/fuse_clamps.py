"""Merge chains of Relu, Clip, Min and Max, and hand them to a TFLite op as its fused activation."""

from dataclasses import replace

import numpy as np

from shapestep.ir import Patch, Value
from shapestep.ops import Op
from shapestep.ops.elementwise import Clip, Max, Min, Relu
from shapestep.passes.shared.clamps import FUSED_ACTIVATIONS, Limits, as_clamp, fused_limits
from shapestep.passes.shared.fusing import require_private, require_unquantized, with_activation
from shapestep.passes.shared.proofs import bypassed
from shapestep.rewriting.emit.emitter import Emitter
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.rule import CannotRewrite, Declined, Pass, rewrite

_APPLY_ACTIVATIONS = {
    *("ADD", "SUB", "MUL", "DIV", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
    *("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED"),
}
"""Other ops have the option too, but runtimes refuse or ignore it there."""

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
    return emit.patch(_clamped(inner[0], both, emit)).because(f"{inner[1]} and then {outer[1]} is {both}")


def _clamped(value: Value, limits: Limits, emit: Emitter) -> Value:
    if limits == Limits(0):
        return emit.elementwise("Relu", value)
    if not emit.is_onnx:
        if limits not in FUSED_ACTIVATIONS or emit.dtype(value) != np.float32:
            raise CannotRewrite(f"the format has no one op that clamps to {limits}")
        return emit.node(FUSED_ACTIVATIONS[limits], value)
    if emit.dtype(value) == np.float64:
        emit.need("a Clip of float64", opset=12)
    if emit.opset < 11:
        return emit.node("Clip", value, min=float(limits.low), max=float(limits.high))
    # A limit that is left out is the largest finite number, not infinity.
    return emit.node("Clip", value, *(emit.constant(limit, emit.dtype(value), "limit") for limit in limits))


@rewrite(on=(Relu, Clip, Min, Max))
def clamp_inside_producer(op: Op, facts: Facts) -> Patch | Declined:
    """A TFLite op can clamp its own result, as its fused activation."""
    if op.node.dialect != "lite":
        return Declined("only TFLite and Circle have fused activations")
    if (clamp := as_clamp(op, facts)) is None:
        return _NO_CLAMP
    (source, limits), producer = clamp, facts.producer(clamp[0])
    own = fused_limits(producer) if producer and producer.node.op in _APPLY_ACTIVATIONS else None
    if producer is None or own is None:
        return Declined("its input does not come from an op that can apply it")
    if not op.node.output().quantized_like(source):
        return Declined("it also changes the quantization")
    if facts.dtype(source) not in ((np.int8, np.uint8) if source.quantization else (np.float32,)):
        return Declined(f"not every kernel for {facts.dtype(source)} applies a fused activation")
    if (both := own.then(limits)) not in FUSED_ACTIVATIONS:
        return Declined(f"no fused activation clamps to {both}")
    require_private(source, facts)
    fused = replace(with_activation(producer.node, FUSED_ACTIVATIONS[both]), outputs=op.node.outputs)
    return Patch.replace([producer.node, op.node], fused).because(f"{fused.label} can clamp to {both} itself")


PASS = Pass(
    "fuse_clamps",
    "Merge chains of Relu, Clip, Min and Max, and make them the fused activation of a TFLite op.",
    (merge_clamp_pair, clamp_inside_producer),
)
