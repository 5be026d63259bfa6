"""StableHLO's pad, which also pads between elements."""

from shapestep.dims import Dim, Shape, maximum
from shapestep.ops import Operands, RunContext, ShapeContext, lite_op
from shapestep.ops.core.stablehlo import StableHlo
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array


def dilated_length(length: Dim, dilation: int) -> Dim:
    return maximum((length - 1) * dilation + 1, 0)


@lite_op("STABLEHLO_PAD")
class InteriorPad(StableHlo):
    rule = "Adds the listed amounts before, after and between the elements of each axis."

    def _dilations(self, at: Operands) -> list[int]:
        return [gap + 1 for gap in self.per_axis(at, "interior_padding", least=0)]

    def _margins(self, at: Operands) -> list[tuple[int, int]]:
        return list(zip(self.per_axis(at, "edge_padding_low"), self.per_axis(at, "edge_padding_high")))

    def shape(self, at: ShapeContext) -> Shape:
        spread = map(dilated_length, at.shape(0), self._dilations(at))
        sizes = tuple([length + sum(margin) for length, margin in zip(spread, self._margins(at))])
        for axis, size in enumerate(sizes):
            at.require(size >= 0, f"axis {axis} cannot be cropped by more than its size")
        return sizes

    def run(self, at: RunContext) -> Array:
        spread = layout.dilate(at.array(0), self._dilations(at), at.array(1))
        return padded_then_cropped(spread, self._margins(at), at.array(1))


def padded_then_cropped(x: Array, margins: layout.Margins, fill: Array) -> Array:
    """Unlike ONNX, StableHLO pads first and crops second."""
    grown = layout.pad(x, [(max(before, 0), max(after, 0)) for before, after in margins], fill=fill)
    return layout.crop(grown, [(max(-before, 0), max(-after, 0)) for before, after in margins])
