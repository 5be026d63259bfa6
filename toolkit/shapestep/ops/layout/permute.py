"""Ops that reorder axes, or the elements along them."""

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext, Unknown, lite_op, onnx_op
from shapestep.ops.layout.sizes import listed, named, same
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array


class Transpose(Rearrange):
    operand_names = ("input", "perm")
    rule = "Axis i of the output is axis permutation[i] of the input."
    keeps_every_element = True

    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        raise NotImplementedError

    def permutation(self, at: Operands) -> tuple[int, ...]:
        """For each axis of the output, the input's axis, counted from the front."""
        rank = at.rank(0)
        axes = at.axes(self.listed_axes(at), rank)
        at.require(sorted(axes) == list(range(rank)), "the permutation must list each axis once")
        return axes

    def shape(self, at: ShapeContext) -> Shape:
        source = at.shape(0)
        try:
            return tuple([source[axis] for axis in self.permutation(at)])
        except Unknown:
            return named(at, (None,) * len(source))

    def explain(self, at: ShapeContext) -> str:
        return f"Puts the axes of {listed(at.shape(0))} in the order {list(self.permutation(at))}."

    def run(self, at: RunContext) -> Array:
        return at.array(0).transpose(self.permutation(at))


@onnx_op("Transpose")
class OnnxTranspose(Transpose):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        return tuple(self.attr("perm", None) or reversed(range(at.rank(0))))


@lite_op("TRANSPOSE")
class LiteTranspose(Transpose):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        return at.ints(1)


@lite_op("REVERSE_V2")
class Reverse(Rearrange):
    keeps_every_element = True

    def run(self, at: RunContext) -> Array:
        return np.flip(at.array(0), at.axes(at.ints(1), at.rank(0)))


class ReverseSequence(Rearrange):
    keeps_every_element = True

    def listed_axes(self) -> tuple[int, int]:
        """The batch axis and the time axis."""
        raise NotImplementedError

    def _checked_axes(self, at: Operands) -> tuple[int, int]:
        batch_axis, time_axis = at.axes(self.listed_axes(), at.rank(0))
        at.require(batch_axis != time_axis, "batch and time must be different axes")
        at.require(at.rank(1) == 1, "the lengths must be a vector")
        same(at, at.shape(0)[batch_axis], at.shape(1)[0], "each sequence needs one length")
        return batch_axis, time_axis

    def shape(self, at: ShapeContext) -> Shape:
        self._checked_axes(at)
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        x, lengths = at.array(0), at.array(1)
        batch_axis, time_axis = self._checked_axes(at)
        fit = (lengths >= 0) & (lengths <= x.shape[time_axis])
        at.require(bool(fit.all()), "each length must lie within the time axis")
        return layout.reverse_sequences(x, lengths, batch_axis=batch_axis, time_axis=time_axis)


@onnx_op("ReverseSequence")
class OnnxReverseSequence(ReverseSequence):
    def listed_axes(self) -> tuple[int, int]:
        return self.attr("batch_axis", 1), self.attr("time_axis", 0)


@lite_op("REVERSE_SEQUENCE")
class LiteReverseSequence(ReverseSequence):
    integer_inputs = (1,)

    def listed_axes(self) -> tuple[int, int]:
        return self.attr("batch_dim", 0), self.attr("seq_dim", 0)
