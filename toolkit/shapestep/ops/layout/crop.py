"""ONNX's Crop, an experimental op that was dropped with opset 10."""

from shapestep.dims import Dim, Shape
from shapestep.ops import Operands, Rearrange, RunContext, onnx_op
from shapestep.ops.core.fitting import ranked
from shapestep_kernels.arrays import Array


@onnx_op("Crop")
class Crop(Rearrange):
    rule = "Cuts the borders off an image, or keeps a stated height and width from the top left border on."

    def _spans(self, at: Operands) -> list[tuple[int, Dim]]:
        """Where the kept rows and columns start, and how many there are."""
        border, kept = self.attr("border"), self.attr("scale", ())
        at.require(len(border) == 4 and min(border) >= 0, "it needs 4 borders, none of them negative")
        at.require(
            len(kept) in (0, 2) and min(kept, default=0) >= 0, "its scale must be a height and a width"
        )
        left, top, right, bottom = border
        spans = []
        for axis, (before, after) in enumerate(((top, bottom), (left, right))):
            length = ranked(at, 0, "the image", 4)[2 + axis]
            at.require(length >= before + after, "the borders must fit the image")
            at.require(not kept or length >= before + kept[axis], "the kept part must fit the image")
            spans.append((before, kept[axis] if kept else length - before - after))
        return spans

    def shape(self, at: Operands) -> Shape:
        return (*at.shape(0)[:2], *(count for _, count in self._spans(at)))

    def run(self, at: RunContext) -> Array:
        rows, columns = (slice(start, start + count) for start, count in self._spans(at))
        return at.array(0)[:, :, rows, columns]
