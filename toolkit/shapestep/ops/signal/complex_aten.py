"""ATen's ops on complex numbers."""

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op
from shapestep.ops.aten.promotion import complex_type, real_type
from shapestep_kernels.arrays import Array, DType


@aten_op("view_as_complex")
class AsComplex(Aten):
    rule = "Drops the last axis, which holds the real and the imaginary part."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return complex_type(at.dtype(0))

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) >= 1, "its input must have an axis")
        at.same(at.shape(0)[-1], 2, "the last axis must hold two parts")
        return at.shape(0)[:-1]

    def run(self, at: RunContext) -> Array:
        return np.ascontiguousarray(at.array(0)).view(complex_type(at.dtype(0))).squeeze(-1)


@aten_op("view_as_real")
class AsReal(Aten):
    rule = "Adds a last axis for the real and the imaginary part."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return real_type(at.dtype(0))

    def shape(self, at: ShapeContext) -> Shape:
        return (*at.shape(0), 2)

    def run(self, at: RunContext) -> Array:
        return np.stack([at.array(0).real, at.array(0).imag], -1)


@aten_op("real imag angle")
class ComplexPart(Aten):
    def dtype(self, at: ShapeContext, output: int) -> DType:
        return real_type(at.dtype(0))

    def run(self, at: RunContext) -> Array:
        return np.asarray(getattr(np, self.name)(at.array(0)))


@aten_op("complex polar")
class MakeComplex(Aten):
    rule = "Broadcasts its inputs against each other, aligned at the last axis."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return complex_type(at.dtype(0))

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(at.shape(0), at.shape(1))

    def run(self, at: RunContext) -> Array:
        first, second = at.inputs
        joined = first * np.exp(1j * second) if self.name == "polar" else first + 1j * second
        return np.asarray(joined, complex_type(first.dtype))
