"""How a tensor holds reals: as narrow floats, or as integers with a scale."""

from __future__ import annotations

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from shapestep.compare.accuracy.tape import Tape
from shapestep.compare.difference import is_float
from shapestep.ir import Quantization, Value
from shapestep.ops import Datum, Op, Rearrange, RunContext
from shapestep.ops.elementwise import Cast, Identity
from shapestep.ops.quantization.convert import Conversion
from shapestep.ops.spatial.pool import MaxPool
from shapestep_kernels import affine
from shapestep_kernels.arrays import Array, DType

FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class Encoding:
    dtype: DType
    quantization: Quantization | None = None

    @property
    def is_narrow(self) -> bool:
        return self.quantization is not None or self.dtype.itemsize < 4

    def decode(self, datum: Datum) -> Array:
        array, q = np.asarray(datum), self.quantization
        if q is None:
            return array.astype(FLOAT32) if self.is_narrow else array
        scale, zero = (affine.spread(x, array.shape, q.axis, q.block_size) for x in (q.scale, q.zero_point))
        return np.asarray((array.astype(FLOAT32) - zero.astype(FLOAT32)) * scale.astype(FLOAT32))

    def encode(self, reals: Array) -> Array:
        if (q := self.quantization) is None:
            return reals.astype(self.dtype, copy=False)
        scale, zero = (affine.spread(x, reals.shape, q.axis, q.block_size) for x in (q.scale, q.zero_point))
        steps = reals / scale.astype(FLOAT32)
        steps = steps if is_float(self.dtype) else np.rint(steps) + zero.astype(FLOAT32)
        return np.asarray(np.clip(steps, *self._levels)).astype(self.dtype)

    @property
    def _levels(self) -> tuple[float, float]:
        limits = ml_dtypes.finfo(self.dtype) if is_float(self.dtype) else ml_dtypes.iinfo(self.dtype)
        return float(limits.min), float(limits.max)

    @property
    def step(self) -> float:
        """The largest scale; 0 for floats."""
        return 0.0 if self.quantization is None else float(np.max(self.quantization.scale))

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest real that it can hold."""
        if (q := self.quantization) is None:
            return self._levels
        scale, zero = q.scale.astype(float).ravel(), q.zero_point.astype(float).ravel()
        lows, highs = ((level - zero) * scale for level in self._levels)
        return float(lows.min()), float(highs.max())

    def same_as(self, other: Encoding) -> bool:
        if self.quantization is None:
            return other.quantization is None and self.dtype == other.dtype
        return self.range == other.range


def converts(op: Op) -> bool:
    """Whether an op's result is its first operand in another encoding."""
    return isinstance(op, Conversion | Cast | Identity)


def only_moves(op: Op) -> bool:
    """Whether each element of an op's result is one of an operand's."""
    return isinstance(op, Rearrange | MaxPool | Identity | Cast)


def encoding_of(tape: Tape, value: Value, datum: Datum) -> Encoding | None:
    """None for a tensor that holds no reals, or whose scale is computed as the model runs."""
    if not isinstance(datum, np.ndarray) or datum.dtype.kind in "bcOSU":
        return None
    if is_float(datum.dtype) and datum.itemsize > 1:
        return Encoding(datum.dtype)
    if value.quantization is not None:
        return Encoding(datum.dtype, value.quantization)
    quantization = _scale_from_readers(tape, value, datum) if datum.itemsize <= 2 else None
    return Encoding(datum.dtype, quantization) if quantization else None


def _scale_from_readers(tape: Tape, start: Value, datum: Array) -> Quantization | None:
    """ONNX's ops take a quantized tensor's scale and zero point as the two operands after it."""
    worklist = [start]
    for value in worklist:
        for op in tape.consumers.get(value, ()):
            operands = op.node.inputs
            if value not in operands:
                continue
            after = [v for v in operands[operands.index(value) + 1 :][:2] if v and tape.is_static(v)]
            if isinstance(op, Conversion) and value is start and len(after) == len(op.node.reads) - 1:
                return op.quantization(RunContext(op.node, [datum, *map(tape.__getitem__, after), None]))
            scale, zero = (*(np.asarray(tape[v]) for v in after), np.zeros((), np.int8), None)[:2]
            if zero is not None and scale is not None and is_float(scale.dtype):
                axes = [axis for axis, size in enumerate(datum.shape) if size == scale.size]
                if scale.size == 1 or (value is start and scale.ndim == 1 and axes):
                    # Filters have their channels first, and the right side of a product last.
                    return Quantization(scale, zero, 0 if not axes else axes[0 if datum.ndim > 2 else -1])
            if only_moves(op):
                worklist += op.node.results
    return None
