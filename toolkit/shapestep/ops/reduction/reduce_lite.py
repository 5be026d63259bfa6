"""TFLite's reductions, with the integer arithmetic of LiteRT's reference kernels."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim
from shapestep.ops import Operands, Outputs, RunContext, lite_op
from shapestep.ops.core.fused import saturated, scale_and_zero
from shapestep.ops.reduction import reduce
from shapestep_kernels import fixed_point
from shapestep_kernels.arrays import Array


class _LiteReduce(reduce.Reduce):
    @property
    def keepdims(self) -> bool:
        return bool(self.attr("keep_dims", False))

    def listed_axes(self, at: Operands) -> Sequence[Dim | None]:
        return at.dims(1) if at.rank(0) else ()

    def quantized_total(self, at: RunContext, divisor: int) -> Array:
        """The sum over a divisor. The division is folded into the multiplier, which loses a few bits."""
        scale, zero = scale_and_zero(self.node.input(0))
        total = self.apply(lambda x, axes: np.sum(x.astype(np.int64) - zero, axes, keepdims=True), at)
        factor = scale / scale_and_zero(self.node.output())[0]
        fraction, exponent = map(int, fixed_point.quantize_multiplier(factor))
        spare = min(divisor.bit_length() - 1, 31 + exponent)
        fraction, exponent = (fraction << spare) // divisor, exponent - spare
        high = fixed_point.doubling_high_multiply(total, fraction << max(exponent, 0))
        return saturated(fixed_point.rounding_shift(high, max(-exponent, 0)), self.node)


@lite_op("MEAN")
class LiteMean(_LiteReduce, reduce.ReduceMean):
    def run(self, at: RunContext) -> Array:
        mean = super().run(at)
        return np.full_like(mean, np.nan) if at.array(0).size == 0 and mean.dtype.kind == "f" else mean

    def run_quantized(self, at: RunContext) -> Outputs:
        if at.dtype(0).kind == "f":
            return self.run(at)
        return self.quantized_total(at, max(math.prod(at.shape(0)[axis] for axis in self.axes(at)), 1))


@lite_op("SUM")
class LiteSum(_LiteReduce, reduce.ReduceSum):
    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at) if at.dtype(0).kind == "f" else self.quantized_total(at, 1)


@lite_op("REDUCE_PROD")
class LiteProd(_LiteReduce, reduce.ReduceProd):
    pass


@lite_op("REDUCE_MAX", "REDUCE_ANY")
class LiteMax(_LiteReduce, reduce.ReduceMax):
    pass


@lite_op("REDUCE_MIN", "REDUCE_ALL")
class LiteMin(_LiteReduce, reduce.ReduceMin):
    pass
