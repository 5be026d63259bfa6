"""Ops that repeat their input."""

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq, ne
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.sizes import Sizes, listed, named, numbers
from shapestep_kernels.arrays import Array


@onnx_op("Expand")
class Expand(Rearrange):
    """Input 1 lists the target."""

    grows_from_sizes = True
    operand_names = ("input", "shape")
    rule = "Broadcasts its input and the listed shape against each other."
    keeps_every_element = True

    def target(self, at: Operands) -> Sizes:
        return at.dims(1)

    def shape(self, at: ShapeContext) -> Shape:
        source, target = at.shape(0), self.target(at)
        beneath = ((1,) * len(target) + source)[len(source) :]
        return self._meet(at, source, tuple([self._size(at, *pair) for pair in zip(beneath, target)]))

    def _size(self, at: ShapeContext, beneath: Dim, wanted: Dim | None) -> Dim:
        if wanted is not None:
            at.require(wanted >= 0, "a size cannot be negative")
            return wanted
        if at.proves(ne(beneath, 1)):
            return beneath
        size = at.fresh("size", f"the size that {self.node.input(1).name!r} expands an axis to")
        at.require(any_of(eq(beneath, 1), eq(beneath, size)), "only an axis of size 1 can be expanded")
        return size

    def _meet(self, at: ShapeContext, source: Shape, target: Shape) -> Shape:
        return at.broadcast(source, target)

    def explain(self, at: ShapeContext) -> str:
        return f"Broadcasts {listed(at.shape(0))} with {listed(self.target(at))}."

    def run(self, at: RunContext) -> Array:
        shape = at.settled(lambda: np.broadcast_shapes(at.shape(0), numbers(self.target(at))))
        return np.broadcast_to(at.array(0), shape)


@lite_op("BROADCAST_TO")
class BroadcastTo(Expand):
    rule = "Broadcasts its input to the listed shape."

    def _meet(self, at: ShapeContext, source: Shape, target: Shape) -> Shape:
        at.require(len(source) <= len(target), "the target cannot have fewer axes than the input")
        for axis, size in enumerate(source, len(target) - len(source)):
            why = f"on axis {axis} the input must have the target's size, or 1"
            at.require(any_of(eq(size, target[axis]), eq(size, 1)), why, (size, target[axis]))
        return target

    def run(self, at: RunContext) -> Array:
        return np.broadcast_to(at.array(0), numbers(self.target(at)))


@onnx_op("Tile")
@lite_op("TILE")
class Tile(Rearrange):
    grows_from_sizes = True
    rule = "Multiplies each size by the number of repeats listed for its axis."
    keeps_every_element = True

    def repeats(self, at: Operands) -> Sizes:
        counts = at.dims(1)
        at.require(len(counts) == at.rank(0), "each axis needs one number of repeats")
        for count in counts:
            at.require(count is None or count >= 0, "a number of repeats cannot be negative")
        return counts

    def shape(self, at: ShapeContext) -> Shape:
        pairs = zip(at.shape(0), self.repeats(at))
        return named(at, tuple([None if count is None else size * count for size, count in pairs]))

    def explain(self, at: ShapeContext) -> str:
        return f"Repeats {listed(at.shape(0))} {listed(self.repeats(at))} times."

    def run(self, at: RunContext) -> Array:
        return np.tile(at.array(0), numbers(self.repeats(at)))
