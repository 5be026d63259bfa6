"""Ops that spell each index out along a new axis."""

from typing import ClassVar

import numpy as np

from shapestep.dims import Shape, trunc
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.sizes import listed
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array, DType


class OneHot(Op):
    """Input 0 holds the indices, input 1 the number of classes, and input 2 is of the output's type."""

    grows_from_sizes = True
    rule = "Inserts an axis with one entry for each class."
    fewest_classes: ClassVar[int] = 0

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", -1), at.rank(0) + 1)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return at.dtype(2)

    def shape(self, at: ShapeContext) -> Shape:
        indices, axis, (given,) = at.shape(0), self.axis(at), at.dims(1)
        least = self.fewest_classes
        depth = (
            at.fresh("classes", "the number of classes", at_least=least) if given is None else trunc(given)
        )
        at.require(depth >= least, f"the number of classes must be at least {least}")
        return (*indices[:axis], depth, *indices[axis:])

    def explain(self, at: ShapeContext) -> str:
        return f"Inserts {listed(at.dims(1))} classes into {listed(at.shape(0))} as axis {self.axis(at)}."


@onnx_op("OneHot")
class OnnxOneHot(OneHot):
    fewest_classes = 1

    def run(self, at: RunContext) -> Array:
        indices, depth, values = at.array(0).astype(np.int64), int(at.ints(1)[0]), at.array(2).ravel()
        at.require(depth >= 1, "the number of classes must be at least 1")
        from_front = np.where(indices < 0, indices + depth, indices)
        return indexing.one_hot(from_front, depth, self.axis(at), on=values[1, ...], off=values[0, ...])


@lite_op("ONE_HOT")
class LiteOneHot(OneHot):
    def run(self, at: RunContext) -> Array:
        on, off = at.array(2).reshape(()), at.array(3).reshape(())
        return indexing.one_hot(at.array(0), at.ints(1)[0], self.axis(at), on, off)
