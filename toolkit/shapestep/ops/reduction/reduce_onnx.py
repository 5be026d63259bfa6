"""ONNX's reductions."""

from collections.abc import Sequence

from shapestep.dims import Dim, Shape
from shapestep.ops import Operands, ShapeContext, onnx_op
from shapestep.ops.reduction import reduce


class _OnnxReduce(reduce.Reduce):
    """The axes are an attribute in older opsets and an input in newer ones."""

    @property
    def keepdims(self) -> bool:
        return bool(self.attr("keepdims", 1))

    def listed_axes(self, at: Operands) -> Sequence[Dim | None]:
        return range(at.rank(0)) if self._reduces_everything(at) else self._stated_axes(at)

    def shape(self, at: ShapeContext) -> Shape:
        if at.fact(0).shape is None and not self.keepdims and self._reduces_everything(at):
            return ()
        return super().shape(at)

    def _stated_axes(self, at: Operands) -> Sequence[Dim | None]:
        return at.dims(1) if at.has(1) else tuple(self.attr("axes", ()))

    def _reduces_everything(self, at: Operands) -> bool:
        return not self._stated_axes(at) and not self.attr("noop_with_empty_axes", 0)


@onnx_op("ReduceSum")
class OnnxReduceSum(_OnnxReduce, reduce.ReduceSum):
    pass


@onnx_op("ReduceProd")
class OnnxReduceProd(_OnnxReduce, reduce.ReduceProd):
    pass


@onnx_op("ReduceMax")
class OnnxReduceMax(_OnnxReduce, reduce.ReduceMax):
    pass


@onnx_op("ReduceMin")
class OnnxReduceMin(_OnnxReduce, reduce.ReduceMin):
    pass


@onnx_op("ReduceMean")
class OnnxReduceMean(_OnnxReduce, reduce.ReduceMean):
    pass


@onnx_op("ReduceL1")
class OnnxReduceL1(_OnnxReduce, reduce.ReduceL1):
    pass


@onnx_op("ReduceL2")
class OnnxReduceL2(_OnnxReduce, reduce.ReduceL2):
    pass


@onnx_op("ReduceSumSquare")
class OnnxReduceSumSquare(_OnnxReduce, reduce.ReduceSumSquare):
    pass


@onnx_op("ReduceLogSum")
class OnnxReduceLogSum(_OnnxReduce, reduce.ReduceLogSum):
    pass


@onnx_op("ReduceLogSumExp")
class OnnxReduceLogSumExp(_OnnxReduce, reduce.ReduceLogSumExp):
    pass
