"""ATen's reductions, cumulative sums and differences."""

import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Shape, maximum, total
from shapestep.ops import Datum, Fact, Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, INDEX, Aten, aten_op
from shapestep.ops.aten.promotion import Converting, promote
from shapestep.ops.layout.sizes import same_shape
from shapestep.ops.reduction import reduce
from shapestep.ops.reduction.cumulative import CumProd, CumSum, Cumulative, LogCumSumExp
from shapestep_kernels import reduction
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast


class _Reduce(Aten, reduce.Reduce):
    """An empty list of axes reduces over all of them."""

    needs_elements: ClassVar[bool] = False

    @property
    def keepdims(self) -> bool:
        return bool(self.attr("keepdim", False))

    def listed_axes(self, at: Operands) -> Sequence[int]:
        return (at.rank(0) and self.ints(at, "dim", ())) or range(at.rank(0))

    def axes(self, at: Operands) -> tuple[int, ...]:
        axes = super().axes(at)
        for axis in axes if self.needs_elements else ():
            at.require(at.shape(0)[axis] >= 1, f"axis {axis} cannot be empty")
        return axes

    def dropped(self, at: RunContext, result: Array) -> Array:
        """Drop the reduced axes from a result, unless `keepdim` is set."""
        return np.asarray(result) if self.keepdims else np.asarray(result).squeeze(self.axes(at))


@aten_op("sum sum.dim_IntList")
class AtenSum(Converting, _Reduce, reduce.ReduceSum):
    widens_integers = True


@aten_op("prod prod.dim_int")
class AtenProd(Converting, _Reduce, reduce.ReduceProd):
    widens_integers = True


@aten_op("mean mean.dim")
class AtenMean(Converting, _Reduce, reduce.ReduceMean):
    def apply(self, kernel: reduction.Reduction, at: RunContext) -> Array:
        means = super().apply(kernel, at)
        return means if at.array(0).size else np.full_like(means, np.nan)


@aten_op("amax max")
class AtenMax(_Reduce, reduce.ReduceMax):
    needs_elements = True


@aten_op("amin min")
class AtenMin(_Reduce, reduce.ReduceMin):
    needs_elements = True


@aten_op("logsumexp")
class AtenLogSumExp(_Reduce, reduce.ReduceLogSumExp):
    pass


class _Truth(Converting, _Reduce):
    def working_type(self, at: Operands) -> DType:
        return BOOL

    def listed_axes(self, at: Operands) -> Sequence[int]:
        return () if self.attr("dim", None) == () else super().listed_axes(at)


@aten_op("any any.dim any.dims")
class AtenAny(_Truth, reduce.ReduceMax):
    pass


@aten_op("all all.dim all.dims")
class AtenAll(_Truth, reduce.ReduceMin):
    pass


@aten_op(" ".join(f"{name} {name}.dim {name}.correction" for name in ("var", "std", "var_mean", "std_mean")))
class Variance(_Reduce):
    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(at.dtype(0), self.shape(at))] * len(self.node.outputs)

    def evaluate(self, at: RunContext) -> list[Datum]:
        x, axes = reduction.widened(at.array(0)), self.axes(at)
        correction = self.number(at, "correction", int(self.attr("unbiased", True)))
        mean = reduction.reduce_mean(x, axes)
        count = x.size // max(mean.size, 1)
        variance = reduction.reduce_sum_square(x - mean, axes) / x.dtype.type(max(count - correction, 0))
        spread = np.sqrt(variance) if self.name.startswith("std") else variance
        return [cast(self.dropped(at, moment), at.dtype(0)) for moment in (spread, mean)]


