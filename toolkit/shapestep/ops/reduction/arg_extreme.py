"""The place of the largest or the smallest element along an axis."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq, format_shape, product
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.scalars import scalar
from shapestep.ops.reduction.reduce import shape_without_known_axes
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.reduction import arg_extreme


class ArgExtreme(Op):
    category = "normalize"
    rule = "The searched axis is dropped, or kept with size 1."

    @property
    def largest(self) -> bool:
        raise NotImplementedError

    @property
    def keepdims(self) -> bool:
        return False

    @property
    def prefers_last(self) -> bool:
        return False

    @property
    def index_type(self) -> DType:
        return np.dtype(np.int64)

    def listed_axis(self, at: Operands) -> Dim | None:
        raise NotImplementedError

    def axis(self, at: Operands) -> int | None:
        """The searched axis, or None if data decides it."""
        listed, shape = self.listed_axis(at), at.shape(0)
        if not isinstance(listed, int):
            return None
        axis = at.axis(listed, len(shape))
        no_results = [eq(dim, 0) for other, dim in enumerate(shape) if other != axis]
        at.require(any_of(shape[axis] >= 1, *no_results), "the searched axis cannot be empty")
        return axis

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.index_type

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.axis(at)
        if axis is None:
            return shape_without_known_axes(at, shape, keepdims=self.keepdims)
        return shape[:axis] + (1,) * self.keepdims + shape[axis + 1 :]

    def explain(self, at: ShapeContext) -> str:
        if (axis := self.axis(at)) is None:
            return "Data decides which axis is searched."
        return f"Searching axis {axis} of {format_shape(at.shape(0))} leaves {format_shape(self.shape(at))}."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product(inputs[0] or ())

    def run(self, at: RunContext) -> Array:
        axis = self.axis(at)
        assert axis is not None
        places = arg_extreme(at.array(0), axis, largest=self.largest, last=self.prefers_last)
        return (places if self.keepdims else places.squeeze(axis)).astype(self.index_type, copy=False)

    def run_quantized(self, at: RunContext) -> Array:
        return self.run(at)


@onnx_op("ArgMax", "ArgMin")
class OnnxArgExtreme(ArgExtreme):
    @property
    def largest(self) -> bool:
        return self.node.op == "ArgMax"

    @property
    def keepdims(self) -> bool:
        return bool(self.attr("keepdims", 1))

    @property
    def prefers_last(self) -> bool:
        return bool(self.attr("select_last_index", 0))

    def listed_axis(self, at: Operands) -> int:
        return int(self.attr("axis", 0))


@lite_op("ARG_MAX", "ARG_MIN")
class LiteArgExtreme(ArgExtreme):
    @property
    def largest(self) -> bool:
        return self.node.op == "ARG_MAX"

    @property
    def index_type(self) -> DType:
        return np.dtype(self.node.output().declared.dtype or np.int64)

    def listed_axis(self, at: Operands) -> Dim | None:
        return scalar(at, 1)
