"""Ops that join several tensors into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq, maximum, minimum, negate, total
from shapestep.ops import (
    Extent,
    Fact,
    Op,
    Operands,
    Rearrange,
    RunContext,
    ShapeContext,
    Unknown,
    lite_op,
    microsoft_op,
    onnx_op,
)
from shapestep.ops.core.fused import activated, activation_of, saturated, scale_and_zero
from shapestep.ops.layout.sizes import is_empty, same_shape
from shapestep_kernels import affine, layout
from shapestep_kernels.arrays import Array, DType


class Join(Rearrange):
    """An op whose output holds the elements of all its inputs."""

    def sources(self) -> Sequence[int]:
        return range(len(self.node.inputs))

    def makes_columns(self, at: ShapeContext) -> bool:
        """Whether each input fills one index of the output's last axis."""
        return False

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        (fact,) = super().infer(at)
        could_index = fact.dtype is not None and fact.dtype.kind == "i" and not self.is_quantized
        if could_index and not fact.is_small and self.makes_columns(at):
            return [replace(fact, columns=tuple(map(at.extent, self.sources())))]
        return [fact]

    def extent(self, at: ShapeContext) -> Extent | None:
        if all(at.fact(index).is_small for index in self.sources()):
            return None  # The elements themselves are followed.
        extents = []
        for index in self.sources():
            extent, shape = at.extent(index), at.fact(index).shape
            if extent is None or shape is None or not at.proves(negate(is_empty(shape))):
                return None
            extents.append(extent)
        return Extent(minimum(*(e.least for e in extents)), maximum(*(e.greatest for e in extents)))


@onnx_op("Concat")
class Concat(Join):
    rule = "Adds up the sizes on one axis; on the others the inputs must agree."

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", 0), at.rank(0))

    @property
    def only_copies(self) -> bool:
        """False if an activation or a change of scale alters the elements."""
        output = self.node.output()
        return activation_of(self.node) == "NONE" and all(v.quantized_like(output) for v in self.node.reads)

    def shape(self, at: ShapeContext) -> Shape:
        return _joined_shape(at, self.sources(), self.attr("axis", 0))

    def makes_columns(self, at: ShapeContext) -> bool:
        are_thin = all((at.fact(index).shape or ())[-1:] == (1,) for index in self.sources())
        return are_thin and self.axis(at) == at.rank(0) - 1

    def explain(self, at: ShapeContext) -> str:
        axis = self.axis(at)
        lengths = [at.shape(index)[axis] for index in self.sources()]
        return f"Lays {', '.join(map(str, lengths))} end to end on axis {axis}, making {total(lengths)}."

    def run(self, at: RunContext) -> Array:
        return layout.concatenate(at.inputs, self.axis(at))


def _joined_shape(at: ShapeContext, parts: Sequence[int], axis: int) -> Shape:
    shapes = [shape for index in parts if (shape := at.fact(index).shape) is not None]
    if not shapes:
        raise Unknown("the rank of any input")
    rank = len(shapes[0])
    axis = at.axis(axis, rank)
    at.require(all(len(shape) == rank for shape in shapes), "the inputs must have the same rank")
    length = total([shape[axis] for shape in shapes])
    if len(shapes) < len(parts):
        length = at.fresh("joined", "the length that inputs of unknown rank add up to", at_least=length)
    first, *others = [shape for shape in shapes if shape[axis] != 0] or shapes[:1]
    result = _with_length(first, axis, length)
    for shape in others:
        result = same_shape(at, result, _with_length(shape, axis, length), "the inputs")
    for shape in shapes:
        if shape[axis] == 0:  # Such an input, often an empty cache, is passed over if others hold something.
            for index, (size, joined) in enumerate(zip(_with_length(shape, axis, length), result)):
                why = f"the inputs must have the same size on axis {index}"
                at.require(any_of(eq(size, joined), negate(is_empty(result))), why)
    return result


def _with_length(shape: Shape, axis: int, length: Dim) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


@lite_op("CONCATENATION")
class LiteConcatenation(Concat):
    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return super().infer(at) if self.only_copies else [Fact(self.dtype(at, 0), self.shape(at))]

    def run(self, at: RunContext) -> Array:
        return activated(super().run(at), self.node)

    def run_quantized(self, at: RunContext) -> Array:
        if self.only_copies:
            return super().run(at)
        per_step = np.float32(1) / np.float32(scale_and_zero(self.node.output())[0])
        parts = []
        for value, part in zip(self.node.reads, at.inputs):
            scale, zero = scale_and_zero(value)
            ratio = np.float32(scale) * per_step
            parts.append(affine.round_half_away(part.astype(np.float32) * ratio - zero * ratio))
        return saturated(layout.concatenate(parts, self.axis(at)), self.node)


@microsoft_op("QLinearConcat")
class QLinearConcat(Op):
    """The output's scale and zero point come first, then each part with its own."""

    rule = Concat.rule

    def _parts(self) -> range:
        return range(2, len(self.node.inputs), 3)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return at.dtype(2)

    def shape(self, at: ShapeContext) -> Shape:
        return _joined_shape(at, self._parts(), self.attr("axis"))

    def run(self, at: RunContext) -> Array:
        reals = [affine.dequantize(*at.inputs[index : index + 3]) for index in self._parts()]
        steps = np.rint(layout.concatenate(reals, self.attr("axis")) / at.array(0)) + at.array(1)
        limits = np.iinfo(at.dtype(2))
        return np.asarray(np.clip(steps, limits.min, limits.max), at.dtype(2))


@lite_op("PACK")
class Stack(Join):
    rule = "Stacks inputs of one shape along a new axis."

    def axis(self, at: Operands) -> int:
        return at.axis(self.attr("axis", 0), at.rank(0) + 1)

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.axis(at)
        for index in self.sources():
            shape = same_shape(at, shape, at.shape(index), "the inputs")
        return (*shape[:axis], len(self.node.inputs), *shape[axis:])

    def makes_columns(self, at: ShapeContext) -> bool:
        return self.axis(at) == at.rank(0)

    def explain(self, at: ShapeContext) -> str:
        return f"Stacks {len(self.node.inputs)} inputs along a new axis {self.axis(at)}."

    def run(self, at: RunContext) -> Array:
        return np.stack(at.inputs, self.axis(at))
