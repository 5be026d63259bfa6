"""Ops that regroup, reorder or repeat axes."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, eq, ne, product, select
from shapestep.errors import UnsupportedError
from shapestep.ops import Fact, Operands, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op, site_with
from shapestep.ops.layout import (
    DepthToSpace,
    Pad,
    Reshape,
    ReshapeTo,
    Reverse,
    SpaceToDepth,
    Tile,
    Transpose,
    Triangle,
    Unsqueeze,
)
from shapestep.ops.layout.pad import Amounts
from shapestep.ops.layout.repeat import BroadcastTo
from shapestep.ops.layout.sizes import Sizes, proves
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.casts import cast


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
    """No `Squeeze`, which fails on an axis of another size."""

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


@aten_op("expand expand_copy broadcast_to")
class AtenExpand(Aten, BroadcastTo):
    rule = "Broadcasts its input to the listed shape, in which -1 keeps the input's size."

    def target(self, at: Operands) -> Sizes:
        sizes = self.listed(at, "size")
        beneath = (*[-1] * len(sizes), *at.shape(0))[at.rank(0) :]
        return tuple(
            [
                size if size is None or proves(at, size >= 0) else select(eq(size, -1), own, size)
                for size, own in zip(sizes, beneath)
            ]
        )


@aten_op("expand_as")
class ExpandAs(BroadcastTo):
    rule = "Broadcasts its first input to the shape of its second."

    def target(self, at: Operands) -> Sizes:
        return at.shape(1)


@aten_op("repeat tile")
class Repeat(Aten, Tile):
    """More counts than axes add axes at the front."""

    def repeats(self, at: Operands) -> Sizes:
        counts = self.listed(at, "dims" if self.name == "tile" else "repeats")
        at.require(self.name == "tile" or len(counts) >= at.rank(0), "each axis needs one number of repeats")
        for count in counts:
            at.require(count is None or count >= 0, "a number of repeats cannot be negative")
        return (1,) * (at.rank(0) - len(counts)) + counts

    def shape(self, at: ShapeContext) -> Shape:
        added = (1,) * (len(self.repeats(at)) - at.rank(0))
        return super().shape(site_with(at, [Fact(shape=added + at.shape(0)), *at.facts[1:]]))


@aten_op("flip")
class Flip(Aten, Reverse):
    def run(self, at: RunContext) -> Array:
        return np.flip(at.array(0), at.axes(self.ints(at, "dims"), at.rank(0)))


@aten_op("roll")
class Roll(Aten, Rearrange):
    keeps_every_element = True

    def run(self, at: RunContext) -> Array:
        return np.roll(at.array(0), self.ints(at, "shifts"), self.ints(at, "dims", ()) or None)


@aten_op("tril triu", in_place=True)
class AtenTriangle(Aten, Triangle):
    def run(self, at: RunContext) -> Array:
        return layout.triangle(at.array(0), self.number(at, "diagonal", 0), upper=self.name == "triu")


_PAD_MODES: dict[str, layout.PadMode] = {
    "constant": "constant",
    "reflect": "reflect",
    "reflection": "reflect",
    "replicate": "edge",
    "replication": "edge",
    "circular": "wrap",
}


@aten_op("pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d")
@aten_op("replication_pad1d replication_pad2d replication_pad3d")
class AtenPad(Aten, Pad):
    """The amounts are listed from the last axis backwards."""

    def sources(self) -> Sequence[int]:
        return ()

    @property
    def mode(self) -> layout.PadMode:
        return _PAD_MODES[
            self.attr("mode", "constant") if self.name == "pad" else self.name.partition("_")[0]
        ]

    def amounts(self, at: Operands) -> Amounts:
        pads = self.listed(at, "pad" if "pad" in self.node.attrs else "padding")
        at.require(len(pads) % 2 == 0 and len(pads) <= 2 * at.rank(0), "each padded axis needs two amounts")
        pairs: Amounts = list(zip(pads[::2], pads[1::2]))
        return [*[(0, 0)] * (at.rank(0) - len(pairs)), *reversed(pairs)]

    def fill(self, at: Operands) -> Array:
        return cast(np.asarray(self.number(at, "value", 0)), at.dtype(0))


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


@aten_op("as_strided")
class AsStrided(Aten):
    rule = "Takes the listed shape."

    def shape(self, at: ShapeContext) -> Shape:
        return self.listed_shape(at, "size")

    @property
    def can_run(self) -> bool:
        """It reads memory, whose order we know only if it is that of the indices."""
        return bool(self.attr("row_major", False))

    def run(self, at: RunContext) -> Array:
        if not self.can_run:
            raise UnsupportedError(
                f"{self.node.label} reads a tensor whose order in memory only torch knows."
            )
        axes = np.indices(self.ints(at, "size"), sparse=True)
        steps = (axis * stride for axis, stride in zip(axes, self.ints(at, "stride")))
        return np.asarray(at.array(0).ravel()[sum(steps, self.number(at, "storage_offset", 0))])
