"""New TFLite and Circle nodes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from shapestep.dims import Dim
from shapestep.ir import Node, Value, Weights
from shapestep.ops.core.fused import activation_of
from shapestep.ops.linear import MatMul
from shapestep.rewriting.declining import CannotRewrite
from shapestep.rewriting.emit.emitter import Emitter
from shapestep_kernels.arrays import DType

_CLAMPS = {
    (-math.inf, math.inf): "NONE",
    (0, math.inf): "RELU",
    (0, 6): "RELU6",
    (-1, 1): "RELU_N1_TO_1",
}
"""The clamps that an op can apply to its own result. The last three are ops of their own, too."""
_APPLY_ACTIVATIONS = {
    *("ADD", "SUB", "MUL", "DIV", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
    *("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "FULLY_CONNECTED"),
}
"""Other ops have the option too, but runtimes refuse or ignore it there."""
_MOST_SLICED_AXES = 5
_MOST_BROADCAST_AXES = 4


class LiteEmitter(Emitter, format="tflite"):
    dialect = "lite"
    index_type = np.dtype(np.int32)
    fused_types = (np.float32,)
    names: ClassVar = {
        **{op: op.upper() for op in ("Add", "Sub", "Mul", "Div", "Floor", "Ceil", "Neg", "Sqrt", "Relu")},
        "Min": "MINIMUM",
        "Max": "MAXIMUM",
        "ReduceMean": "MEAN",
        "ReduceSum": "SUM",
        "ReduceMax": "REDUCE_MAX",
        "Shape": "SHAPE",
        "Gelu": "GELU",
        "HardSwish": "HARD_SWISH",
    }

    def has(self, op: str) -> bool:
        return op in self.names

    def broadcasts(self, node: Node, rank: int) -> bool:
        return rank <= _MOST_BROADCAST_AXES and not node.op.startswith("STABLEHLO")

    def elementwise(self, op: str, first: Value, *others: Value) -> Value:
        self.require(op)
        return self.node(self.names[op], first, *others)

    def greater(self, first: Value, second: Value) -> Value:
        return self.node("GREATER", first, second, dtype=bool)

    def reduce(self, op: str, value: Value, axes: Sequence[int]) -> Value:
        return self.node(self.names[op], value, self.indices(axes, "axes"), keep_dims=True)

    def _convert(self, value: Value, dtype: DType) -> Value:
        return self.node("CAST", value, dtype=dtype)

    def clamp(self, value: Value, low: float, high: float) -> Value:
        name = _CLAMPS.get((low, high))
        if name is None or (name != "RELU" and self.dtype(value) != np.float32):
            raise CannotRewrite(f"the format has no one op that clamps to [{low:g}, {high:g}]")
        return self.node(name, value)

    def activation(self, op: str, value: Value, **attrs: Any) -> Value:
        self.require(op)
        options: dict[str, Any] = {"approximate": attrs["approximate"] == "tanh"} if op == "Gelu" else {}
        return self.node(self.names[op], value, **options)

    def dense(self, product: MatMul, bias: Value) -> Value:
        facts, (rows, matrix) = self.facts, product.node.reads
        weights, shifts = matrix.constant, facts.constant(bias)
        if weights is None or shifts is None:
            raise CannotRewrite(f"the weights of {product.node.label}, or the bias, are not constants")
        is_matrix = len(weights.shape) == 2 and weights.size and weights.dtype == np.float32
        if not is_matrix or product.transposes(0):
            raise CannotRewrite("FULLY_CONNECTED takes rows as they are, and one float32 matrix")
        if any(size != 1 for size in shifts.shape[:-1]):
            raise CannotRewrite(f"{bias.name!r} differs along other axes than the channels")
        if not product.transposes(1):
            facts.storage.require_room(weights.nbytes, [matrix] if facts.has_one_reader(matrix) else [])
            weights = _transposed(weights)
            matrix = self.stored(weights)
        return self.node(
            "FULLY_CONNECTED",
            rows,
            matrix,
            self.constant(np.broadcast_to(shifts.ravel(), weights.shape[0]).copy(), np.float32, "bias"),
            keep_num_dims=True,
            fused_activation_function=activation_of(self.old),
        )

    def with_clamp(self, node: Node, low: float, high: float) -> Node:
        result = node.output()
        if node.op not in _APPLY_ACTIVATIONS:
            raise CannotRewrite(f"{node.label} cannot apply a fused activation")
        if (dtype := self.dtype(result)) not in (
            (np.int8, np.uint8) if result.quantization else (np.float32,)
        ):
            raise CannotRewrite(f"not every kernel for {dtype} applies a fused activation")
        if (low, high) not in _CLAMPS:
            raise CannotRewrite(f"no fused activation clamps to [{low:g}, {high:g}]")
        return node.with_attr("fused_activation_function", _CLAMPS[low, high])

    def shape(self, value: Value, **window: int) -> Value:
        if window:
            self.lacks("Shape of some axes")
        return self.node("SHAPE", value, dtype=self.index_type, out_type=self.index_type)

    def reshape(self, value: Value, target: Value | Sequence[int]) -> Value:
        return self.node("RESHAPE", value, self.indices(target, "target"))

    def squeeze(self, value: Value, axes: Sequence[int]) -> Value:
        return self.node("SQUEEZE", value, squeeze_dims=tuple(axes))

    def unsqueeze(self, value: Value, axes: Sequence[int]) -> Value:
        if len(axes) != 1:
            self.lacks("one op that inserts several axes")
        return self.node("EXPAND_DIMS", value, self.indices(axes[0], "axis"))

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        return self.node("TRANSPOSE", value, self.indices(permutation, "permutation"))

    def _join(self, values: Sequence[Value], axis: int) -> Value:
        return self.node("CONCATENATION", *values, axis=axis)

    def gather(self, value: Value, indices: Value | ArrayLike, axis: int = 0) -> Value:
        return self.node("GATHER", value, self.indices(indices), axis=axis)

    def count_to(self, limit: Value) -> Value:
        return self.node("RANGE", self.indices(0, "start"), limit, self.indices(1, "step"))

    def split(self, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
        operands = self.indices(lengths, "lengths"), self.indices(axis, "axis")
        return self.several("SPLIT_V", len(lengths), value, *operands, num_splits=len(lengths))

    def unstack(self, value: Value, axis: int, count: int) -> list[Value]:
        facts = self.facts
        if self.dtype(value) == np.int64 or not all(facts.proves(size >= 1) for size in facts.shape(value)):
            raise CannotRewrite("LiteRT cannot unpack int64, nor a tensor that may be empty")
        return self.several("UNPACK", count, value, num=count, axis=axis)

    def slice(self, value: Value, rank: int, parts: Mapping[int, slice]) -> Value:
        if rank > _MOST_SLICED_AXES:
            self.lacks(f"a slice of {rank} axes")
        every = [parts.get(axis, slice(None)) for axis in range(rank)]
        return self.node(
            "STRIDED_SLICE",
            value,
            self.indices([part.start or 0 for part in every], "begin"),
            self.indices([part.stop or 0 for part in every], "end"),
            self.indices([part.step or 1 for part in every], "strides"),
            end_mask=sum(1 << axis for axis, part in enumerate(every) if part.stop is None),
        )

    def slice_between(self, value: Value, starts: Value, ends: Value, steps: Sequence[int]) -> Value:
        if len(steps) > _MOST_SLICED_AXES:
            self.lacks(f"a slice of {len(steps)} axes")
        return self.node("STRIDED_SLICE", value, starts, ends, self.indices(steps, "strides"))

    def repeat(self, value: Value, counts: Value) -> Value:
        return self.node("TILE", value, counts)

    def paddings(self, pairs: Sequence[tuple[Dim, Dim]], listed: Callable[[Sequence[Dim]], Value]) -> Value:
        return self.reshape(listed([amount for pair in pairs for amount in pair]), [len(pairs), 2])

    def pad(self, value: Value, paddings: Value) -> Value:
        return self.node("PAD", value, paddings)


class CircleEmitter(LiteEmitter, format="circle"):
    names: ClassVar = {**LiteEmitter.names, "RMSNormalization": "RMS_NORM"}

    def rms_norm(self, value: Value, gains: Value, depth: int, epsilon: float) -> Value:
        if depth > 1 or len(self.facts.shape(value)) not in (3, 4):  # Circle's runtimes take no others.
            raise CannotRewrite("RMS_NORM is over the last of three or four axes")
        return self.node("RMS_NORM", value, gains, epsilon=epsilon)


def _transposed(weights: Weights) -> Weights:
    return Weights(weights.dtype, weights.shape[::-1], lambda: np.ascontiguousarray(weights.transient().T))
