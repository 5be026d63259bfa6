"""ONNX's Resize and Upsample. Sizes are computed in float32, as onnxruntime does: 10 × 0.7 gives 7."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from shapestep.dims import (
    Condition,
    Dim,
    Real,
    Scalar,
    Shape,
    eq,
    f32,
    floor,
    implies,
    maximum,
    real_max,
    real_min,
    to_real,
)
from shapestep.ops.core.operands import Broken, Operands, Unknown
from shapestep.ops.core.registry import onnx_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.spatial.resize import Resize
from shapestep_kernels import resize
from shapestep_kernels.arrays import Array
from shapestep_kernels.resize import Stretch

_COORDINATE_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


class Target(NamedTuple):
    """What one axis becomes. The size is None if it depends on data, the scale if the sizes give it."""

    size: Dim | None
    scale: Real | None = None


@onnx_op("Resize", since=11)
class OnnxResize(Resize):
    operand_names: ClassVar[Sequence[str]] = ("input", "roi", "scales", "sizes")
    scales_input: ClassVar[int] = 2
    sizes_input: ClassVar[int] = 3
    tie_width = 1e-6  # As in onnxruntime: 7 to 2 puts an output at 3.4999998, which is meant as 3.5.

    @property
    def mode(self) -> str:
        return str(self.attr("mode", "nearest"))

    @property
    def coordinate_mode(self) -> str:
        return self.choice("coordinate_transformation_mode", *_COORDINATE_MODES)

    @property
    def nearest_mode(self) -> str:
        return self.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")

    @property
    def _crops(self) -> bool:
        return self.coordinate_mode == "tf_crop_and_resize"

    def listed_axes(self, at: Operands) -> tuple[int, ...]:
        rank = at.rank(0)
        return at.axes(self.attr("axes", None) or range(rank), rank)

    def scales(self, at: Operands) -> Sequence[Scalar | None]:
        return self._listed(at, self.scales_input)

    def _listed(self, at: Operands, index: int) -> Sequence[Dim | None]:
        """An input's elements. An empty one counts as absent; one of unknown length has one for each axis."""
        if not at.has(index):
            return ()
        try:
            return at.dims(index)
        except Unknown:
            return (None,) * len(self.listed_axes(at))

    def targets(self, at: Operands) -> dict[int, Target]:
        axes, shape = self.listed_axes(at), at.shape(0)
        lengths = [shape[axis] for axis in axes]
        scales, sizes = self.scales(at), self._listed(at, self.sizes_input)
        if any(scale is not None for scale in scales) or not sizes:
            at.require(len(scales) == len(axes), "there must be a scale or a size for each axis")
            return dict(zip(axes, [_scaled(at, *pair) for pair in zip(lengths, scales)]))
        at.require(len(sizes) == len(axes), "there must be a size for each axis")
        for length, size in zip(lengths, sizes):
            if size is not None and size != length:
                at.require(size >= 0, "a size cannot be negative")
                at.require(implies(size >= 1, length >= 1), "an empty axis cannot grow")
                at.require(implies(length >= 1, size >= 1), "an axis cannot be resized to nothing")
        policy = self.attr("keep_aspect_ratio_policy", "stretch")
        return dict(
            zip(axes, map(Target, sizes) if policy == "stretch" else _in_proportion(lengths, sizes, policy))
        )

    def shape(self, at: ShapeContext) -> Shape:
        shape = list(at.shape(0))
        for axis, (size, _) in self.targets(at).items():
            shape[axis] = at.fresh("resized", f"the size asked for on axis {axis}") if size is None else size
        return tuple(shape)

    def resized_axes(self, at: ShapeContext) -> tuple[int, ...]:
        def is_kept(length: Dim, size: Dim | None, scale: Real | None) -> bool:
            return (
                size is not None and scale in (None, 1.0) and at.proves(eq(size, length)) and not self._crops
            )

        shape = at.shape(0)
        return tuple(
            sorted(axis for axis, target in self.targets(at).items() if not is_kept(shape[axis], *target))
        )

    def scale_factors(self, at: ShapeContext) -> Mapping[int, Real | None]:
        return {axis: target.scale for axis, target in self.targets(at).items()} if self.scales(at) else {}

    def size_operand(self, at: ShapeContext, axis: int) -> tuple[int, int]:
        return self.sizes_input, self.listed_axes(at).index(axis)

    def explain(self, at: ShapeContext) -> str:
        targets = self.targets(at)
        sizes = {axis: size for axis in self.resized_axes(at) if (size := targets[axis].size) is not None}
        return self.rule if any(size is None for size, _ in targets.values()) else self.describe(at, sizes)

    def stretches(self, at: RunContext) -> Mapping[int, Stretch]:
        targets, shape, stretches = self.targets(at), at.shape(0), {}
        if self._crops:
            at.require(
                at.array(1).size == 2 * len(targets), "the region needs a start and an end for each axis"
            )
        regions = at.array(1).reshape(2, len(targets)).T.tolist() if self._crops else [(0, 1)] * len(targets)
        for (axis, (size, scale)), (first, last) in zip(targets.items(), regions):
            assert isinstance(size, int)
            scale = _ratio(size, shape[axis]) if scale is None else scale
            assert isinstance(scale, float)
            is_kept = size == shape[axis] if self.antialias else scale == 1
            if not is_kept or (first, last) != (0, 1):
                stretches[axis] = Stretch(shape[axis], size, scale, (first, last))
        # onnxruntime copies the input if no size changes, whatever the scales.
        keeps_shape = all(stretch.size == stretch.length for stretch in stretches.values())
        return {} if keeps_shape and not self._crops else stretches

    def run(self, at: RunContext) -> Array:
        y = super().run(at)
        if self._crops:
            for axis, stretch in self.stretches(at).items():
                where = self.coordinates(stretch)
                outside = (where < 0) | (where > stretch.length - 1)
                np.moveaxis(y, axis, 0)[outside] = self.attr("extrapolation_value", 0.0)
        return y


