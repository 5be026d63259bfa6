"""Ops on optionals. An optional that holds something is that thing; one that does not is None."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapestep.ops.control.sequences import SequenceOp
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext


@onnx_op("Optional")
class Optional(SequenceOp):
    rule = "Wraps its input, or nothing."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        if not at.has(0):
            return [Fact(self.attr("type").dtype, present=False)]
        return [replace(at.fact(0), data=None, formulas=None)]

    @property
    def is_pure(self) -> bool:
        return False  # Folding would make it a tensor, which is another type.

    def run(self, at: RunContext) -> Outputs:
        return (at.inputs[0] if at.has(0) else None,)


@onnx_op("OptionalHasElement")
class OptionalHasElement(SequenceOp):
    rule = "Says whether the optional holds anything, as a scalar."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        fact = at.fact(0) if at.has(0) else Fact(present=False)
        # Of a value that nothing is known about, it is not known that it is there either.
        is_vague = fact.present and fact.shape is None and fact.sequence is None
        return [Fact.holding(np.dtype(bool), [None if is_vague else fact.present], ())]

    def run(self, at: RunContext) -> Outputs:
        return np.array(at.has(0) and at.inputs[0] is not None)


@onnx_op("OptionalGetElement")
class OptionalGetElement(SequenceOp):
    rule = "Has the shape of what the optional holds."
    _NOT_EMPTY = "the optional must hold something"

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.require(at.fact(0).present is not False, self._NOT_EMPTY)
        return [replace(at.fact(0), present=True)]

    def run(self, at: RunContext) -> Outputs:
        at.require(at.inputs[0] is not None, self._NOT_EMPTY)
        return (at.inputs[0],)
