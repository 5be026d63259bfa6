"""Normalizations that have no learned parameters."""

from shapestep.dims import Shape
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.core.fused import activated
from shapestep_kernels import normalization as kernels
from shapestep_kernels.arrays import Array


@onnx_op("LpNormalization")
class LpNorm(Op):
    category = "normalize"

    def shape(self, at: ShapeContext) -> Shape:
        at.axis(self.attr("axis", -1), at.rank(0))
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        return kernels.lp_norm(at.array(0), self.attr("axis", -1), p=self.attr("p", 2))


@lite_op("L2_NORMALIZATION")
class L2Norm(LpNorm):
    def run(self, at: RunContext) -> Array:
        return activated(kernels.lp_norm(at.array(0), -1, p=2, least_norm=1e-6), self.node)


@onnx_op("MeanVarianceNormalization")
class MeanVarianceNorm(Op):
    category = "normalize"

    def axes(self, at: Operands) -> tuple[int, ...]:
        rank = at.rank(0)
        return at.axes(self.attr("axes", (0, 2, 3)) or range(rank), rank)

    def shape(self, at: ShapeContext) -> Shape:
        self.axes(at)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        return kernels.mean_variance_norm(at.array(0), self.axes(at), epsilon=self.attr("epsilon", 1e-9))


@onnx_op("LRN")
class LocalResponseNorm(Op):
    category = "normalize"

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) >= 2, "the input must have a batch axis and a channel axis")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        size, bias, beta = self.attr("size"), self.attr("bias", 1.0), self.attr("beta", 0.75)
        at.require(size >= 1, "the window must hold at least one channel")
        alpha = self.attr("alpha", 1e-4) / size
        return kernels.local_response_norm(at.array(0), 1, size=size, bias=bias, alpha=alpha, beta=beta)


@lite_op("LOCAL_RESPONSE_NORMALIZATION")
class LiteLocalResponseNorm(Op):
    category = "normalize"

    def shape(self, at: ShapeContext) -> Shape:
        return ranked(at, 0, "the input", 4)

    def run(self, at: RunContext) -> Array:
        bias, alpha, beta = (self.attr(name, 0.0) for name in ("bias", "alpha", "beta"))
        size = 2 * self.attr("radius", 0) + 1
        return kernels.local_response_norm(at.array(0), -1, size=size, bias=bias, alpha=alpha, beta=beta)
