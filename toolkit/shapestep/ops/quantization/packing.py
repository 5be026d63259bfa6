"""ONNX's Pack and Unpack, which store codes of a few bits each in whole words."""

import numpy as np

from shapestep.dims import Dim, Shape, ceil_div
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels.arrays import DType
from shapestep_kernels.code_packing import Coding, pack, unpack

_UINT8 = 2


class _Packing(Op):
    category = "layout"

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", -1), at.rank(0))

    def coding(self, at: Operands) -> Coding:
        if (bits := self.attr("bits", None)) is not None:
            at.require(1 <= bits <= 8, "a code must have from 1 to 8 bits")
            return Coding(1 << bits, 1)
        radix, size = self.attr("radix"), self.attr("group_size")
        at.require(
            2 <= radix <= 256 and 1 <= size < 63 and radix**size < 2**63, "a group must fit in an int64"
        )
        return Coding(radix, size)

    def words(self, at: Operands, codes: Dim, dtype: DType) -> Dim:
        coding = self.coding(at)
        return ceil_div(ceil_div(codes, coding.group_size) * coding.group_bits, 8 * dtype.itemsize)


@onnx_op("Pack")
class PackCodes(_Packing):
    rule = "One axis shrinks to the number of words that its codes fill."

    def dtype(self, at: Operands, output: int) -> DType:
        return dtype_from_code(self.attr("output_type", _UINT8))

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.axis(at)
        return (*shape[:axis], self.words(at, shape[axis], self.dtype(at, 0)), *shape[axis + 1 :])

    def run(self, at: RunContext) -> Outputs:
        axis = self.axis(at)
        return pack(at.array(0).swapaxes(axis, -1), self.coding(at), self.dtype(at, 0)).swapaxes(axis, -1)


@onnx_op("Unpack")
class UnpackCodes(_Packing):
    rule = "One axis grows from a number of words to the given number of codes."
    scalar_inputs = (1,)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return np.dtype(np.uint8)

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis, (count,) = at.shape(0), self.axis(at), at.sizes(1, "codes")
        at.same(shape[axis], self.words(at, count, at.dtype(0)), "the codes must fill just the words given")
        return (*shape[:axis], count, *shape[axis + 1 :])

    def run(self, at: RunContext) -> Outputs:
        axis, (count,) = self.axis(at), at.ints(1)
        is_filled = count >= 0 and at.shape(0)[axis] == self.words(at, count, at.dtype(0))
        at.require(is_filled, "the codes must fill just the words given")
        return unpack(at.array(0).swapaxes(axis, -1), self.coding(at), count).swapaxes(axis, -1)
