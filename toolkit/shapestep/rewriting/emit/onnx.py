"""New ONNX nodes, in the model's own opset."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shapestep.dims import Dim
from shapestep.ir import Node, Value
from shapestep.ops.linear import MatMul
from shapestep.rewriting.declining import CannotRewrite
from shapestep.rewriting.emit.emitter import Emitter
from shapestep_kernels.arrays import DType

_FIRST_OPSET = {
    "Reshape": 5,
    "Cast": 6,
    "HardSigmoid": 6,
    "arithmetic that broadcasts": 7,
    "Gemm": 7,
    "Expand": 8,
    "Greater": 9,
    "Slice with steps": 10,
    "Slice with computed bounds": 10,
    "Pad with computed amounts": 11,
    "Range": 11,
    "Clip of float64": 12,
    "HardSwish": 14,
    "Shape of some axes": 15,
    "LayerNormalization": 17,
    "Gelu": 20,
    "RMSNormalization": 23,
    "Swish": 24,
}
"""From which opset on an op has the form that is written here. Others have always had it."""
_END = 2**63 - 1


class OnnxEmitter(Emitter, format="onnx"):
    dialect = "onnx"
    zero_copies = True

    @cached_property
    def opset(self) -> int:
        return self.facts.module.opsets.get("onnx", 0)

    def has(self, op: str) -> bool:
        return self.opset >= _FIRST_OPSET.get(op, 1)

    def require(self, *ops: str) -> None:
        if self.opset < (first := min(_FIRST_OPSET.get(op, 1) for op in ops)):
            raise CannotRewrite(f"{' or '.join(ops)} needs opset {first}, and the model has {self.opset}")

    @staticmethod
    def variant(node: Node) -> Hashable:
        """The overload of a function."""
        return getattr(getattr(node.native, "proto", None), "overload", "")

    def add(
        self, op: str, inputs: Sequence[Value | None], outputs: Sequence[Value], attrs: Mapping[str, Any]
    ) -> None:
        self.require(op)
        super().add(op, inputs, outputs, attrs)

    def elementwise(self, op: str, first: Value, *others: Value) -> Value:
        self.require("arithmetic that broadcasts")
        if op in ("Min", "Max") and self.opset < 12 and (dtype := self.dtype(first)).kind == "i":
            reals = [self.cast(each, np.float64) for each in (first, *others)]  # Only floats had these ops.
            return self.cast(self.node(op, *reals), dtype)
        return self.node(op, first, *others)

    def greater(self, first: Value, second: Value) -> Value:
        return self.node("Greater", first, second, dtype=bool)

    def reduce(self, op: str, value: Value, axes: Sequence[int]) -> Value:
        if self.opset < (13 if op == "ReduceSum" else 18):
            return self.node(op, value, axes=tuple(axes))
        return self.node(op, value, self.indices(axes, "axes"))

    def _convert(self, value: Value, dtype: DType) -> Value:
        from onnx.helper import np_dtype_to_tensor_dtype

        return self.node("Cast", value, dtype=dtype, to=int(np_dtype_to_tensor_dtype(dtype)))

    def clamp(self, value: Value, low: float, high: float) -> Value:
        if (low, high) == (0, math.inf):
            return self.elementwise("Relu", value)
        dtype = self.dtype(value)
        if dtype == np.float64:
            self.require("Clip of float64")
        if self.opset < 11:
            return self.node("Clip", value, min=float(low), max=float(high))
        # Both limits are written, since one that is left out is the largest finite number, not infinity.
        return self.node("Clip", value, *(self.constant(limit, dtype, "limit") for limit in (low, high)))

    def activation(self, op: str, value: Value, **attrs: Any) -> Value:
        return self.node(op, value, **attrs)

    def layer_norm(self, value: Value, gains: Value, depth: int, epsilon: float) -> Value:
        return self.node("LayerNormalization", value, gains, axis=-depth, epsilon=epsilon)

    def rms_norm(self, value: Value, gains: Value, depth: int, epsilon: float) -> Value:
        return self.node("RMSNormalization", value, gains, axis=-depth, epsilon=epsilon)

    def dense(self, product: MatMul, bias: Value) -> Value:
        if any(len(self.facts.shape(side)) != 2 for side in product.node.reads):
            raise CannotRewrite("Gemm takes matrices only")
        return self.node("Gemm", *product.node.reads, bias)

    def shape(self, value: Value, **window: int) -> Value:
        if window:
            self.require("Shape of some axes")
        return self.node("Shape", value, dtype=self.index_type, **window)

    def reshape(self, value: Value, target: Value | Sequence[int]) -> Value:
        return self.node("Reshape", value, self.indices(target, "target"))

    def squeeze(self, value: Value, axes: Sequence[int]) -> Value:
        return self._with_axes("Squeeze", value, axes)

    def unsqueeze(self, value: Value, axes: Sequence[int]) -> Value:
        return self._with_axes("Unsqueeze", value, axes)

    def _with_axes(self, op: str, value: Value, axes: Sequence[int]) -> Value:
        if self.opset < 13:
            return self.node(op, value, axes=tuple(axes))
        return self.node(op, value, self.indices(axes, "axes"))

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        return self.node("Transpose", value, perm=tuple(permutation))

    def _join(self, values: Sequence[Value], axis: int) -> Value:
        return self.node("Concat", *values, axis=axis)

    def gather(self, value: Value, indices: Value | ArrayLike, axis: int = 0) -> Value:
        return self.node("Gather", value, self.indices(indices), axis=axis)

    def count_to(self, limit: Value) -> Value:
        return self.node("Range", self.indices(0, "start"), limit, self.indices(1, "step"))

    def split(self, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
        if self.opset < 13:
            return self.several("Split", len(lengths), value, axis=axis, split=tuple(lengths))
        return self.several("Split", len(lengths), value, self.indices(lengths, "lengths"), axis=axis)

    def slice(self, value: Value, rank: int, parts: Mapping[int, slice]) -> Value:
        starts = tuple(part.start or 0 for part in parts.values())
        ends = tuple(_END if part.stop is None else part.stop for part in parts.values())
        steps = tuple(part.step or 1 for part in parts.values())
        if self.opset < 10 and set(steps) == {1}:
            return self.node("Slice", value, starts=starts, ends=ends, axes=tuple(parts))
        self.require("Slice with steps")
        operands = {"starts": starts, "ends": ends, "axes": tuple(parts), "steps": steps}
        return self.node("Slice", value, *(self.indices(each, name) for name, each in operands.items()))

    def slice_between(self, value: Value, starts: Value, ends: Value, steps: Sequence[int]) -> Value:
        self.require("Slice with computed bounds")
        axes = self.indices(range(len(steps)), "axes")
        return self.node("Slice", value, starts, ends, axes, self.indices(steps, "steps"))

    def repeat(self, value: Value, counts: Value) -> Value:
        return self.node("Expand", value, counts)

    def paddings(self, pairs: Sequence[tuple[Dim, Dim]], listed: Callable[[Sequence[Dim]], Value]) -> Value:
        self.require("Pad with computed amounts")
        return listed([pair[side] for side in (0, 1) for pair in pairs])

    def pad(self, value: Value, paddings: Value) -> Value:
        return self.node("Pad", value, paddings)
