"""Ops that read an image at positions given by another input: grids, boxes and deformable windows."""

from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, eq, product
from shapestep.ops.core.fitting import ranked
from shapestep.ops.core.op import Op
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.indexing.bounds import require_inside
from shapestep.ops.spatial.conv import OnnxConvolution
from shapestep_kernels import regions, sampling
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened


@onnx_op("GridSample")
class GridSample(Op):
    rule = "Batch and channels come from the input, and the spatial axes from the grid."

    def shape(self, at: ShapeContext) -> Shape:
        data, grid = at.shape(0), at.shape(1)
        at.require(len(data) == len(grid) >= 3, "the grid must have the rank of the input")
        at.require(eq(grid[-1], len(data) - 2), "each point needs a coordinate for each spatial axis")
        return (at.same(data[0], grid[0], "the grid must have the input's batch"), data[1], *grid[1:-1])

    def run(self, at: RunContext) -> Array:
        x, grid = at.array(0), at.array(1)
        at.require(grid.shape[-1] == x.ndim - 2 and len(grid) == len(x), "the grid must suit the input")
        y = sampling.grid_sample(
            x.astype(np.result_type(x.dtype, np.float32), copy=False),
            widened(grid),
            mode=self.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix("bi"),
            padding=self.choice("padding_mode", "zeros", "border", "reflection"),
            align_corners=bool(self.attr("align_corners", 0)),
        )
        return y.astype(x.dtype, copy=False)


@onnx_op("AffineGrid")
class AffineGrid(Op):
    rule = "One point, with a coordinate for each spatial axis, for each position of the listed size."

    def shape(self, at: ShapeContext) -> Shape:
        batch, rows, columns = ranked(at, 0, "the matrices", 3)
        listed = at.dims(1)
        rank = len(listed) - 2
        at.require(eq(rows, rank), "the matrices need a row for each spatial axis")
        at.require(eq(columns, rank + 1), "the matrices need a column more than they have rows")
        sizes = [at.fresh("size", "the grid's size") if size is None else size for size in listed[2:]]
        return (batch, *sizes, rank)

    def run(self, at: RunContext) -> Array:
        align_corners = bool(self.attr("align_corners", 0))
        return sampling.affine_grid(at.array(0), at.ints(1)[2:], align_corners=align_corners)


class RegionPool(Op):
    category = "normalize"
    rule = "Each box becomes an image of the pooled size, with the input's channels."
    box_columns: ClassVar[int]

    @property
    def bins(self) -> tuple[int, int]:
        raise NotImplementedError

    def box_count(self, at: ShapeContext) -> Dim:
        count, columns = at.shape(1)
        at.require(eq(columns, self.box_columns), f"each box must have {self.box_columns} numbers")
        return count

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) == 4 and at.rank(1) == 2, "it takes NCHW images and a matrix of boxes")
        return (self.box_count(at), at.shape(0)[1], *self.bins)

    def corners(self, at: RunContext) -> Array:
        """The boxes, in pixels of the input."""
        scaled: Array = widened(at.array(1)[:, -4:]) * self.attr("spatial_scale", 1.0)
        at.require(bool(np.isfinite(scaled).all()), "the boxes must be finite")
        return scaled


@onnx_op("RoiAlign")
class RoiAlign(RegionPool):
    box_columns = 4

    @property
    def bins(self) -> tuple[int, int]:
        return self.attr("output_height", 1), self.attr("output_width", 1)

    def box_count(self, at: ShapeContext) -> Dim:
        require_inside(at, 2, at.shape(0)[0], wraps=True)
        return at.same(super().box_count(at), product(at.shape(2)), "each box must have a batch index")

    def run(self, at: RunContext) -> Array:
        default = "half_pixel" if self.node.version >= 16 else "output_half_pixel"
        pooled = regions.roi_align(
            widened(at.array(0)),
            self.corners(at),
            at.array(2),
            self.bins,
            samples=self.attr("sampling_ratio", 0),
            half_pixel=self.attr("coordinate_transformation_mode", default) == "half_pixel",
            mode=self.attr("mode", "avg"),
        )
        return pooled.astype(at.dtype(0), copy=False)


@onnx_op("MaxRoiPool")
class MaxRoiPool(RegionPool):
    box_columns = 5

    @property
    def bins(self) -> tuple[int, int]:
        height, width = self.attr("pooled_shape")
        return height, width

    def run(self, at: RunContext) -> Array:
        return regions.max_roi_pool(at.array(0), self.corners(at), at.array(1)[:, 0].astype(int), self.bins)


@onnx_op("DeformConv")
class DeformConv(OnnxConvolution):
    bias_input = 3

    def shape(self, at: ShapeContext) -> Shape:
        shape = super().shape(at)
        batch, _, *places = shape
        taps = product(self.kernel_shape(at)) * self.attr("offset_group", 1)
        for index, name, channels in ((2, "offsets", taps * len(places)), (4, "mask", taps)):
            if at.has(index) and at.fact(index).shape is not None:
                why = f"the {name} must cover every tap of every window"
                at.require(at.rank(index) == len(shape), why)
                for size, needed in zip(at.shape(index), (batch, channels, *places)):
                    at.require(eq(size, needed), why)
        return shape

    def convolve(self, at: RunContext, x: Array, weights: Array) -> Array:
        return sampling.deform_conv(
            x,
            weights,
            widened(at.array(2)),
            at.optional(4),
            self.slides(at),
            groups=self.checked_groups(at),
            offset_groups=self.attr("offset_group", 1),
        )
