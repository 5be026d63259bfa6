"""TFLite's two ways to resize the height and width of NHWC images."""

from collections.abc import Mapping

import numpy as np

from shapestep.dims import Dim, Shape
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import lite_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.spatial.resize import Resize
from shapestep_kernels import resize
from shapestep_kernels.arrays import Array
from shapestep_kernels.resize import Stretch


class LiteResize(Resize):
    rule = "Height and width become the two sizes that the second input lists."
    multiplies_by_step = True

    @property
    def align_corners(self) -> bool:
        return bool(self.attr("align_corners", False))

    @property
    def half_pixel(self) -> bool:
        return bool(self.attr("half_pixel_centers", False))

    @property
    def nearest_mode(self) -> str:
        return "round_prefer_ceil" if self.align_corners else "floor"

    def resized_axes(self, at: ShapeContext) -> tuple[int, ...]:
        return 1, 2

    def size_operand(self, at: ShapeContext, axis: int) -> tuple[int, int]:
        return 1, axis - 1

    def _check(self, at: Operands, sizes: Shape) -> None:
        at.require(at.rank(0) == 4 and len(sizes) == 2, "it takes NHWC images, a height and a width")
        for size, length in zip(sizes, at.shape(0)[1:]):
            at.require(size >= 1, "an axis cannot be resized to nothing")
            at.require(length >= 1, "an empty axis cannot grow")

    def shape(self, at: ShapeContext) -> Shape:
        listed = at.dims(1) if at.fact(1).is_small else (None, None)
        sizes = [
            at.fresh(name, f"the {name} asked for", at_least=1) if size is None else size
            for size, name in zip(listed, ("height", "width", "size"))
        ]
        self._check(at, tuple(sizes))
        batch, _, _, channels = at.shape(0)
        return (batch, *sizes, channels)

    def explain(self, at: ShapeContext) -> str:
        listed = at.dims(1) if at.fact(1).is_small else ()
        sizes: dict[int, Dim] = {axis: size for axis, size in enumerate(listed, 1) if size is not None}
        return self.describe(at, sizes) if len(sizes) == 2 else self.rule

    def stretches(self, at: RunContext) -> Mapping[int, Stretch]:
        sizes, shape = at.ints(1), at.shape(0)
        self._check(at, sizes)
        return {axis: Stretch(shape[axis], size, size / shape[axis]) for axis, size in enumerate(sizes, 1)}

    def coordinates(self, stretch: Stretch) -> Array:
        return resize.lite_coordinates(stretch, align_corners=self.align_corners, offset=self.half_pixel / 2)

    def run_quantized(self, at: RunContext) -> Array:
        """The output shares the input's quantization."""
        return self.run(at)


@lite_op("RESIZE_NEAREST_NEIGHBOR")
class LiteResizeNearest(LiteResize):
    @property
    def mode(self) -> str:
        return "nearest"

    @property
    def coordinate_mode(self) -> str:
        if self.align_corners:
            return "align_corners"
        return "tf_half_pixel_for_nn" if self.half_pixel else "asymmetric"


@lite_op("RESIZE_BILINEAR")
class LiteResizeBilinear(LiteResize):
    @property
    def mode(self) -> str:
        return "linear"

    @property
    def coordinate_mode(self) -> str:
        if self.align_corners:
            return "align_corners"
        return "half_pixel" if self.half_pixel else "asymmetric"

    def coordinates(self, stretch: Stretch) -> Array:
        return super().coordinates(stretch) - self.half_pixel / 2

    def run(self, at: RunContext) -> Array:
        x = at.array(0)
        if x.dtype.kind not in "iu":
            return super().run(at)
        rows, columns = self.stretches(at).values()
        if x.dtype == np.uint8:
            return resize.lite_bilinear_unsigned(x, self.coordinates(rows), self.coordinates(columns))
        sizes = (rows.size, columns.size)
        return resize.lite_bilinear_signed(
            x, sizes, align_corners=self.align_corners, half_pixel=self.half_pixel
        )
