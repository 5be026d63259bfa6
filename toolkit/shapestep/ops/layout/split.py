"""Ops that cut one tensor into several."""

from collections.abc import Sequence
from typing import ClassVar

from shapestep.dims import Shape, ceil_div, eq, select, total
from shapestep.ops import (
    Fact,
    Operands,
    Outputs,
    Rearrange,
    RunContext,
    ShapeContext,
    Unknown,
    lite_op,
    onnx_op,
)
from shapestep.ops.layout.sizes import Sizes, listed, named, numbers, proves, replaced, same
from shapestep_kernels import layout


class Split(Rearrange):
    rule = "Cuts one axis into consecutive parts, equal ones unless their lengths are listed."
    source: ClassVar[int] = 0
    """The input that is cut."""

    def sources(self) -> Sequence[int]:
        return (self.source,)

    def listed_axis(self, at: Operands) -> int:
        return int(self.attr("axis", 0))

    def axis(self, at: Operands) -> int:
        return at.axis(self.listed_axis(at), at.rank(self.source))

    def listed_lengths(self, at: Operands) -> Sizes:
        """The lengths as the node lists them; none for equal parts."""
        return ()

    def lengths(self, at: Operands) -> Sizes:
        """Each output's size on the axis."""
        size, count = at.shape(self.source)[self.axis(at)], len(self.node.outputs)
        lengths = self.listed_lengths(at)
        if not lengths:
            at.require(eq(size % count, 0), f"the axis must divide into {count} equal parts")
            return (size // count,) * count
        at.require(len(lengths) == count, "each output needs one length")
        known = total([length for length in lengths if length is not None])
        if lengths.count(None) == 1:
            lengths = replaced(lengths, lengths.index(None), size - known)
        elif None not in lengths:
            same(at, known, size, "the lengths must add up to the size of the axis")
        for length in lengths:
            at.require(length is None or length >= 0, "the parts must fit the axis")
        return lengths

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        facts = [Fact(at.fact(self.source).dtype, shape) for shape in self._shapes(at)]
        return self.with_moved_formulas(at, facts)

    def _shapes(self, at: ShapeContext) -> list[Shape]:
        source = at.shape(self.source)
        try:
            axis = self.axis(at)
        except Unknown:
            return [named(at, (None,) * len(source)) for _ in self.node.outputs]
        lengths = [
            at.fresh("part", f"the length of part {part}", at_most=source[axis]) if length is None else length
            for part, length in enumerate(self.lengths(at))
        ]
        return [(*source[:axis], length, *source[axis + 1 :]) for length in lengths]

    def explain(self, at: ShapeContext) -> str:
        axis = self.axis(at)
        return f"Cuts the {at.shape(self.source)[axis]} on axis {axis} into {listed(self.lengths(at))}."

    def run(self, at: RunContext) -> Outputs:
        return tuple(layout.split(at.array(self.source), numbers(self.lengths(at)), self.axis(at)))


@onnx_op("Split")
class OnnxSplit(Split):
    def listed_lengths(self, at: Operands) -> Sizes:
        if at.has(1):
            return at.dims(1)
        if (count := self.attr("num_outputs", None)) is None:
            return tuple(self.attr("split", ()))
        at.require(count == len(self.node.outputs), "num_outputs must be the number of outputs")
        size = at.shape(0)[self.axis(at)]
        chunk = ceil_div(size, count)
        return (*[chunk] * (count - 1), size - chunk * (count - 1))


@lite_op("SPLIT")
class LiteSplit(Split):
    source = 1

    def listed_axis(self, at: Operands) -> int:
        return at.ints(0)[0]


@lite_op("SPLIT_V")
class LiteSplitV(Split):
    def listed_axis(self, at: Operands) -> int:
        return at.ints(2)[0]

    def listed_lengths(self, at: Operands) -> Sizes:
        """A -1 takes what the others leave."""
        lengths = at.dims(1)
        known = [length for length in lengths if length is not None]
        if len(known) < len(lengths):
            return tuple([n if n is not None and proves(at, n >= 0) else None for n in lengths])
        left = at.shape(0)[self.axis(at)] - total(known) - 1
        return tuple([select(eq(length, -1), left, length) for length in known])


@lite_op("UNPACK")
class Unstack(Rearrange):
    rule = "Gives one output for each index of an axis, without that axis."

    def axis(self, at: Operands) -> int:
        """The axis, which must be as long as there are outputs."""
        axis, count = at.axis(self.attr("axis", 0), at.rank(0)), len(self.node.outputs)
        same(at, at.shape(0)[axis], count, f"axis {axis} must have one index for each of the {count} outputs")
        return axis

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        source, axis = at.shape(0), self.axis(at)
        part = Fact(at.fact(0).dtype, source[:axis] + source[axis + 1 :])
        return self.with_moved_formulas(at, [part] * len(self.node.outputs))

    def explain(self, at: ShapeContext) -> str:
        return f"Takes {listed(at.shape(0))} apart along axis {self.axis(at)}."

    def run(self, at: RunContext) -> Outputs:
        axis = self.axis(at)
        parts = layout.split(at.array(0), [1] * len(self.node.outputs), axis)
        return tuple([part.squeeze(axis) for part in parts])
