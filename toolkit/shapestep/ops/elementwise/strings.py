"""The simple ops on strings."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.op import Op
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels import strings


@onnx_op("StringConcat")
class StringConcat(Op):
    rule = "Broadcasts its two inputs together."

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(at.shape(0), at.shape(1))

    def run(self, at: RunContext) -> Outputs:
        return strings.concatenate(at.array(0), at.array(1))


@onnx_op("StringSplit")
class StringSplit(Op):
    rule = "Adds a last axis as long as the most pieces of any string, and counts the pieces of each."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape, most = at.shape(0), self.attr("maxsplit", -1)
        width = at.fresh("pieces", "the most pieces of any string", at_most=most + 1 if most >= 0 else None)
        return [Fact(np.dtype(object), (*shape, width)), Fact(np.dtype(np.int64), shape)]

    def run(self, at: RunContext) -> Outputs:
        return strings.split(at.array(0), self.attr("delimiter", "") or None, self.attr("maxsplit", -1))
