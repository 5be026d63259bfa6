"""Fourier transforms."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq, product
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.scalars import count, scalar
from shapestep_kernels import spectral
from shapestep_kernels.arrays import Array


class Fourier(Op):
    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        """The usual 5 n log2(n) for n complex numbers, with n taken from the longest fixed axis."""
        longest = max([2, *(dim for dim in outputs[0] if isinstance(dim, int))])
        return product(outputs[0]) * round(2.5 * math.log2(longest))


def _check_parts(at: Operands, parts: Dim) -> None:
    at.require(
        any_of(eq(parts, 1), eq(parts, 2)), "the last axis must be 1 for real numbers or 2 for complex"
    )


@onnx_op("DFT")
class Dft(Fourier):
    rule = "The transformed axis gets the DFT's length, or length // 2 + 1 if one-sided."

    def listed_axis(self, at: Operands) -> Dim | None:
        return int(self.attr("axis", 1))

    def axis(self, at: Operands) -> int | None:
        """None if data decides it."""
        listed, rank = self.listed_axis(at), at.rank(0)
        if not isinstance(listed, int):
            return None
        at.require(at.axis(listed, rank) < rank - 1, "the last axis holds complex parts, and is no signal")
        return listed % rank

    @property
    def is_inverse(self) -> bool:
        return bool(self.attr("inverse", 0))

    @property
    def is_onesided(self) -> bool:
        return bool(self.attr("onesided", 0))

    def length(self, at: Operands, axis: int) -> Dim:
        if at.has(1):
            return count(at, 1, "dft_length", at_least=1)
        given = at.shape(0)[axis]
        if self.is_inverse and self.is_onesided:
            at.require(given >= 1, "a one-sided spectrum cannot be empty")
            return 2 * (given - 1)
        return given

    def bins(self, length: Dim) -> Dim:
        return length // 2 + 1 if self.is_onesided and not self.is_inverse else length

    @property
    def parts(self) -> int:
        return 1 if self.is_onesided and self.is_inverse else 2

    def shape(self, at: ShapeContext) -> Shape:
        *dims, parts = at.shape(0)
        _check_parts(at, parts)
        axis = self.axis(at)
        if axis is None and len(dims) == 1:
            axis = 0
        if axis is not None:
            dims[axis] = self.bins(self.length(at, axis))
        elif at.has(1) or self.is_onesided:
            dims = [at.fresh("bins", "a size after a DFT whose axis is data") for _ in dims]
        return *dims, self.parts

    def explain(self, at: ShapeContext) -> str:
        axis = self.axis(at)
        if axis is None or (at.has(1) and scalar(at, 1) is None):
            return "Data decides the axis or the length of the transform."
        length = self.length(at, axis)
        return f"A transform of length {length} along axis {axis} gives {self.bins(length)} numbers."

    def run(self, at: RunContext) -> Array:
        x, axis = at.array(0), self.axis(at)
        _check_parts(at, x.shape[-1])
        assert axis is not None
        length = self.length(at, axis)
        assert isinstance(length, int)
        if length == 0:
            bins = self.bins(0)
            assert isinstance(bins, int)
            return np.zeros((*x.shape[:axis], bins, *x.shape[axis + 1 : -1], self.parts), x.dtype)
        return spectral.dft(x, axis, length, inverse=self.is_inverse, onesided=self.is_onesided)


@onnx_op("DFT", since=20)
class DftWithAxisInput(Dft):
    def listed_axis(self, at: Operands) -> Dim | None:
        return scalar(at, 2) if at.has(2) else -2


@onnx_op("STFT")
class Stft(Fourier):
    """The inputs are the signal, the step, and a window or the frame's length."""

    rule = "Has (samples - frame) // step + 1 frames, each with frame // 2 + 1 bins if one-sided."

    def framing(self, at: Operands) -> tuple[Dim, Dim]:
        """The length of a frame, and the step between frames."""
        at.require(at.rank(0) in (2, 3), "the signal must be [batch, samples, 1 or 2]")
        if at.rank(0) == 3:
            _check_parts(at, at.shape(0)[2])
        samples = at.shape(0)[1]
        if at.has(2):
            frame = product(at.shape(2))
            stated = scalar(at, 3) if at.has(3) else None
            at.require(stated is None or eq(stated, frame), "the window must be as long as a frame")
        else:
            frame = count(at, 3, "frame", at_least=1, at_most=samples) if at.has(3) else samples
        at.require(frame <= samples, "a frame must fit the signal")
        return frame, count(at, 1, "step", at_least=1)

    def shape(self, at: ShapeContext) -> Shape:
        (frame, step), (batch, samples) = self.framing(at), at.shape(0)[:2]
        return batch, (samples - frame) // step + 1, frame // 2 + 1 if self.attr("onesided", 1) else frame, 2

    def explain(self, at: ShapeContext) -> str:
        if any(at.has(index) and scalar(at, index) is None for index in (1, 3)):
            return self.rule
        frame, step = self.framing(at)
        return f"A frame of {frame} with step {step} fits {self.shape(at)[1]} times."

    def run(self, at: RunContext) -> Array:
        x, (frame, step) = at.array(0), self.framing(at)
        assert isinstance(frame, int) and isinstance(step, int)
        window = at.array(2).ravel() if at.has(2) else np.ones(frame)
        return spectral.stft(
            x if x.ndim == 3 else x[..., None], window, step, onesided=self.attr("onesided", 1)
        )


@lite_op("RFFT2D")
class Rfft2d(Fourier):
    rule = "The last two axes become the transform's height, and its width // 2 + 1."

    def shape(self, at: ShapeContext) -> Shape:
        height, width = self._checked(at, at.sizes(1, "fft_length"))
        return *at.shape(0)[:-2], height, width // 2 + 1

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return super().flops(inputs, [(*outputs[0], 2)])

    def run(self, at: RunContext) -> Array:
        self._checked(at, at.ints(1))
        height, width = at.ints(1)
        return spectral.rfft_2d(at.array(0), (height, width))

    def _checked(self, at: Operands, lengths: Shape) -> Shape:
        at.require(at.rank(0) >= 2 and len(lengths) == 2, "it needs two axes, and a length for each")
        for length in lengths:
            fits = length.bit_count() == 1 if isinstance(length, int) else length >= 1
            at.require(fits, "each length must be a power of two")
        return lengths
