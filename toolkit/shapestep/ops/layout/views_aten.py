"""ATen's ops that measure, regroup or reorder axes."""

from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, eq, ne, product
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op
from shapestep.ops.layout import (
    DepthToSpace,
    Measure,
    Reshape,
    ReshapeTo,
    Reverse,
    SizeOf,
    SpaceToDepth,
    Transpose,
    Unsqueeze,
)
from shapestep.ops.layout.sizes import Sizes, proves
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array

aten_op("sym_numel")(SizeOf)


@aten_op("sym_size.int")
class SymSize(Aten, Measure):
    rule = "Gives the size of one axis."

    def measure(self, at: Operands) -> Dim:
        return at.shape(0)[self.dim(at)]


@aten_op("view view_copy _unsafe_view reshape")
class AtenView(Aten, ReshapeTo):
    def target(self, at: Operands) -> Sizes:
        return self.listed(at, "shape" if self.name == "reshape" else "size")


@aten_op("view_as reshape_as")
class ViewAs(Aten, ReshapeTo):
    rule = "Takes the shape of its second input."

    def target(self, at: Operands) -> Sizes:
        return at.shape(1)


@aten_op("unflatten.int")
class Unflatten(Aten, ReshapeTo):
    rule = "Splits one axis into the listed sizes, in which -1 stands for what the others leave over."

    def target(self, at: Operands) -> Sizes:
        shape, axis = at.shape(0), self.dim(at)
        return (*shape[:axis], *self.listed(at, "sizes"), *shape[axis + 1 :])


@aten_op("flatten.using_ints")
class FlattenAxes(Aten, Reshape):
    rule = "Multiplies a run of axes into one."

    def new_shape(self, at: Operands) -> Sizes:
        shape, first, last = at.shape(0), self.dim(at, "start_dim", 0), self.dim(at, "end_dim", -1)
        at.require(first <= last, "the first axis cannot come after the last")
        return (*shape[:first], product(shape[first : last + 1]), *shape[last + 1 :])


@aten_op("squeeze squeeze.dim squeeze.dims", in_place=True)
class SqueezeIfOne(Aten, Reshape):
    """Not a `Squeeze`: that fails on an axis whose size is not 1, and this keeps it."""

    rule = "Drops those of the listed axes, or else of all axes, that have size 1."

    def new_shape(self, at: Operands) -> Sizes:
        shape = at.shape(0)
        axes = at.axes(self.ints(at, "dim", tuple(range(len(shape)))), max(len(shape), 1))
        return tuple([size for axis, size in enumerate(shape) if axis not in axes or self._stays(at, size)])

    def _stays(self, at: Operands, size: Dim) -> bool:
        if proves(at, eq(size, 1)):
            return False
        at.require(ne(size, 1), "the program was traced with this axis kept, and at size 1 it is dropped")
        return True


@aten_op("unsqueeze", in_place=True)
class AtenUnsqueeze(Aten, Unsqueeze):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        return self.ints(at, "dim")


@aten_op("permute permute_copy")
class Permute(Aten, Transpose):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        return self.ints(at, "dims")


@aten_op("transpose.int transpose_ swapaxes mT")
class SwapAxes(Aten, Transpose):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        stem = "axis" if self.name == "swapaxes" else "dim"
        first, second = self.dim(at, f"{stem}0", -2), self.dim(at, f"{stem}1", -1)
        return tuple([{first: second, second: first}.get(axis, axis) for axis in range(at.rank(0))])


@aten_op("t t_ numpy_T")
class ReverseAxes(Transpose):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        return tuple(reversed(range(at.rank(0))))


@aten_op("movedim.int movedim.intlist")
class MoveAxes(Aten, Transpose):
    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        rank = at.rank(0)
        moved = dict(zip(*(at.axes(self.ints(at, name), rank) for name in ("destination", "source"))))
        others = [axis for axis in range(rank) if axis not in moved.values()]
        return tuple([moved[axis] if axis in moved else others.pop(0) for axis in range(rank)])


@aten_op("flip")
class Flip(Aten, Reverse):
    def run(self, at: RunContext) -> Array:
        return np.flip(at.array(0), at.axes(self.ints(at, "dims"), at.rank(0)))


@aten_op("roll")
class Roll(Aten, Rearrange):
    keeps_every_element = True

    def run(self, at: RunContext) -> Array:
        return np.roll(at.array(0), self.ints(at, "shifts"), self.ints(at, "dims", ()) or None)


@aten_op("pixel_shuffle")
class PixelShuffle(Aten, DepthToSpace):
    renamed: ClassVar = {"blocksize": "upscale_factor"}
    channels_first_in_depth = True


@aten_op("pixel_unshuffle")
class PixelUnshuffle(Aten, SpaceToDepth):
    renamed: ClassVar = {"blocksize": "downscale_factor"}
    channels_first_in_depth = True


@aten_op("unfold")
class Unfold(Aten, Rearrange):
    rule = "One axis counts the places of a window, and a new last axis holds the window."

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis, [size], [step] = at.shape(0), self.dim(at, "dimension"), *self._window(at)
        at.require(shape[axis] >= size, "the window must fit its input")
        return (*shape[:axis], (shape[axis] - size) // step + 1, *shape[axis + 1 :], size)

    def _window(self, at: Operands) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.ints(at, "size"), self.ints(at, "step")

    def run(self, at: RunContext) -> Array:
        axis, [size], [step] = self.dim(at, "dimension"), *self._window(at)
        windows = np.lib.stride_tricks.sliding_window_view(at.array(0), size, axis)
        return layout.view(windows, [*[slice(None)] * axis, slice(None, None, step)])
