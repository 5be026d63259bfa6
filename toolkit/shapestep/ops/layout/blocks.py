"""Ops that trade blocks of space for channels or for batch entries."""

from typing import ClassVar

from shapestep.dims import Dim, Shape, all_of, eq, product
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.pad import Amounts, margins, paired, zero_point
from shapestep.ops.layout.sizes import Sizes, known_ints, listed, named
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array


def _divided(at: Operands, size: Dim, parts: Dim, what: str) -> Dim:
    at.require(eq(size % parts, 0), f"{what} must be a multiple of {parts}")
    return size // parts


class DepthBlocks(Rearrange):
    """An op that moves square blocks between the channels and the plane of an image."""

    keeps_every_element = True
    channels_last: ClassVar[bool] = False

    @property
    def block(self) -> int:
        return int(self.attr("blocksize"))

    @property
    def channels_first_in_depth(self) -> bool:
        return bool(self.attr("mode", "DCR") == "CRD")

    def resized(self, at: Operands, channels: Dim, height: Dim, width: Dim) -> Shape:
        raise NotImplementedError

    def move(self, image: Array) -> Array:
        raise NotImplementedError

    def _new_shape(self, at: Operands) -> Shape:
        at.require(at.rank(0) == 4, "the input must have 4 axes")
        at.require(self.block >= 1, "the block size must be at least 1")
        batch, *sizes = at.shape(0)
        if not self.channels_last:
            return batch, *self.resized(at, *sizes)
        channels, *plane = self.resized(at, sizes[2], *sizes[:2])
        return batch, *plane, channels

    def shape(self, at: ShapeContext) -> Shape:
        return self._new_shape(at)

    def explain(self, at: ShapeContext) -> str:
        before, after = listed(at.shape(0)), listed(self._new_shape(at))
        return f"Blocks of {self.block} by {self.block} turn {before} into {after}."

    def run(self, at: RunContext) -> Array:
        self._new_shape(at)
        if self.channels_last:
            return self.move(at.array(0).transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
        return self.move(at.array(0))


@onnx_op("DepthToSpace")
class DepthToSpace(DepthBlocks):
    rule = "Spreads groups of channels over square blocks, which enlarges height and width."

    def resized(self, at: Operands, channels: Dim, height: Dim, width: Dim) -> Shape:
        block = self.block
        return _divided(at, channels, block**2, "the number of channels"), height * block, width * block

    def move(self, image: Array) -> Array:
        return layout.depth_to_space(image, self.block, channels_first_in_depth=self.channels_first_in_depth)


@onnx_op("SpaceToDepth")
class SpaceToDepth(DepthBlocks):
    rule = "Gathers square blocks into channels, which shrinks height and width."

    def resized(self, at: Operands, channels: Dim, height: Dim, width: Dim) -> Shape:
        block = self.block
        rows, columns = _divided(at, height, block, "the height"), _divided(at, width, block, "the width")
        return channels * block**2, rows, columns

    def move(self, image: Array) -> Array:
        return layout.space_to_depth(image, self.block, channels_first_in_depth=self.channels_first_in_depth)


class LiteDepthBlocks(DepthBlocks):
    channels_last = True

    @property
    def block(self) -> int:
        return int(self.attr("block_size"))


@lite_op("DEPTH_TO_SPACE")
class LiteDepthToSpace(LiteDepthBlocks, DepthToSpace):
    pass


@lite_op("SPACE_TO_DEPTH")
class LiteSpaceToDepth(LiteDepthBlocks, SpaceToDepth):
    pass


class BatchBlocks(Rearrange):
    """Input 1 lists a block's sides on the axes after the batch, and input 2 the margins of those axes."""

    def new_batch(self, at: Operands, batch: Dim, block_count: Dim) -> Dim:
        raise NotImplementedError

    def new_size(self, at: Operands, axis: int, size: Dim, side: int, margin: Dim) -> Dim:
        raise NotImplementedError

    def amounts(self, at: Operands) -> Amounts:
        """The margins of every axis."""
        count = len(at.dims(1))
        at.require(count < at.rank(0), "the block has more axes than follow the batch")
        return [(0, 0), *paired(at, 2, count), *[(0, 0)] * (at.rank(0) - count - 1)]

    def new_shape(self, at: Operands) -> Sizes:
        source, block, amounts = at.shape(0), known_ints(at, 1), self.amounts(at)
        if block is None:
            blocked = len(at.dims(1)) + 1
            return (*[None] * blocked, *source[blocked:])
        at.require(all(side >= 1 for side in block), "a block's sides must be at least 1")
        sizes: list[Dim | None] = [self.new_batch(at, source[0], product(block))]
        for axis, side in enumerate(block, 1):
            before, after = amounts[axis]
            if before is None or after is None:
                sizes.append(None)
            else:
                at.require(all_of(before >= 0, after >= 0), "a margin cannot be negative")
                sizes.append(self.new_size(at, axis, source[axis], side, before + after))
        return (*sizes, *source[len(sizes) :])

    def shape(self, at: ShapeContext) -> Shape:
        return named(at, self.new_shape(at))

    def explain(self, at: ShapeContext) -> str:
        before, after = listed(at.shape(0)), listed(self.new_shape(at))
        return f"Blocks of {listed(at.dims(1))} and margins {listed(at.dims(2))} turn {before} into {after}."


@lite_op("SPACE_TO_BATCH_ND")
class SpaceToBatch(BatchBlocks):
    rule = "Pads, then makes a batch of its own from each position within a block."

    def new_batch(self, at: Operands, batch: Dim, block_count: Dim) -> Dim:
        return batch * block_count

    def new_size(self, at: Operands, axis: int, size: Dim, side: int, margin: Dim) -> Dim:
        return _divided(at, size + margin, side, f"axis {axis} with its padding")

    def run(self, at: RunContext) -> Array:
        self.new_shape(at)
        padded = layout.pad(at.array(0), margins(self.amounts(at)), fill=zero_point(self))
        return layout.space_to_batch(padded, at.ints(1))


@lite_op("BATCH_TO_SPACE_ND")
class BatchToSpace(BatchBlocks):
    rule = "Interleaves batch entries into blocks, then crops."

    def new_batch(self, at: Operands, batch: Dim, block_count: Dim) -> Dim:
        return _divided(at, batch, block_count, "the batch")

    def new_size(self, at: Operands, axis: int, size: Dim, side: int, margin: Dim) -> Dim:
        at.require(size * side >= margin, f"axis {axis} cannot be cropped by more than its size")
        return size * side - margin

    def run(self, at: RunContext) -> Array:
        self.new_shape(at)
        return layout.crop(layout.batch_to_space(at.array(0), at.ints(1)), margins(self.amounts(at)))
