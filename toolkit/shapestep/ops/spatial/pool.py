"""Pooling: the maximum, the mean or a norm of each window."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, ceil_div, clamp, eq, maximum, product
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.fused import activated, quantized_range
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.layout.sizes import numbers
from shapestep.ops.spatial.window import (
    MUST_FIT,
    Window,
    Windowed,
    auto_pad,
    lite_windows,
    onnx_padded,
    onnx_windows,
)
from shapestep_kernels import pooling
from shapestep_kernels.affine import round_half_away
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.reduction import widened


class Pool(Windowed):
    """Reduces each window of each channel to one number."""

    category = "normalize"
    rule = "Each spatial axis becomes (length + padding - window) // stride + 1."

    @property
    def ceil_mode(self) -> bool:
        """Whether a last window may hang over the end of the padding."""
        return bool(self.attr("ceil_mode", 0))

    def pooled(self, at: RunContext, x: Array) -> Array:
        raise NotImplementedError

    def run(self, at: RunContext) -> Outputs:
        x = at.array(0)
        return activated(self.pooled(at, widened(x)), self.node).astype(x.dtype, copy=False)

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product([*outputs[0], *self.attr("kernel_shape", ())])


class MaxPool(Pool):
    """A second output, if there is one, holds the index of each maximum."""

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape = self.shape(at)
        return [Fact(self.dtype(at, output), shape) for output in range(len(self.node.outputs))]

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(np.int64) if output else super().dtype(at, output)

    def pooled(self, at: RunContext, x: Array) -> Array:
        return pooling.max_pool(x, self.slides(at), self.first_spatial_axis)


class AveragePool(Pool):
    real_inputs = (0,)

    @property
    def counts_padding(self) -> bool:
        """Whether the padding's zeros are part of the mean."""
        return bool(self.attr("count_include_pad", 0))

    def pooled(self, at: RunContext, x: Array) -> Array:
        slides, bounds = self.slides(at), []
        for length, window in zip(self.lengths(at), self.windows(at)):
            before, after = (window.pad_before, window.pad_after) if self.counts_padding else (0, 0)
            bounds.append(numbers((-before, length + after)))
        counts = np.maximum(pooling.taps_within(slides, bounds), 1).astype(x.dtype)
        sums = pooling.sum_pool(x, slides, self.first_spatial_axis)
        sums /= counts if self.channel_axis == 1 else counts[..., None]
        return sums


class LpPool(Pool):
    def pooled(self, at: RunContext, x: Array) -> Array:
        at.require(self.attr("p", 2) != 0, "p cannot be 0")
        return pooling.lp_pool(x, self.slides(at), self.first_spatial_axis, self.attr("p", 2))


class OnnxPool(Pool):
    """Sizes as onnxruntime computes them, which lets a window be longer than its input."""

    def windows(self, at: Operands) -> Sequence[Window]:
        lengths = self.lengths(at)
        return onnx_padded(self, onnx_windows(self, self.kernel_shape(at), len(lengths)), lengths)

    def drops_a_window_that_onnx_counts(self, at: ShapeContext) -> bool:
        """Before opset 22, onnx's shape rule also counts a last window that starts in the padding."""
        if self.node.version >= 22 or not self.ceil_mode or auto_pad(self).startswith("SAME"):
            return False
        return any(
            isinstance(length, int)
            and self.output_length(at, length, window) != ceil_div(window.room(length), window.stride) + 1
            for length, window in zip(self.lengths(at), self.windows(at))
        )

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        room, stride = window.room(length), window.stride
        at.require(room > -2 * stride, MUST_FIT)
        if self.ceil_mode and not auto_pad(self).startswith("SAME"):
            return window.room_rounded_up(length) // stride + 1
        if stride == 1 or (isinstance(at, ShapeContext) and at.proves(room >= 0)):
            return window.places(length)
        # The division rounds toward zero, so a window too long by less than a stride still has one place.
        return maximum(window.places(length), clamp(room + stride, 0, 1))

    def shape(self, at: ShapeContext) -> Shape:
        batch, *others = at.shape(0)
        is_filled = all_of(*[size >= 1 for size in others])
        at.require(any_of(eq(batch, 0), is_filled), "only the batch axis may be empty")
        if auto_pad(self).startswith("SAME") and max(self.attr("dilations", None) or [1]) > 1:
            at.warn("onnxruntime leaves dilation out of SAME padding: its output will be shorter.")
        return super().shape(at)


