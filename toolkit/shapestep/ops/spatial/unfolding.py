"""Ops that put the contents of windows back where the windows were: Col2Im and MaxUnpool."""

import math

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops.core.fitting import ranked
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.indexing.bounds import require_inside
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.spatial.window import MUST_FIT, onnx_windows
from shapestep_kernels.arrays import Array
from shapestep_kernels.pooling import max_unpool
from shapestep_kernels.windows import overlap_add


@onnx_op("Col2Im")
class Col2Im(Op):
    rule = (
        "Each column is one block of every channel; the blocks are summed into an image of the listed size."
    )

    def _places(self, at: Operands, image: Shape, block: Shape) -> list[Dim]:
        places = []
        for length, window in zip(image, onnx_windows(self, block, len(image))):
            at.require(window.room(length) >= 0, MUST_FIT)
            places.append(window.places(length))
        return places

    def shape(self, at: ShapeContext) -> Shape:
        batch, rows, columns = ranked(at, 0, "the input", 3)
        image, block = at.sizes(1), at.sizes(2, "block")
        if None in at.dims(2):
            return (batch, at.fresh("channels", "the rows over the block's size", at_most=rows), *image)
        at.require(product(block) >= 1, "a block cannot be empty")
        at.require(eq(rows % product(block), 0), "the rows must make whole blocks")
        if None not in at.dims(1):
            places = product(self._places(at, image, block))
            at.require(eq(columns, places), "there must be a column for each place of the block")
        return (batch, rows // product(block), *image)

    def run(self, at: RunContext) -> Array:
        x, image, block = at.array(0), at.ints(1), at.ints(2)
        pairs = zip(onnx_windows(self, block, len(image)), self._places(at, image, block))
        slides = [window.slide(places) for window, places in pairs]
        shape = (len(x), x.shape[1] // math.prod(block), *block, *[slide.places for slide in slides])
        return overlap_add(x.reshape(shape), slides, image)


@onnx_op("MaxUnpool")
class MaxUnpool(Op):
    category = "normalize"
    rule = "The output has the listed shape, or else the smallest one whose pooling has the input's shape."

    def _least_shape(self, at: Operands) -> Shape:
        batch, channels, *lengths = at.shape(0)
        windows = onnx_windows(self, self.attr("kernel_shape"), len(lengths))
        reaches = [window.reach(length) for window, length in zip(windows, lengths)]
        for reach in reaches:
            at.require(reach >= 0, "the padding cannot exceed the output")
        return (batch, channels, *reaches)

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) == at.rank(1), "each element must have an index")
        for pair in zip(at.shape(0), at.shape(1)):
            at.same(*pair, "each element must have an index")
        shape = at.sizes(2) if at.has(2) else self._least_shape(at)
        if at.extent(1) is not None:
            require_inside(at, 1, product(shape), wraps=True)
        return shape

    def run(self, at: RunContext) -> Array:
        shape = at.ints(2) if at.has(2) else numbers(self._least_shape(at))
        return max_unpool(at.array(0), at.array(1), shape)
