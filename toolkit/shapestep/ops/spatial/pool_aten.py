"""ATen's pooling ops."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import INDEX, Aten, aten_op
from shapestep.ops.spatial.pool import AveragePool, MaxPool, Pool
from shapestep.ops.spatial.window import MUST_FIT, Window
from shapestep.ops.spatial.window_aten import AtenWindowed, spatial_rank
from shapestep_kernels import adaptive_pooling, pooling
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.reduction import widened


class _Pool(AtenWindowed, Pool):
    def kernel_shape(self, at: Operands) -> Shape:
        return self.each(at, "kernel_size")

    def windows(self, at: Operands) -> Sequence[Window]:
        strides = self.each(at, "stride" if self.attr("stride", ()) else "kernel_size")
        return self.stated_windows(at, strides, self.each(at, "padding", 0))

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        at.require(length >= 1, "a pooled axis cannot be empty")
        room = window.room_rounded_up(length) if self.ceil_mode else window.room(length)
        at.require(room >= 0, MUST_FIT)
        return room // window.stride + 1

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        sizes = [size for size in self.attr("kernel_size") if isinstance(size, int)]
        return product([*outputs[0], *(sizes * spatial_rank(self))[: spatial_rank(self)]])


@aten_op("max_pool1d max_pool2d max_pool3d")
@aten_op("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices")
class AtenMaxPool(_Pool, MaxPool):
    def run(self, at: RunContext) -> Outputs:
        maxima = np.asarray(super().run(at))
        if not any(self.node.outputs[1:]):
            return maxima
        places = pooling.max_pool_indices(at.array(0), maxima, self.slides(at))
        return maxima, places % math.prod(at.shape(0)[2:])


@aten_op("avg_pool1d avg_pool2d avg_pool3d")
class AtenAveragePool(_Pool, AveragePool):
    @property
    def counts_padding(self) -> bool:
        return bool(self.attr("count_include_pad", True))

    def pooled(self, at: RunContext, x: Array) -> Array:
        if (divisor := self.attr("divisor_override", None)) is None:
            return super().pooled(at, x)
        return np.asarray(pooling.sum_pool(x, self.slides(at), 2) / divisor)


@aten_op(
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d"
)
@aten_op("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
class AdaptivePool(Aten):
    category = "normalize"
    rule = "The spatial axes take the listed sizes, whatever their own."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return INDEX if output else at.dtype(0)

    def _check(self, at: Operands) -> None:
        count = spatial_rank(self)
        at.require(
            at.rank(0) > count == len(self.listed(at, "output_size")), "each spatial axis needs a size"
        )
        for length in at.shape(0)[-count:]:
            at.require(length >= 1, "a pooled axis cannot be empty")

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        self._check(at)
        shape = at.shape(0)[: -spatial_rank(self)] + self.listed_shape(at, "output_size")
        return [Fact(self.dtype(at, output), shape) for output in range(len(self.node.outputs))]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product(inputs[0] or outputs[0])

    def run(self, at: RunContext) -> Outputs:
        self._check(at)
        x, sizes = at.array(0), self.ints(at, "output_size")
        if "max" in self.name:
            return adaptive_pooling.adaptive_max(x, sizes)
        return adaptive_pooling.adaptive_mean(widened(x), sizes).astype(x.dtype, copy=False)
