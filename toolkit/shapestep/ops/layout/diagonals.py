"""Ops on the diagonals of the matrices that a tensor's last two axes form."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape, minimum
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.sizes import same_shape
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array


def _matrices(at: Operands) -> Shape:
    at.require(at.rank(0) >= 2, "the input must have at least 2 axes")
    return at.shape(0)


@onnx_op("Trilu")
class Triangle(Rearrange):
    def shape(self, at: ShapeContext) -> Shape:
        return _matrices(at)

    def run(self, at: RunContext) -> Array:
        diagonal = at.ints(1)[0] if at.has(1) else 0
        return layout.triangle(at.array(0), diagonal, upper=bool(self.attr("upper", 1)))


@lite_op("MATRIX_DIAG")
class Diagonal(Rearrange):
    rule = "Makes a square matrix from each vector on the last axis."

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) >= 1, "the input must have at least 1 axis")
        return at.shape(0) + at.shape(0)[-1:]

    def run(self, at: RunContext) -> Array:
        vectors = at.array(0)
        return layout.with_diagonal(np.zeros(vectors.shape + vectors.shape[-1:], vectors.dtype), vectors)


@lite_op("MATRIX_SET_DIAG")
class SetDiagonal(Rearrange):
    def sources(self) -> Sequence[int]:
        return (0, 1)

    def shape(self, at: ShapeContext) -> Shape:
        *batch, rows, columns = shape = _matrices(at)
        same_shape(at, (*batch, minimum(rows, columns)), at.shape(1), "the old and the new diagonals")
        return shape

    def run(self, at: RunContext) -> Array:
        return layout.with_diagonal(at.array(0), at.array(1))
