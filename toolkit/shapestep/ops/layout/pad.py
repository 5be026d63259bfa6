"""Ops that add elements around or between those of their input."""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, maximum, minimum, trunc_div
from shapestep.ops import Broken, Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.layout.sizes import Sizes, is_empty, known_ints, listed, named, numbers
from shapestep_kernels import layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.layout import PadMode

Amounts: TypeAlias = list[tuple[Dim | None, Dim | None]]
"""For each axis, what is added before and after it. None is what data decides."""

_ONNX_MODES: dict[str, PadMode] = {mode: mode for mode in ("constant", "edge", "reflect", "wrap")}


class Pad(Rearrange):
    operand_names = ("input", "pads", "value", "axes")
    rule = "Adds the listed amounts before and after each axis."
    can_crop: ClassVar[bool] = True
    """Whether an amount may be negative."""

    def sources(self) -> Sequence[int]:
        return (0, 2)

    @property
    def mode(self) -> PadMode:
        """As `numpy.pad` names it."""
        return "constant"

    def amounts(self, at: Operands) -> Amounts:
        raise NotImplementedError

    def fill(self, at: Operands) -> Array | None:
        """The scalar that the constant mode adds, as it is stored; None for a plain zero."""
        if not at.has(2) or at.shape(2) == (0,):
            return zero_point(self)
        at.require(at.array(2).size == 1, "the value to pad with must be one number")
        return at.array(2).reshape(())

    def padded_sizes(self, at: Operands) -> Sizes:
        sizes: list[Dim | None] = []
        for axis, (size, (before, after)) in enumerate(zip(at.shape(0), self.amounts(at))):
            if before is None or after is None:
                sizes.append(None)
                continue
            if (before, after) != (0, 0):
                self._require_room(at, axis, before, after)
            sizes.append(before + size + after)
        return tuple(sizes)

    def _require_room(self, at: Operands, axis: int, before: Dim, after: Dim) -> None:
        source = at.shape(0)
        size = source[axis]
        if self.can_crop:
            at.require(before + size + after >= 0, f"axis {axis} cannot be cropped by more than its size")
        else:
            at.require(all_of(before >= 0, after >= 0), f"the amounts on axis {axis} cannot be negative")
        if self.mode == "constant":
            return
        added, kept = maximum(before, after), size + minimum(before, 0) + minimum(after, 0)
        why = f"padding in {self.mode} mode cannot crop all of axis {axis}"
        at.require(any_of(all_of(before >= 0, after >= 0), kept >= 1, is_empty(source)), why)
        least = {"reflect": added + 1, "symmetric": added}.get(self.mode, 1)
        nothing_to_copy = all_of(size >= 1, is_empty(source[:axis] + source[axis + 1 :]))
        why = f"padding in {self.mode} mode needs at least {least} to copy from on axis {axis}"
        at.require(any_of(added <= 0, kept >= least, nothing_to_copy), why)

    def shape(self, at: ShapeContext) -> Shape:
        return tuple(
            at.fresh("padded", f"axis {axis} with its padding", at_least=0 if self.can_crop else before)
            if size is None
            else size
            for axis, (before, size) in enumerate(zip(at.shape(0), self.padded_sizes(at)))
        )

    def explain(self, at: ShapeContext) -> str:
        changes = [
            f"{listed(amount)} around the {size} on axis {axis}"
            for axis, (size, amount) in enumerate(zip(at.shape(0), self.amounts(at)))
            if amount != (0, 0)
        ]
        return f"Adds {', and '.join(changes) or 'nothing'}."

    def run(self, at: RunContext) -> Array:
        return layout.pad(at.array(0), at.settled(lambda: self._margins(at)), self.mode, self.fill(at))

    def _margins(self, at: RunContext) -> layout.Margins:
        self.padded_sizes(at)
        return margins(self.amounts(at))


def margins(amounts: Amounts) -> layout.Margins:
    """Amounts during execution, where each of them is a number."""
    return [(before, after) for before, after in map(numbers, amounts)]