@onnx_op("Resize")
@onnx_op("Upsample", since=9)
class OnnxResize10(OnnxResize):
    operand_names = ("input", "scales")
    scales_input = 1

    @property
    def mode(self) -> str:
        return super().mode.replace("bilinear", "linear")

    @property
    def coordinate_mode(self) -> str:
        return "asymmetric"

    @property
    def nearest_mode(self) -> str:
        """It has no name of its own: "floor" on an axis that grows, and "ceil" on one that shrinks."""
        return "floor" if self.node.op == "Upsample" else "simple"

    def nearest_indices(self, stretch: Stretch) -> Array:
        mode = "ceil" if stretch.scale < 1 else "floor"
        return resize.nearest_indices(self.coordinates(stretch), stretch.length, mode)


@onnx_op("Upsample")
class OnnxUpsample7(OnnxResize10):
    def scales(self, at: Operands) -> Sequence[Scalar | None]:
        return tuple(self.attr("scales"))


def _scaled(at: Operands, length: Dim, given: Scalar | None) -> Target:
    if given is None:
        return Target(None)
    if isinstance(given, Condition):
        raise Broken("a scale must be a number")
    scale = f32(given)
    at.require(scale > 0, "a scale must be greater than 0")
    return Target(length if scale == 1 else floor(_times(length, scale)), scale)


def _in_proportion(lengths: Sequence[Dim], sizes: Sequence[Dim | None], policy: str) -> list[Target]:
    """Scale all axes alike, so that no size is larger, or none is smaller, than the one asked for."""
    if policy not in ("not_larger", "not_smaller"):
        raise Broken(f"there is no keep_aspect_ratio_policy {policy!r}")
    ratios = [_ratio(size, length) for size, length in zip(sizes, lengths) if size is not None]
    if len(ratios) < len(lengths):
        return [Target(None)] * len(lengths)
    scale = real_min(*ratios) if policy == "not_larger" else real_max(*ratios)
    return [Target(floor(_times(length, scale) + 0.5), scale) for length in lengths]


def _ratio(size: Dim, length: Dim) -> Real:
    """`size / length`, where an axis that stays empty has a scale of 1."""
    return f32(to_real(maximum(size, 1)) / to_real(maximum(length, 1)))


def _times(length: Dim, scale: Real) -> Real:
    return f32(f32(length) * scale)
