"""StableHLO's reduction over a sliding window."""

from shapestep.dims import Shape, maximum
from shapestep.ops import Operands, RunContext, ShapeContext, lite_op
from shapestep.ops.core.stablehlo import StableHlo, combiner_of
from shapestep.ops.layout.pad_stablehlo import dilated_length, padded_then_cropped
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import reduce_windows


@lite_op("STABLEHLO_REDUCE_WINDOW")
class PaddedReduceWindow(StableHlo):
    rule = "Each axis, once spread and padded, has an entry for each place where the window fits."

    def _window(self, at: Operands) -> list[tuple[int, ...]]:
        names = ("window_dimensions", "window_strides", "window_dilations")
        return [tuple(self.per_axis(at, name, least=1)) for name in names]

    def _margins(self, at: Operands) -> list[tuple[int, int]]:
        amounts = self.per_axis(at, "padding", each=2)
        return list(zip(amounts[::2], amounts[1::2]))

    def shape(self, at: ShapeContext) -> Shape:
        spread = map(dilated_length, at.shape(0), self.per_axis(at, "base_dilations", least=1))
        return tuple(
            maximum((length + sum(margin) - dilated_length(size, dilation)) // stride + 1, 0)
            for length, margin, size, stride, dilation in zip(spread, self._margins(at), *self._window(at))
        )

    def run(self, at: RunContext) -> Array:
        initial = at.array(1)
        spread = layout.dilate(at.array(0), self.per_axis(at, "base_dilations", least=1), initial)
        padded = padded_then_cropped(spread, self._margins(at), initial)
        return reduce_windows(combiner_of(self.attr("body")), padded, initial, *self._window(at))
