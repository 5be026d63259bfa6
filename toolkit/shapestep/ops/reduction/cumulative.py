"""Running sums and products."""

from typing import ClassVar

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Extent, Op, Operands, RunContext, ShapeContext, Unknown, lite_op, onnx_op
from shapestep.ops.core.scalars import scalar
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import running


class Cumulative(Op):
    """Combines each element with those before it along an axis. Both dialects name the options alike."""

    combine: ClassVar[np.ufunc]

    @property
    def exclusive(self) -> bool:
        return bool(self.attr("exclusive", False))

    def axis(self, at: Operands) -> int | None:
        """None if data decides it."""
        axis = scalar(at, 1)
        return at.axis(axis, at.rank(0)) if isinstance(axis, int) else None

    def shape(self, at: ShapeContext) -> Shape:
        self.axis(at)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        return self.accumulated(at.array(0), at)

    def accumulated(self, x: Array, at: Operands) -> Array:
        if (axis := self.axis(at)) is None:
            raise Unknown("the axis")
        return running(self.combine, x, axis, exclusive=self.exclusive, reverse=self.attr("reverse", False))


@onnx_op("CumSum")
@lite_op("CUMSUM")
class CumSum(Cumulative):
    combine = np.add

    def elements(self, at: ShapeContext) -> Array | None:
        formulas = at.fact(0).formulas
        if formulas is None or at.dtype(0).kind != "i" or self.axis(at) is None:
            return None
        return None if None in formulas.ravel().tolist() else self.accumulated(formulas, at)

    def extent(self, at: ShapeContext) -> Extent | None:
        """Positions are often made by summing a tensor of ones."""
        extent, axis = at.fact(0).extent, self.axis(at)
        if (
            extent is None
            or axis is None
            or extent.least != extent.greatest
            or not at.proves(extent.least >= 0)
        ):
            return None
        first = 0 if self.exclusive else extent.least
        return Extent(first, first + extent.least * (at.shape(0)[axis] - 1))


@onnx_op("CumProd")
class CumProd(Cumulative):
    combine = np.multiply


@onnx_op("LogCumSumExp")
class LogCumSumExp(Cumulative):
    combine = np.logaddexp

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", 0), at.rank(0))
