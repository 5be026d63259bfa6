"""Remove conversions that change nothing, or that undo each other."""

import numpy as np

from shapestep.ir import Patch
from shapestep.ops.elementwise import Cast
from shapestep.ops.quantization import Dequantize, Quantize
from shapestep.passes.shared.proofs import bypassed
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite
from shapestep_kernels.arrays import DType

_CAST_EVERYWHERE = tuple(map(np.dtype, ("bool", "int32", "int64", "float32")))
"""Every runtime converts any of these to any other."""
_SAFE_SCALES = (1e-30, 1e30)


@rewrite(on=Cast)
def drop_idle_cast(op: Cast, facts: Facts) -> Patch | Declined:
    """A Cast to the type that its input already has does nothing."""
    source = op.node.input(0)
    before, after = facts.dtype(source), facts.dtype(op.node.output())
    if before != after:
        return Declined(lambda: f"it converts {before} to {after}")
    return bypassed(op, source, f"its input is already {before}")


@rewrite(on=Cast)
def skip_lossless_cast(op: Cast, facts: Facts) -> Patch | Declined:
    """Merge two Casts in a row if the first loses nothing."""
    inner = facts.producer(op.node.input(0), Cast)
    if inner is None or op.is_quantized or inner.is_quantized or not inner.is_pure:
        return Declined("its input does not come from a plain Cast")
    source = inner.node.input(0)
    first, middle, last = map(facts.dtype, (source, inner.node.output(), op.node.output()))
    if not _holds_every(middle, first):
        return Declined(f"{middle} does not hold every {first}")
    reason = f"{middle} holds every {first}"
    if first == last:
        return bypassed(op, source, reason)
    # An integer that is out of range wraps around, but as a float it does not.
    is_alike = first.kind == "b" or (first.kind == "f") == (middle.kind == "f")
    if not is_alike or first not in _CAST_EVERYWHERE or last not in _CAST_EVERYWHERE:
        return Declined(f"a runtime may convert {first} to {last} otherwise, or not at all")
    emit = Emitter(op, facts)
    return emit.patch(emit.cast(source, last)).because(reason)


def _holds_every(wide: DType, narrow: DType) -> bool:
    if wide.kind not in "iuf" or narrow.kind not in "biuf" or not wide.isbuiltin == narrow.isbuiltin == 1:
        return False
    if narrow.kind in "iu" and wide.kind == "f":  # NumPy calls int64 to float64 safe.
        return wide.itemsize > narrow.itemsize
    return bool(np.can_cast(narrow, wide))


@rewrite(on=Quantize)
def drop_requantization(op: Quantize, facts: Facts) -> Patch | Declined:
    """Quantizing what was just dequantized, with the same scale and zero point, gives the same integers."""
    source, result = op.node.input(0), op.node.output()
    if source.quantization is not None and facts.dtype(source) == facts.dtype(result):
        return bypassed(op, source, "its input is already quantized in the same way")
    inner = facts.producer(source, Dequantize)
    if inner is None:
        return Declined("its input is not dequantized")
    integers = inner.node.input(0)
    dtype = facts.dtype(integers)
    before, after = inner.quantization(facts.at(inner)), op.quantization(facts.at(op))
    if dtype != facts.dtype(result) or before is None or not before.same_as(after):
        return Declined("the two differ in type, scale or zero point")
    is_exact = dtype.kind in "iu" and dtype.itemsize <= 2 and facts.dtype(source) == np.float32
    low, high = _SAFE_SCALES
    if not is_exact or op.attr("precision", 0) or not ((before.scale > low) & (before.scale < high)).all():
        return Declined("the floats in between may not tell all the integers apart")
    return bypassed(op, integers, f"it undoes {inner.node.label}, which has the same scale and zero point")


PASS = Pass(
    "simplify_casts",
    "Remove casts that change nothing, and conversions that undo each other.",
    (drop_idle_cast, skip_lossless_cast, drop_requantization),
)
