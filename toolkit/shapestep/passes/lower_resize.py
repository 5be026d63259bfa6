"""Lower Resize to index arithmetic and gathers, as a compiler does for a target that lacks it.

The arithmetic is the runtimes' own, in float32, since its rounding decides which element is nearest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from shapestep.dims import Dim, any_of, ne
from shapestep.ir import Patch, Value
from shapestep.ops.spatial import Resize
from shapestep.rewriting import CannotRewrite, Declined, Emitter, Facts, Pass, rewrite
from shapestep_kernels.arrays import Array

_LOWERED_MODES = ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
_KERNELS: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
    "Floor": np.floor,
    "Ceil": np.ceil,
}


@rewrite(on=Resize)
def resize_by_gathers(op: Resize, facts: Facts) -> Patch | Declined:
    """Along each axis, nearest Resize gathers one element for each output, and linear Resize blends two."""
    x = op.node.input(0)
    if op.mode not in ("nearest", "linear") or op.antialias:
        return Declined("only nearest and linear interpolation, without antialiasing, are lowered")
    if op.mode == "linear" and (facts.dtype(x).kind != "f" or op.is_quantized):
        return Declined("runtimes blend integers with roundings of their own")
    emit, rank = Emitter(op, facts), len(facts.shape(x))
    emit.require("Shape")
    axes = _axes_by_step(op, emit) if op.multiplies_by_step else _axes_by_scale(op, emit)
    for axis, length, coordinates in axes:
        inside = coordinates.at_most(length - 1).at_least(0)
        if op.mode == "nearest":
            x = emit.gather(x, _rounded(inside, op).as_indices(), axis)
        else:
            x = _blended(x, axis, rank, inside)
    listed = [each.axis for each in axes]
    return emit.patch(x).because(f"it is {op.mode} along axes {listed}, in {op.coordinate_mode} coordinates")


@dataclass(frozen=True)
class _Floats:
    """A float32 tensor under construction. Arithmetic on it adds nodes, unless it can be done at once."""

    emit: Emitter
    held: Value | Array

    @classmethod
    def known(cls, emit: Emitter, numbers: Array | float) -> _Floats:
        return cls(emit, np.asarray(numbers, np.float32))

    def apply(self, op: str, *others: _Floats | float) -> _Floats:
        operands = [self, *(x if isinstance(x, _Floats) else self.known(self.emit, x) for x in others)]
        if all(isinstance(x.held, np.ndarray) for x in operands):
            return self.known(self.emit, _KERNELS[op](*(x.held for x in operands)))
        return _Floats(self.emit, self.emit.elementwise(op, *(x.as_type(np.float32) for x in operands)))

    def __add__(self, other: _Floats | float) -> _Floats:
        return self.apply("Add", other)

    def __sub__(self, other: _Floats | float) -> _Floats:
        return self.apply("Sub", other)

    def __mul__(self, other: _Floats | float) -> _Floats:
        return self.apply("Mul", other)

    def __truediv__(self, other: _Floats | float) -> _Floats:
        return self.apply("Div", other)

    def at_most(self, limit: _Floats | float) -> _Floats:
        return self.apply("Min", limit)

    def at_least(self, limit: _Floats | float) -> _Floats:
        return self.apply("Max", limit)

    def spread(self, ones: int) -> _Floats:
        """A vector with so many axes of size 1 after its own."""
        if not ones:
            return self
        shape = [-1, *[1] * ones]
        if isinstance(self.held, Value):
            return _Floats(self.emit, self.emit.reshape(self.held, shape))
        return _Floats(self.emit, self.held.reshape(shape))

    def as_type(self, dtype: DTypeLike) -> Value:
        if isinstance(self.held, Value):
            return self.emit.cast(self.held, dtype)
        return self.emit.constant(self.held, dtype)

    def as_indices(self) -> Value:
        return self.as_type(self.emit.index_type)


class _Axis(NamedTuple):
    axis: int
    length: _Floats
    """Of the input."""
    coordinates: _Floats
    """Where each output lies in the input."""


def _axes_by_scale(op: Resize, emit: Emitter) -> list[_Axis]:
    if op.coordinate_mode not in _LOWERED_MODES or op.nearest_mode == "simple":
        raise CannotRewrite(
            f"{op.coordinate_mode} coordinates with {op.nearest_mode} rounding are not lowered"
        )
    if op.keeps_aspect_ratio:
        raise CannotRewrite("it keeps the aspect ratio")
    scales, axes = _constant_scales(op, emit.facts), []
    for axis, length in _lengths(op, emit).items():
        if scales:
            scale = _Floats.known(emit, scales[axis])
            size = (length * scale).apply("Floor")
            outputs = _count_to(size.as_indices() if isinstance(size.held, Value) else int(size.held), emit)
        else:
            listed = _listed_size(op, axis, emit)
            size, outputs = _as_floats(listed, emit), _count_to(listed, emit)
            scale = size / length.at_least(1)
        match op.coordinate_mode:
            case "asymmetric":
                coordinates = outputs / scale
            case "align_corners":
                coordinates = outputs * (length - 1) / (size - 1).at_least(1)
            case "half_pixel":
                coordinates = (outputs + 0.5) / scale - 0.5
            case _:  # PyTorch's half pixels put a lone output at 0.
                coordinates = ((outputs + 0.5) / scale - 0.5) * (size - 1).at_most(1)
        axes.append(_Axis(axis, length, coordinates))
    return axes


def _constant_scales(op: Resize, facts: Facts) -> dict[int, float]:
    """The scale of each resized axis; none if the node lists sizes instead."""
    at = facts.at(op)
    if not (factors := op.scale_factors(at)):
        return {}
    shape, axes = at.shape(0), op.resized_axes(at)
    scales = {axis: scale for axis in axes if isinstance(scale := factors[axis], float)}
    if len(scales) < len(axes):
        raise CannotRewrite("its scales are not constants")
    # onnxruntime copies its input when no size changes, whatever the scales. From 1.5 on, that
    # only happens to an axis of one element, which is copied in any case.
    is_safe = any(not 0.999 < s < 2 for s in scales.values()) or all(s >= 1.5 for s in scales.values())
    result = facts.shape(op.node.output())
    if not is_safe and not facts.proves(any_of(*(ne(result[axis], shape[axis]) for axis in axes))):
        raise CannotRewrite(
            "at some sizes its scales change no size, and runtimes then disagree on what it does"
        )
    return scales


def _axes_by_step(op: Resize, emit: Emitter) -> list[_Axis]:
    axes = []
    for axis, length in _lengths(op, emit).items():
        listed = _listed_size(op, axis, emit)
        size, outputs = _as_floats(listed, emit), _count_to(listed, emit)
        if op.align_corners:
            ends = (size - 1).at_most(1)
            step = (length - ends) / (size - ends)
        else:
            step = length / size
        coordinates = (outputs + 0.5 if op.half_pixel else outputs) * step
        is_centered = op.half_pixel and op.mode == "linear"
        axes.append(_Axis(axis, length, coordinates - 0.5 if is_centered else coordinates))
    return axes


def _lengths(op: Resize, emit: Emitter) -> dict[int, _Floats]:
    """The input's size along each resized axis."""
    x, at = op.node.input(0), emit.facts.at(op)
    shape, measured = at.shape(0), emit.shape(x)
    return {axis: _as_floats(_pick(measured, axis, shape[axis], emit), emit) for axis in op.resized_axes(at)}


