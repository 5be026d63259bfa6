"""ATen's ops that broadcast, repeat or pad a tensor."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape, eq, product, select
from shapestep.ops import Fact, Operands, Outputs, Rearrange, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op, with_facts
from shapestep.ops.core.fitting import ranked
from shapestep.ops.layout import Pad, Tile
from shapestep.ops.layout.pad import Amounts
from shapestep.ops.layout.repeat import BroadcastTo
from shapestep.ops.layout.sizes import Sizes, proves
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.casts import cast


@aten_op("repeat_interleave.self_int")
class RepeatEach(Aten, Rearrange):
    rule = "Multiplies one axis, or else the number of elements, by the number of repeats."
    keeps_every_element = True

    def shape(self, at: ShapeContext) -> Shape:
        has_axis = "dim" in self.node.attrs
        shape, axis = at.shape(0) if has_axis else (product(at.shape(0)),), self.dim(at, default=0)
        [repeats] = self.listed_shape(at, "repeats")
        return (*shape[:axis], shape[axis] * repeats, *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        return np.repeat(at.array(0), self.number(at, "repeats"), self.attr("dim", None))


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
        return super().shape(with_facts(at, [Fact(shape=added + at.shape(0)), *at.facts[1:]]))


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


@aten_op("meshgrid meshgrid.indexing")
class Grid(Aten):
    rule = "Each output has one axis for each of the vectors."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape = [product(ranked(at, index, "each input", 0, 1)) for index in range(len(at.facts))]
        if self.attr("indexing", "ij") == "xy":
            shape[:2] = shape[1::-1]
        return [Fact(at.dtype(index), tuple(shape), extent=at.extent(index)) for index in range(len(shape))]

    def run(self, at: RunContext) -> Outputs:
        return tuple(np.meshgrid(*at.inputs, indexing=self.attr("indexing", "ij")))


@aten_op("broadcast_tensors")
class BroadcastAll(Aten):
    rule = "Broadcasts its inputs against each other, aligned at the last axis."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        inputs = range(len(at.facts))
        shape = at.broadcast(*map(at.shape, inputs))
        return [Fact(at.dtype(index), shape) for index in inputs]

    def run(self, at: RunContext) -> Outputs:
        shape = np.broadcast_shapes(*(x.shape for x in at.inputs))
        return tuple(np.broadcast_to(x, shape) for x in at.inputs)
