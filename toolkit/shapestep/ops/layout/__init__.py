"""Ops that measure a tensor, or put its elements in another arrangement."""

from shapestep.ops.layout.blocks import BatchToSpace, DepthToSpace, SpaceToBatch, SpaceToDepth
from shapestep.ops.layout.cuts import Cut
from shapestep.ops.layout.diagonals import Triangle
from shapestep.ops.layout.join import Concat, Stack
from shapestep.ops.layout.measure import Measure, RankOf, ShapeOf, SizeOf
from shapestep.ops.layout.pad import Amounts, Pad
from shapestep.ops.layout.permute import Reverse, Transpose
from shapestep.ops.layout.repeat import Expand, Tile
from shapestep.ops.layout.reshape import Flatten, Reshape, ReshapeTo, Squeeze, Unsqueeze
from shapestep.ops.layout.sizes import Sizes
from shapestep.ops.layout.slicing import Slice
from shapestep.ops.layout.split import Split, Unstack

__all__ = [
    "Amounts",
    "BatchToSpace",
    "Concat",
    "Cut",
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Measure",
    "Pad",
    "RankOf",
    "Reshape",
    "ReshapeTo",
    "Reverse",
    "ShapeOf",
    "SizeOf",
    "Sizes",
    "Slice",
    "SpaceToBatch",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Stack",
    "Tile",
    "Transpose",
    "Triangle",
    "Unsqueeze",
    "Unstack",
]