def _listed_size(op: Resize, axis: int, emit: Emitter) -> Value | int:
    operand, place = op.size_operand(emit.facts.at(op), axis)
    return _pick(op.node.input(operand), place, emit.facts.shape(op.node.output())[axis], emit)


def _pick(sizes: Value, place: int, size: Dim | None, emit: Emitter) -> Value | int:
    return size if isinstance(size, int) else emit.gather(sizes, place)


def _as_floats(size: Value | int, emit: Emitter) -> _Floats:
    return (
        _Floats(emit, emit.cast(size, np.float32)) if isinstance(size, Value) else _Floats.known(emit, size)
    )


def _count_to(size: Value | int, emit: Emitter) -> _Floats:
    if isinstance(size, int):
        return _Floats.known(emit, np.arange(size))
    return _as_floats(emit.count_to(size), emit)


def _rounded(coordinates: _Floats, op: Resize) -> _Floats:
    if op.nearest_mode in ("floor", "ceil"):
        return coordinates.apply(op.nearest_mode.title())
    below = coordinates.apply("Floor")
    past_middle = coordinates - below - 0.5  # Exact in float32, where `coordinates + 0.5` is not.
    if op.nearest_mode == "round_prefer_floor":
        return below + (past_middle - op.tie_width).apply("Ceil")
    return below + (past_middle + op.tie_width).apply("Floor") + 1


def _blended(x: Value, axis: int, rank: int, coordinates: _Floats) -> Value:
    emit, below, above = coordinates.emit, coordinates.apply("Floor"), coordinates.apply("Ceil")
    share = (coordinates - below).spread(rank - 1 - axis)
    terms = [
        emit.elementwise("Mul", emit.gather(x, indices.as_indices(), axis), weights.as_type(emit.dtype(x)))
        for indices, weights in ((below, _Floats.known(emit, 1) - share), (above, share))
    ]
    return emit.elementwise("Add", *terms)


PASS = Pass(
    "lower_resize", "Turn nearest and linear Resize into index arithmetic and gathers.", (resize_by_gathers,)
)
