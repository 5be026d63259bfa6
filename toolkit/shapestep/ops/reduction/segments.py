"""TFLite's reductions over groups of slices, and over sliding windows."""

import numpy as np

from shapestep.dims import Dim, Shape, maximum, product, select, total
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op
from shapestep.ops.core.fact import SMALL
from shapestep.ops.core.scalars import count, scalar
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import reduce_windows, segments

_COMBINERS: dict[str, np.ufunc] = {
    "SUM": np.add,
    "ADD": np.add,
    "PROD": np.multiply,
    "MUL": np.multiply,
    "MAX": np.maximum,
    "MAXIMUM": np.maximum,
    "MIN": np.minimum,
    "MINIMUM": np.minimum,
    "ALL": np.logical_and,
    "ANY": np.logical_or,
}
_ON_SIZES = {"SUM": total, "PROD": product}


@lite_op("UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN")
class Segments(Op):
    """Input 1 says which segment each slice of input 0 belongs to."""

    integer_inputs = (1,)
    rule = "The axes that the ids cover become one axis, with an entry for each segment."

    def segment_count(self, at: ShapeContext) -> Dim:
        return count(at, 2, "segments")

    def shape(self, at: ShapeContext) -> Shape:
        shape, ids = at.shape(0), at.shape(1)
        at.require(len(ids) <= len(shape), "the ids cannot have more axes than the data")
        for pair in zip(shape, ids):
            at.same(*pair, "there must be one id for each slice")
        return self.segment_count(at), *shape[len(ids) :]

    def elements(self, at: ShapeContext) -> Array | None:
        """The converter multiplies sizes this way wherever an einsum merges axes."""
        sizes, ids, combine = at.fact(0).formulas, at.fact(1).data, _ON_SIZES.get(self._combiner)
        length = scalar(at, 2) if at.has(2) else None
        if sizes is None or ids is None or combine is None or sizes.ndim != 1 or at.dtype(0).kind != "i":
            return None
        if not isinstance(length, int) or length > SMALL or ids.shape != sizes.shape:
            return None
        groups = [sizes[ids.array == segment].tolist() for segment in range(length)]
        return np.array([None if None in group else combine(group) for group in groups], object)

    @property
    def _combiner(self) -> str:
        return self.node.op.rpartition("_")[2]

    def run(self, at: RunContext) -> Array:
        return segments(_COMBINERS[self._combiner], at.array(0), at.array(1), at.ints(2)[0])


@lite_op("SEGMENT_SUM")
class SortedSegmentSum(Segments):
    rule = "The first axis gets an entry for each id from 0 to the last."

    def segment_count(self, at: ShapeContext) -> Dim:
        at.require(at.rank(1) == 1, "the ids must be a vector")
        slices = at.shape(1)[0]
        if extent := at.extent(1):
            return select(slices >= 1, extent.greatest + 1, 0)
        return at.fresh("segments", "the number of different segment ids", at_most=slices)

    def run(self, at: RunContext) -> Array:
        ids = at.array(1)
        steps = np.diff(ids, prepend=-1)
        at.require(bool(np.isin(steps, (0, 1)).all() and ids.min(initial=0) == 0), "ids must count up from 0")
        return segments(np.add, at.array(0), ids, int(ids.max(initial=-1)) + 1)


@lite_op("REDUCE_WINDOW")
class ReduceWindow(Op):
    """The inputs are the data, the initial value, and the window's sizes, strides and dilations."""

    category = "normalize"
    rule = "Each axis has an entry for each place where the window fits."

    def shape(self, at: ShapeContext) -> Shape:
        self._check(at)
        counts: list[Dim] = []
        for length, size, stride, dilation in zip(at.shape(0), at.dims(2), at.dims(3), at.dims(4)):
            if size is None or stride is None or dilation is None:
                counts.append(at.fresh("windows", "the places of a window that is data", at_most=length))
            else:
                counts.append(maximum((length - (size - 1) * dilation - 1) // stride + 1, 0))
        return tuple(counts)

    def run(self, at: RunContext) -> Array:
        self._check(at)
        combine = _COMBINERS[self.attr("reduce_function")]
        return reduce_windows(combine, at.array(0), at.array(1), at.ints(2), at.ints(3), at.ints(4))

    def _check(self, at: Operands) -> None:
        at.require(self.attr("reduce_function") in _COMBINERS, "it must name a way to combine elements")
        for numbers in map(at.dims, (2, 3, 4)):
            at.require(len(numbers) == at.rank(0), "the window must have as many axes as the input")
            for number in numbers:
                at.require(number is None or number >= 1, "sizes, strides and dilations must be positive")