@onnx_op("MaxPool")
class OnnxMaxPool(OnnxPool, MaxPool):
    def run(self, at: RunContext) -> Outputs:
        maxima = super().run(at)
        if len(self.node.results) == 1 and self.node.outputs[0] is not None:
            return maxima
        assert isinstance(maxima, np.ndarray)
        column_major = bool(self.attr("storage_order", 0))
        return maxima, pooling.max_pool_indices(
            at.array(0), maxima, self.slides(at), column_major=column_major
        )


@onnx_op("AveragePool")
class OnnxAveragePool(OnnxPool, AveragePool):
    pass


@onnx_op("LpPool")
class OnnxLpPool(OnnxPool, LpPool):
    pass


class GlobalPool(OnnxPool):
    """Its one window is the whole of each channel."""

    rule = "Each spatial axis shrinks to 1."

    def windows(self, at: Operands) -> Sequence[Window]:
        return [Window(length) for length in self.lengths(at)]

    def explain(self, at: ShapeContext) -> str:
        return self.rule

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product(inputs[0] or outputs[0])


@onnx_op("GlobalMaxPool")
class GlobalMaxPool(GlobalPool, MaxPool):
    def pooled(self, at: RunContext, x: Array) -> Array:
        maxima: Array = x.max(tuple(range(2, x.ndim)), keepdims=True, initial=-np.inf)
        return maxima


@onnx_op("GlobalAveragePool")
class GlobalAveragePool(GlobalPool, AveragePool):
    def pooled(self, at: RunContext, x: Array) -> Array:
        lengths, first = numbers(self.lengths(at)), self.first_spatial_axis
        means: Array = x.sum(tuple(range(first, first + len(lengths))), keepdims=True) / math.prod(lengths)
        return means


@onnx_op("GlobalLpPool")
class GlobalLpPool(GlobalPool, LpPool):
    pass


class LitePool(Pool):
    channel_axis = -1

    def kernel_shape(self, at: Operands) -> Shape:
        return self.attr("filter_height"), self.attr("filter_width")

    def windows(self, at: Operands) -> Sequence[Window]:
        return lite_windows(self, self.kernel_shape(at), self.lengths(at))

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        """LiteRT gives an empty output if the window does not fit."""
        return maximum(window.places(length), 0)

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return product([*outputs[0], self.attr("filter_height"), self.attr("filter_width")])

    def run(self, at: RunContext) -> Outputs:
        """LiteRT pools the stored integers: input and output share their quantization."""
        x = at.array(0)
        if x.dtype.kind not in "iu":
            return super().run(at)
        y = self.pooled_integers(at, x)
        if self.node.output().quantization is not None:
            y = np.clip(y, *quantized_range(self.node))
        return y.astype(x.dtype, copy=False)

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)

    def pooled_integers(self, at: RunContext, x: Array) -> Array:
        return round_half_away(self.pooled(at, x.astype(np.float64)))


@lite_op("MAX_POOL_2D")
class LiteMaxPool(LitePool, MaxPool):
    def pooled_integers(self, at: RunContext, x: Array) -> Array:
        return self.pooled(at, x)


@lite_op("AVERAGE_POOL_2D")
class LiteAveragePool(LitePool, AveragePool):
    pass


@lite_op("L2_POOL_2D")
class LiteL2Pool(LitePool):
    """A root mean square, where ONNX's LpPool is a norm."""

    real_inputs = (0,)

    def pooled(self, at: RunContext, x: Array) -> Array:
        return np.sqrt(LiteAveragePool(self.node, self.module).pooled(at, np.square(x)))
