"""Ops that turn a tensor's shape into data."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, maximum, product
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.sizes import listed
from shapestep_kernels.arrays import Array, DType


class Measure(Op):
    """An op whose result follows from its inputs' shapes, whatever they hold."""

    category = "measure"

    def measure(self, at: Operands) -> Dim | Shape:
        raise NotImplementedError

    def _index_type(self) -> DType:
        declared = self.node.output().declared.dtype if self.node.dialect == "lite" else None
        return np.dtype(np.int64) if declared is None else declared

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._index_type()

    def shape(self, at: ShapeContext) -> Shape:
        """The output's shape when the input's rank is unknown."""
        return ()

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        if at.fact(0).shape is None:
            return [Fact(self._index_type(), self.shape(at))]
        return [Fact.holding(self._index_type(), np.array(self.measure(at), object))]

    def explain(self, at: ShapeContext) -> str:
        result = self.measure(at)
        return f"Measures {listed(at.shape(0))} as {listed(result) if isinstance(result, tuple) else result}."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0

    def run(self, at: RunContext) -> Array:
        return np.array(self.measure(at), self._index_type())

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


@lite_op("SHAPE")
class ShapeOf(Measure):
    rule = "Lists the sizes of its input."

    def window(self) -> slice:
        """Which axes are listed."""
        return slice(None)

    def measure(self, at: Operands) -> Shape:
        return at.shape(0)[self.window()]

    def shape(self, at: ShapeContext) -> Shape:
        return (at.fresh("rank", f"the number of axes listed of {self.node.input(0).name!r}"),)


@onnx_op("Shape")
class OnnxShape(ShapeOf):
    def window(self) -> slice:
        return slice(self.attr("start", 0), self.attr("end", None))


@onnx_op("Size")
class SizeOf(Measure):
    rule = "Counts the elements of its input."

    def measure(self, at: Operands) -> Dim:
        return product(at.shape(0))


@lite_op("RANK")
class RankOf(Measure):
    rule = "Counts the axes of its input."

    def measure(self, at: Operands) -> Dim:
        return at.rank(0)


@lite_op("BROADCAST_ARGS")
class BroadcastShapes(Op):
    rule = "Lists the shape that two listed shapes broadcast to."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        dtype = at.dtype(0)
        if not all(at.fact(index).is_small and None not in at.dims(index) for index in (0, 1)):
            return [Fact(dtype, (maximum(product(at.shape(0)), product(at.shape(1))),))]
        return [Fact.holding(dtype, at.broadcast(at.sizes(0), at.sizes(1)))]

    def run(self, at: RunContext) -> Array:
        return np.array(np.broadcast_shapes(at.ints(0), at.ints(1)), at.dtype(0))
