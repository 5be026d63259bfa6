"""Reductions along axes: the kinds. `reduce_onnx` and `reduce_lite` hold the dialects."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import (
    Dim,
    Scalar,
    Shape,
    all_of,
    any_of,
    format_shape,
    maximum,
    minimum,
    product,
    real_max,
    real_min,
    total,
)
from shapestep.ops import Extent, Fact, Op, Operands, RunContext, ShapeContext, Unknown
from shapestep_kernels import reduction
from shapestep_kernels.arrays import Array, DType


class Reduce(Op):
    """Combines the elements of input 0 along some axes."""

    category = "normalize"
    operand_names = ("input", "axes")
    rule = "Each reduced axis is dropped, or kept with size 1."
    kernel: ClassVar[reduction.Reduction]

    @property
    def keepdims(self) -> bool:
        raise NotImplementedError

    def listed_axes(self, at: Operands) -> Sequence[Dim | None]:
        """The axes as the node states them; none at all means that nothing is reduced."""
        raise NotImplementedError

    def axes(self, at: Operands) -> tuple[int, ...]:
        """The reduced axes, counted from the front, in order. Raises `Unknown` if data decides them."""
        listed = self.listed_axes(at)
        known = [axis for axis in listed if isinstance(axis, int)]
        if len(known) < len(listed):
            raise Unknown("which axes are reduced")
        return tuple(sorted(set(at.axes(known, at.rank(0)))))

    def combine(self, formulas: list[Any], dtype: DType) -> Scalar | None:
        """The reduction of one or more formulas, if a formula can express it."""
        return None

    def reduced(self, shape: Shape, axes: Sequence[int]) -> Shape:
        if self.keepdims:
            return tuple([1 if axis in axes else dim for axis, dim in enumerate(shape)])
        return tuple([dim for axis, dim in enumerate(shape) if axis not in axes])

    def shape(self, at: ShapeContext) -> Shape:
        shape = at.shape(0)
        try:
            return self.reduced(shape, self.axes(at))
        except Unknown:
            # Axes may repeat, so only a single one tells how many are dropped.
            if not self.keepdims and len(self.listed_axes(at)) != 1:
                raise
        return shape_without_known_axes(at, shape, keepdims=self.keepdims)

    def elements(self, at: ShapeContext) -> Array | None:
        formulas = at.fact(0).formulas
        if formulas is None:
            return None
        try:
            axes = self.axes(at)
        except Unknown:
            return None
        length = math.prod(formulas.shape[axis] for axis in axes)
        rows = np.moveaxis(formulas, axes, range(-len(axes), 0)).reshape(-1, length).tolist()
        combined = [None if None in row else self.combine(row, at.dtype(0)) for row in rows]
        return np.array(combined, object).reshape(self._sizes(formulas.shape, axes))

    def explain(self, at: ShapeContext) -> str:
        try:
            axes = self.axes(at)
        except Unknown:
            return "Data decides which axes are reduced."
        if not axes:
            return "No axis is reduced, so the shape stays."
        which = f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(map(str, axes))}"
        before, after = at.shape(0), self.reduced(at.shape(0), axes)
        return f"Reducing {which} of {format_shape(before)} leaves {format_shape(after)}."

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product(inputs[0] or ())

    def run(self, at: RunContext) -> Array:
        return self.apply(type(self).kernel, at)

    def apply(self, kernel: reduction.Reduction, at: RunContext) -> Array:
        x, axes = at.array(0), self.axes(at)
        result = kernel(x, axes)
        return result if self.keepdims else result.squeeze(axes)

    def _sizes(self, shape: tuple[int, ...], axes: Sequence[int]) -> list[int]:
        return [dim for dim in self.reduced(shape, axes) if isinstance(dim, int)]


def shape_without_known_axes(at: ShapeContext, shape: Shape, *, keepdims: bool) -> Shape:
    """What is left of a shape when data picks the reduced axes: one axis, unless they are kept."""
    why = "a size after a reduction whose axes are data"
    if keepdims:
        return tuple([1 if dim == 1 else at.fresh("reduced", why, at_most=maximum(dim, 1)) for dim in shape])
    at.require(len(shape) >= 1, "a scalar has no axis to reduce")
    return tuple(
        [
            left if left == right else at.fresh("reduced", why, at_most=maximum(left, right))
            for left, right in pairwise(shape)
        ]
    )


class ReduceSum(Reduce):
    kernel = reduction.reduce_sum

    def combine(self, formulas: list[Any], dtype: DType) -> Scalar | None:
        return total(formulas) if dtype.kind == "i" else None


class ReduceProd(Reduce):
    kernel = reduction.reduce_prod

    def combine(self, formulas: list[Any], dtype: DType) -> Scalar | None:
        return product(formulas) if dtype.kind == "i" else None


class _ReduceExtreme(Reduce):
    def end_of(self, extent: Extent) -> Dim:
        raise NotImplementedError

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        """The maximum of a whole range of positions is a formula, however long the range is."""
        [fact], source = super().infer(at), at.fact(0)
        is_single = fact.shape is not None and all(dim == 1 for dim in fact.shape)
        if source.extent and is_single and fact.dtype and at.proves(product(at.shape(0)) >= 1):
            return [Fact.holding(fact.dtype, [self.end_of(source.extent)], fact.static_shape)]
        return [fact]


class ReduceMax(_ReduceExtreme):
    """On booleans, whether any is true."""

    kernel = reduction.reduce_max

    def end_of(self, extent: Extent) -> Dim:
        return extent.greatest

    def combine(self, formulas: list[Any], dtype: DType) -> Scalar | None:
        if dtype.kind == "b":
            return any_of(*formulas)
        return maximum(*formulas) if dtype.kind in "iu" else real_max(*formulas)


class ReduceMin(_ReduceExtreme):
    """On booleans, whether all are true."""

    kernel = reduction.reduce_min

    def end_of(self, extent: Extent) -> Dim:
        return extent.least

    def combine(self, formulas: list[Any], dtype: DType) -> Scalar | None:
        if dtype.kind == "b":
            return all_of(*formulas)
        return minimum(*formulas) if dtype.kind in "iu" else real_min(*formulas)


class ReduceMean(Reduce):
    kernel = reduction.reduce_mean


class ReduceL1(Reduce):
    kernel = reduction.reduce_l1


class ReduceL2(Reduce):
    kernel = reduction.reduce_l2


class ReduceSumSquare(Reduce):
    kernel = reduction.reduce_sum_square


class ReduceLogSum(Reduce):
    kernel = reduction.reduce_log_sum


class ReduceLogSumExp(Reduce):
    kernel = reduction.reduce_log_sum_exp
