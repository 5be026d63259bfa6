"""NonZero, Compress and Unique, whose output length depends on data."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, minimum, product
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, lite_op, onnx_op
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.search import compress, distinct

_INDEX = np.dtype(np.int64)


def _size(at: Operands, index: int) -> Dim:
    """An input's number of elements. Without a rank it is a symbol, so that the output keeps its own."""
    if isinstance(at, ShapeContext) and at.fact(index).shape is None:
        return at.fresh("size", f"the number of elements in {at.node.input(index).name!r}")
    return product(at.shape(index))


def true_count(at: ShapeContext, index: int, name: str, among: Dim) -> Dim:
    """How many of the first `among` elements of an input are not zero."""
    data = at.fact(index).data
    if data is not None and isinstance(among, int):
        return int(np.count_nonzero(data.array.ravel()[:among]))
    if at.proves(among <= 0):
        return 0
    extent = at.fact(index).extent
    if extent is not None and at.proves(extent.least >= 1):
        return among
    return at.fresh(name, f"the number of nonzero elements in {at.node.input(index).name!r}", at_most=among)


class NonZero(Op):
    """The coordinates of the elements that are not zero, in row-major order."""

    rule = "Has one coordinate for each axis of each nonzero element; data decides how many those are."
    row_per_element: ClassVar[bool]

    def searched_shape(self, at: Operands) -> Shape:
        return at.shape(0)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return _INDEX

    def shape(self, at: ShapeContext) -> Shape:
        found = true_count(at, 0, "nonzero", _size(at, 0))
        if at.fact(0).shape is None:
            rank: Dim = at.fresh("rank", f"the rank of {self.node.input(0).name!r}")
        else:
            rank = len(self.searched_shape(at))
        return (found, rank) if self.row_per_element else (rank, found)

    def explain(self, at: ShapeContext) -> str:
        if at.fact(0).shape is None:
            return self.rule
        return f"Data decides how many of the {product(at.shape(0))} elements are nonzero."

    def run(self, at: RunContext) -> Array:
        x = at.array(0)
        places = np.argwhere(x if x.shape == self.searched_shape(at) else x[None])
        return places if self.row_per_element else places.T


@onnx_op("NonZero")
class OnnxNonZero(NonZero):
    row_per_element = False

    def searched_shape(self, at: Operands) -> Shape:
        """onnxruntime takes a scalar for a vector of one."""
        return at.shape(0) or (1,)


@lite_op("WHERE")
class LiteWhere(NonZero):
    row_per_element = True


def _along_axis(op: Op, at: Operands) -> tuple[Shape, int]:
    """The input's shape and the node's axis. Without an axis, the input counts as flattened."""
    axis = op.attr("axis", None)
    if axis is None:
        return (_size(at, 0),), 0
    return at.shape(0), at.axis(axis, at.rank(0))


def _input_along_axis(op: Op, at: RunContext) -> tuple[Array, int]:
    x = at.array(0)
    return x.ravel() if op.attr("axis", None) is None else x, _along_axis(op, at)[1]


@onnx_op("Compress")
class Compress(Op):
    rule = "Along its axis, keeps as many slices as the mask has true elements."

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = _along_axis(self, at)
        kept = true_count(at, 1, "kept", minimum(shape[axis], _size(at, 1)))
        return (*shape[:axis], kept, *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        x, axis = _input_along_axis(self, at)
        return compress(x, at.array(1).ravel(), axis)


class Unique(Op):
    rule = "Data decides how many different values there are."

    def distinct_count(self, at: ShapeContext, among: Dim) -> Dim:
        if at.proves(among <= 1):
            return among
        why = f"the number of different values in {self.node.input(0).name!r}"
        return at.fresh("unique", why, at_least=minimum(among, 1), at_most=among)


@onnx_op("Unique")
class OnnxUnique(Unique):
    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return _INDEX if output else at.fact(0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape, axis = _along_axis(self, at)
        found = self.distinct_count(at, shape[axis])
        shapes = (*shape[:axis], found, *shape[axis + 1 :]), (found,), (shape[axis],), (found,)
        return [Fact(self.dtype(at, index), shapes[index]) for index in range(len(self.node.outputs))]

    def run(self, at: RunContext) -> Outputs:
        return distinct(*_input_along_axis(self, at), sort=self.attr("sorted", 1))[: len(self.node.outputs)]


@lite_op("UNIQUE")
class LiteUnique(Unique):
    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.require(at.rank(0) == 1, "its input must be a vector")
        found = self.distinct_count(at, at.shape(0)[0])
        return [Fact(self.dtype(at, 0), (found,)), Fact(self.dtype(at, 1), at.shape(0))]

    def run(self, at: RunContext) -> Outputs:
        found = distinct(at.array(0), 0, sort=False)
        return found.values, found.inverse.astype(self.node.output(1).declared.dtype)

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)
