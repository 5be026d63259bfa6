"""Ops that depend on how torch lays tensors out in memory, which our graphs do not record."""

import numpy as np

from shapestep.dims import Shape
from shapestep.errors import UnsupportedError
from shapestep.formats.pt2.mutation import OVERWRITTEN
from shapestep.ops import Op, Outputs, RunContext, ShapeContext, register
from shapestep.ops.aten.base import Aten, aten_op
from shapestep_kernels.arrays import Array


@register("aten", OVERWRITTEN)
class Overwritten(Op):
    rule = "An op in place may have changed the elements of this tensor, but not its shape."

    @property
    def is_pure(self) -> bool:
        return False

    def run(self, at: RunContext) -> Outputs:
        raise UnsupportedError(
            f"{self.node.input(0).name!r} may share memory with {self.attr('by')!r}, which is written "
            "in place. Call run_decompositions() on the program before saving it, which removes such writes."
        )


@aten_op("as_strided")
class AsStrided(Aten):
    rule = "Takes the listed shape."

    def shape(self, at: ShapeContext) -> Shape:
        return self.listed_shape(at, "size")

    @property
    def can_run(self) -> bool:
        """It reads memory, whose order we know only if it is that of the indices."""
        return bool(self.attr("row_major", False))

    def run(self, at: RunContext) -> Array:
        if not self.can_run:
            raise UnsupportedError(
                f"{self.node.label} reads a tensor whose order in memory only torch knows."
            )
        axes = np.indices(self.ints(at, "size"), sparse=True)
        steps = (axis * stride for axis, stride in zip(axes, self.ints(at, "stride")))
        return np.asarray(at.array(0).ravel()[sum(steps, self.number(at, "storage_offset", 0))])