@aten_op("linalg_vector_norm norm.Scalar norm.ScalarOpt_dim")
class VectorNorm(Converting, _Reduce):
    kernel = reduction.reduce_l2

    def apply(self, kernel: reduction.Reduction, at: RunContext) -> Array:
        order = self.attr("ord", self.attr("p", 2))
        if order == 2:
            return super().apply(kernel, at)
        x, axes = np.abs(reduction.widened(at.array(0))), self.axes(at)
        if abs(order) == np.inf:
            norm = (reduction.reduce_max if order > 0 else reduction.reduce_min)(x, axes)
        elif order == 0:
            norm = (x != 0).sum(axes, keepdims=True)
        else:
            norm = (x**order).sum(axes, keepdims=True) ** (1 / order)
        return cast(self.dropped(at, norm), at.dtype(0))


@aten_op("argmax argmin max.dim min.dim")
class Extreme(_Reduce):
    """Gives the index of the extreme. `max.dim` and `min.dim` give its value first."""

    needs_elements = True

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return INDEX if output == len(self.node.outputs) - 1 else at.dtype(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, output), self.shape(at)) for output in range(len(self.node.outputs))]

    def evaluate(self, at: RunContext) -> list[Datum]:
        x, axes = at.array(0), self.axes(at)
        searched, axis = (x, axes[0]) if len(axes) == 1 else (x.ravel(), 0)
        places = reduction.arg_extreme(searched, axis, largest=self.name.endswith("max"))
        found = np.take_along_axis(searched, places, axis), places.astype(INDEX, copy=False)
        return [each.reshape(self._sizes(x.shape, axes)) for each in found[-len(self.node.outputs) :]]


@aten_op("median median.dim")
class Median(_Reduce):
    """The lower of two middle elements, or NaN if there is one. `median.dim` also gives its index."""

    needs_elements = True

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return INDEX if output else at.dtype(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, output), self.shape(at)) for output in range(len(self.node.outputs))]

    def evaluate(self, at: RunContext) -> list[Datum]:
        x, axes = at.array(0), self.axes(at)
        searched, axis = (x, axes[0]) if len(axes) == 1 else (x.ravel(), 0)
        middle = (
            reduction.widened(searched).argsort(axis, "stable").take([(searched.shape[axis] - 1) // 2], axis)
        )
        is_nan = searched != searched
        places = np.where(is_nan.any(axis, keepdims=True), is_nan.argmax(axis, keepdims=True), middle)
        found = np.take_along_axis(searched, places, axis), places.astype(INDEX, copy=False)
        return [each.reshape(self._sizes(x.shape, axes)) for each in found[: len(self.node.outputs)]]


class _Running(Converting, Cumulative):
    widens_integers = True

    def axis(self, at: Operands) -> int:
        return self.dim(at)

    def accumulated(self, x: Array, at: Operands) -> Array:
        return super().accumulated(x, at) if x.ndim else x


@aten_op("cumsum")
class AtenCumSum(_Running, CumSum):
    pass


@aten_op("cumprod")
class AtenCumProd(_Running, CumProd):
    pass


@aten_op("logcumsumexp _logcumsumexp")
class AtenLogCumSumExp(_Running, LogCumSumExp):
    pass


@aten_op("diff")
class AtenDiff(Aten):
    rule = "Joins any ends to one axis, and shortens that by 1 for each round of differences."

    def _parts(self) -> list[int]:
        return [index for index in (self.slot("prepend"), 0, self.slot("append")) if index is not None]

    def dtype(self, at: Operands, output: int = 0) -> DType:
        return functools.reduce(promote, map(at.dtype, self._parts()))

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.dim(at, default=-1)
        for part in map(at.shape, self._parts()):
            same_shape(at, shape, (*part[:axis], shape[axis], *part[axis + 1 :]), "the input and its ends")
        length = total([at.shape(index)[axis] for index in self._parts()])
        return (*shape[:axis], maximum(length - self.attr("n", 1), 0), *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        axis, dtype = self.dim(at, default=-1), self.dtype(at)
        joined = np.concatenate([cast(at.array(index), dtype) for index in self._parts()], axis)
        return np.diff(joined, self.attr("n", 1), axis)