def paired(at: Operands, index: int, count: int) -> Amounts:
    """Amounts from an input that has one row for each of `count` axes."""
    amounts = at.dims(index)
    at.require(len(amounts) == 2 * count, f"each of the {count} axes needs two amounts")
    return list(zip(amounts[::2], amounts[1::2]))


def zero_point(op: Rearrange) -> Array | None:
    """The integer that stands for zero in an op's output, if that is quantized."""
    quantization = op.node.output().quantization
    return None if quantization is None else np.asarray(quantization.zero_point.flat[0])


@onnx_op("Pad", since=11)
class OnnxPad(Pad):
    @property
    def mode(self) -> PadMode:
        name = self.attr("mode", "constant")
        if name not in _ONNX_MODES:
            raise Broken(f"there is no padding mode {name!r}")
        return _ONNX_MODES[name]

    def _listed(self, at: Operands) -> Sizes:
        return at.dims(1)

    def amounts(self, at: Operands) -> Amounts:
        rank, pads = at.rank(0), self._listed(at)
        axes = known_ints(at, 3) if at.has(3) else range(rank)
        if axes is None:
            return [(None, None)] * rank
        at.require(len(pads) == 2 * len(axes), f"each of the {len(axes)} axes needs two amounts")
        by_axis = dict(zip(at.axes(axes, rank), zip(pads, pads[len(axes) :])))
        return [by_axis.get(axis, (0, 0)) for axis in range(rank)]


@onnx_op("Pad")
class OnnxPad2(OnnxPad):
    def _listed(self, at: Operands) -> Sizes:
        return tuple(self.attr("pads"))

    def fill(self, at: Operands) -> Array | None:
        return np.asarray(self.attr("value", 0.0))


@lite_op("PAD", "PADV2")
class LitePad(Pad):
    can_crop = False

    def amounts(self, at: Operands) -> Amounts:
        return paired(at, 1, at.rank(0))


@lite_op("MIRROR_PAD")
class LiteMirrorPad(LitePad):
    @property
    def mode(self) -> PadMode:
        return "symmetric" if self.attr("mode", "REFLECT") == "SYMMETRIC" else "reflect"

    def padded_sizes(self, at: Operands) -> Sizes:
        # LiteRT checks every axis, padded or not. So to reflect, the input cannot be empty.
        for axis, (size, amounts) in enumerate(zip(at.shape(0), self.amounts(at))):
            least = maximum(*(0 if amount is None else amount for amount in amounts)) + (
                self.mode == "reflect"
            )
            why = f"padding in {self.mode} mode needs at least {least} to copy from on axis {axis}"
            at.require(size >= least, why)
        return super().padded_sizes(at)


@onnx_op("CenterCropPad")
class CenterCropPad(Pad):
    rule = "Crops or pads axes evenly at both ends to the listed sizes."

    def amounts(self, at: Operands) -> Amounts:
        source, target = at.shape(0), at.dims(1)
        axes = at.axes(self.attr("axes", range(len(source))), len(source))
        at.require(len(axes) == len(target), "each axis needs one size")
        amounts: Amounts = [(0, 0)] * len(source)
        for axis, size in zip(axes, target):
            if size is None:
                amounts[axis] = None, None
            else:
                before = trunc_div(size - source[axis], 2)
                amounts[axis] = before, size - source[axis] - before
        return amounts


@lite_op("DILATE")
class Dilate(Rearrange):
    scalar_inputs = (2,)
    rule = "Moves neighbours a listed distance apart, so that n becomes (n - 1) * distance + 1."

    def sources(self) -> Sequence[int]:
        return (0, 2)

    def _dilations(self, at: Operands) -> Sizes:
        steps = at.dims(1)
        at.require(len(steps) == at.rank(0), "each axis needs one dilation")
        at.require(all_of(*(step is None or step >= 1 for step in steps)), "a dilation must be at least 1")
        return steps

    def shape(self, at: ShapeContext) -> Shape:
        pairs = zip(at.shape(0), self._dilations(at))
        return named(
            at, tuple([None if step is None else maximum((n - 1) * step + 1, 0) for n, step in pairs])
        )

    def run(self, at: RunContext) -> Array:
        return layout.dilate(at.array(0), numbers(self._dilations(at)), at.array(2))
