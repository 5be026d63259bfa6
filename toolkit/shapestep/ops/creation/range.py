"""Evenly spaced numbers."""

from collections.abc import Sequence

from shapestep.dims import (
    Dim,
    Expr,
    Real,
    all_of,
    any_of,
    ceil,
    ceil_div,
    f32,
    maximum,
    minimum,
    to_real,
)
from shapestep.ops import Extent, Fact, Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.fact import SMALL
from shapestep.ops.core.scalars import scalar
from shapestep_kernels.arrays import Array
from shapestep_kernels.creation import progression


class Range(Op):
    """Inputs are the start, the limit and the step. The limit itself is left out."""

    grows_from_sizes = True
    operand_names = ("start", "limit", "delta")
    rule = "Has ceil((limit - start) / step) elements, or none if that is negative."

    def steps_between(self, start: Real, limit: Real, step: Real) -> Real:
        """`(limit - start) / step`, with the dialect's roundings."""
        return (limit - start) / step

    def check(self, at: Operands, start: Dim, limit: Dim, step: Dim) -> None:
        at.require(any_of(step < 0, step > 0), "the step cannot be 0")

    def length(self, at: Operands) -> Dim | None:
        """The number of elements, or None if it depends on data."""
        start, limit, step = (scalar(at, index) for index in range(3))
        if start is None or limit is None or step is None:
            return None
        self.check(at, start, limit, step)
        if at.dtype(0).kind in "iu":
            return maximum(ceil_div(limit - start, step), 0)
        return maximum(ceil(self.steps_between(to_real(start), to_real(limit), to_real(step))), 0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        dtype, length = self.dtype(at, 0), self.length(at)
        if length is None:
            length = at.fresh("length", "the length of a range whose start, limit or step is data")
        elif isinstance(length, Expr):
            length = at.solver.simplify(length)
        start, step = scalar(at, 0), scalar(at, 2)
        if dtype is None or dtype.kind not in "iu" or start is None or step is None:
            return [Fact(dtype, (length,))]
        if isinstance(length, int) and length <= SMALL:
            return [Fact.holding(dtype, [start + index * step for index in range(length)])]
        last = start + (length - 1) * step
        if isinstance(step, int):
            extent = Extent(start, last) if step > 0 else Extent(last, start)
        else:
            extent = Extent(minimum(start, last), maximum(start, last))
        return [Fact(dtype, (length,), extent=extent)]

    def explain(self, at: ShapeContext) -> str:
        start, limit, step = (scalar(at, index) for index in range(3))
        length = self.length(at)
        if length is None:
            return "Its start, limit or step depends on data, so its length does too."
        return f"From {start} to just before {limit} in steps of {step} are {length} numbers."

    def run(self, at: RunContext) -> Array:
        length = self.length(at)
        assert isinstance(length, int)
        return progression(at.array(0), at.array(2), length)


@onnx_op("Range")
class OnnxRange(Range):
    pass


@lite_op("RANGE")
class LiteRange(Range):
    rule = "Has ceil((limit - start) / step) elements. The step must lead toward the limit."

    def steps_between(self, start: Real, limit: Real, step: Real) -> Real:
        return f32(f32(limit - start) / step)

    def check(self, at: Operands, start: Dim, limit: Dim, step: Dim) -> None:
        super().check(at, start, limit, step)
        up, down = all_of(step > 0, start <= limit), all_of(step < 0, start >= limit)
        at.require(any_of(up, down), "the step must lead from the start toward the limit")
