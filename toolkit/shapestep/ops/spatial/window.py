"""The window that convolutions and pools slide along each axis, and how each format describes it."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from shapestep.dims import Dim, Shape, ceil_div, maximum
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken, Operands
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.layout.sizes import numbers
from shapestep_kernels.windows import Slide

MUST_FIT = "the window must fit its input"


class Window(NamedTuple):
    """A window along one axis. Negative padding at the end stands for elements that it never reaches."""

    size: Dim
    stride: int = 1
    dilation: int = 1
    pad_before: Dim = 0
    pad_after: Dim = 0

    @property
    def span(self) -> Dim:
        """From the first tap to the last, both included."""
        return (self.size - 1) * self.dilation + 1

    def room(self, length: Dim) -> Dim:
        """How far the window can move along a padded axis; negative if it does not fit."""
        return length + self.pad_before + self.pad_after - self.span

    def room_rounded_up(self, length: Dim) -> Dim:
        """`room` under `ceil_mode`: a last window may overhang, unless it would start in the end padding."""
        return self.room(length) + self.stride - 1 - maximum(self.pad_after + self.stride - self.span, 0)

    def places(self, length: Dim) -> Dim:
        """How many times the window fits an axis, given that it does."""
        return self.room(length) // self.stride + 1

    def reach(self, places: Dim) -> Dim:
        """The unpadded length on which the window fits exactly this many times."""
        return (places - 1) * self.stride + self.span - self.pad_before - self.pad_after

    def padded(self, before: Dim, total: Dim) -> "Window":
        return Window(self.size, self.stride, self.dilation, before, total - before)

    def padded_same(self, length: Dim, *, odd_before: bool = False) -> "Window":
        """SAME padding: enough for ceil(length / stride) outputs, split between both ends."""
        total = self.padded(0, 0).reach(ceil_div(length, self.stride)) - length
        return self.padded((maximum(total, 0) + odd_before) // 2, total)

    def slide(self, places: Dim) -> Slide:
        """The window as kernels take it, once every size is a number."""
        size, before, count = numbers((self.size, self.pad_before, places))
        return Slide(size, self.stride, self.dilation, -before, count)

    def __str__(self) -> str:
        details = [f"stride {self.stride}"]
        if self.dilation != 1:
            details.append(f"dilation {self.dilation}")
        padding = self.pad_before + self.pad_after
        if padding != 0:
            details.append(f"padding {padding}" if isinstance(padding, int) else "SAME padding")
        return f"window of {self.size} with {' and '.join(details)}"


class Windowed(Op):
    """An op that slides a window along every axis of its data but the batch and the channels."""

    data_input: ClassVar[int] = 0
    channel_axis = 1
    """1, or -1 where the channels come last."""

    def windows(self, at: Operands) -> Sequence[Window]:
        """One for each spatial axis, with SAME padding worked out."""
        raise NotImplementedError

    def kernel_shape(self, at: Operands) -> Shape:
        return tuple(self.attr("kernel_shape"))

    def output_length(self, at: Operands, length: Dim, window: Window) -> Dim:
        at.require(window.room(length) >= 0, MUST_FIT)
        return window.places(length)

    @property
    def first_spatial_axis(self) -> int:
        return 2 if self.channel_axis == 1 else 1

    def lengths(self, at: Operands) -> Shape:
        """The data's sizes on the spatial axes."""
        shape = at.shape(self.data_input)
        at.require(len(shape) >= 3, "the input needs a batch axis, a channel axis and a spatial one")
        return shape[2:] if self.channel_axis == 1 else shape[1:-1]

    def channels(self, at: Operands) -> Dim:
        return at.shape(self.data_input)[self.channel_axis]

    def output_lengths(self, at: Operands) -> Shape:
        return tuple([self.output_length(at, *pair) for pair in zip(self.lengths(at), self.windows(at))])

    def output_channels(self, at: ShapeContext) -> Dim:
        return self.channels(at)

    def shape(self, at: ShapeContext) -> Shape:
        lengths, channels = self.output_lengths(at), self.output_channels(at)
        batch = at.shape(self.data_input)[0]
        return (batch, channels, *lengths) if self.channel_axis == 1 else (batch, *lengths, channels)

    def slides(self, at: RunContext) -> list[Slide]:
        pairs = zip(self.lengths(at), self.windows(at))
        return [window.slide(self.output_length(at, length, window)) for length, window in pairs]

    def explain(self, at: ShapeContext) -> str:
        counts = map(at.solver.simplify, self.output_lengths(at))
        fits = [f"{window} fits {count} times" for window, count in zip(self.windows(at), counts)]
        if len(set(fits)) == 1:
            return f"A {fits[0]}{' on each axis' if len(fits) > 1 else ''}."
        return " ".join(f"On axis {axis}, a {fit}." for axis, fit in enumerate(fits, self.first_spatial_axis))


def onnx_windows(op: Op, sizes: Shape, rank: int) -> list[Window]:
    """The windows that a node's `strides`, `dilations` and `pads` describe."""
    strides, dilations = op.attr("strides", None) or (1,) * rank, op.attr("dilations", None) or (1,) * rank
    pads = (auto_pad(op) == "NOTSET" and op.attr("pads", None)) or (0,) * 2 * rank
    if not 2 * len(sizes) == 2 * len(strides) == 2 * len(dilations) == len(pads) == 2 * rank:
        raise Broken(f"the kernel, strides, dilations and pads must all be for {rank} spatial axes")
    return _checked(list(map(Window, sizes, strides, dilations, pads[:rank], pads[rank:])))


def auto_pad(op: Op) -> str:
    mode: str = op.attr("auto_pad", "") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Broken(f"there is no auto_pad mode {mode!r}")
    return mode


def onnx_padded(op: Op, windows: list[Window], lengths: Shape) -> list[Window]:
    """Apply ONNX's SAME padding, if the node asks for it."""
    mode = auto_pad(op)
    if not mode.startswith("SAME"):
        return windows
    return [
        window.padded_same(length, odd_before=mode == "SAME_LOWER")
        for window, length in zip(windows, lengths)
    ]


def lite_windows(op: Op, sizes: Shape, lengths: Shape) -> list[Window]:
    """The windows that a TFLite op's options describe, on axes of these lengths."""
    if len(sizes) != len(lengths) or len(sizes) != (3 if "3D" in op.node.op else 2):
        raise Broken("its inputs have the wrong number of axes")
    windows = _checked(
        [
            Window(size, op.attr(f"stride_{axis}", 1), op.attr(f"dilation_{axis}_factor", 1))
            for size, axis in zip(sizes, "dhw"[-len(sizes) :])
        ]
    )
    if op.attr("padding", "SAME") != "SAME":
        return windows
    return list(map(Window.padded_same, windows, lengths))


def _checked(windows: list[Window]) -> list[Window]:
    for size, stride, dilation, _, _ in windows:
        if stride < 1 or dilation < 1 or (isinstance(size, int) and size < 1):
            raise Broken("a window's size, stride and dilation must be at least 1")
    return windows
