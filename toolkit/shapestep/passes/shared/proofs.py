"""Questions that several passes ask before they rewrite."""

import numpy as np

from shapestep.dims import Dim, eq
from shapestep.ir import Patch, Value
from shapestep.ops import Op
from shapestep.ops.core.fused import activation_of
from shapestep.ops.creation import Fill
from shapestep.ops.elementwise.casts import Densify
from shapestep.ops.layout import Expand, Reshape, Tile, Transpose
from shapestep.ops.quantization import Dequantize
from shapestep.rewriting import CannotRewrite, Declined, Facts
from shapestep_kernels.arrays import Array

_LARGEST_SCANNED_CONSTANT = 1 << 16
_MOST_COPIES_FOLLOWED = 8


def bypassed(op: Op, source: Value, reason: str) -> Patch | Declined:
    """Remove an op whose result has the elements of `source`, unless they would then mean something else."""
    if not op.node.output().quantized_like(source):
        return Declined(f"its result is not quantized as {source.name!r} is")
    if (activation := activation_of(op.node)) != "NONE":
        return Declined(f"it also applies {activation}")
    return Patch((op.node,), (), {op.node.output(): source}, reason)


def shapes_differ(first: Value, second: Value, facts: Facts) -> Declined:
    return Declined(lambda: f"cannot prove {facts.shape_text(first)} == {facts.shape_text(second)}")


def require_plain_copies(*ops: Op) -> None:
    """Decline unless each op's result is quantized as its input is, and no input is a variable."""
    for op in ops:
        source = op.node.input(0)
        if source.is_state or not op.node.output().quantized_like(source):
            raise CannotRewrite(f"{op.node.label} changes the quantization, or reads a variable")


def unpacks_weights(op: Op) -> bool:
    """Whether an op turns quantized, half-precision or sparse data into plain floats."""
    return isinstance(op, Dequantize | Densify)


def is_one(facts: Facts, size: Dim) -> bool:
    return size == 1 if isinstance(size, int) else facts.proves(eq(size, 1))


def uniform(value: Value, facts: Facts) -> Array | None:
    """The one number that every element of a tensor is, at every size, as a 0-d array."""
    for _ in range(_MOST_COPIES_FOLLOWED):
        if value.quantization is not None:
            return None
        if (data := facts.fact(value).data) is not None:
            array = facts.constant(value) if 0 < data.size <= _LARGEST_SCANNED_CONSTANT else None
            return None if array is None else _only_element(array)
        producer = facts.producer(value)
        if isinstance(producer, Fill):
            is_known = all(facts.fact(each).data for each in producer.node.reads[1:])
            return producer.value(facts.at(producer)) if is_known else None
        if not isinstance(producer, Expand | Reshape | Tile | Transpose):
            return None
        value = producer.node.input(0)
    return None


def _only_element(array: Array) -> Array | None:
    if array.dtype.kind not in "biuf":
        return None
    first = np.asarray(array.flat[0])
    if array.size == 1:
        return first
    is_uniform = array.flat[-1] == first and array.tobytes() == first.tobytes() * array.size
    return first if is_uniform else None
