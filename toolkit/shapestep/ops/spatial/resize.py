"""The kind `Resize`: nearest, linear or cubic interpolation along any axes."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from shapestep.dims import Dim, Real, format_shape
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels import resize
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened
from shapestep_kernels.resize import Stretch


class Resize(Op):
    """Modes go by their ONNX names in every dialect."""

    category = "layout"
    rule = "Each resized axis gets the size that is listed, or its own size times a scale, rounded down."
    tie_width = 0.0
    """How close to the middle between two elements a position must be for `nearest_mode` to decide."""
    multiplies_by_step = False
    """Whether a position is `index * (length / size)`. It rounds otherwise than `index / (size / length)`."""

    @property
    def mode(self) -> str:
        """One of "nearest", "linear" and "cubic"."""
        raise NotImplementedError

    @property
    def coordinate_mode(self) -> str:
        """How an output index becomes a position in the input, such as "half_pixel"."""
        raise NotImplementedError

    @property
    def nearest_mode(self) -> str:
        """How a position becomes an index, such as "floor"."""
        raise NotImplementedError

    @property
    def align_corners(self) -> bool:
        return self.coordinate_mode == "align_corners"

    @property
    def half_pixel(self) -> bool:
        return "half_pixel" in self.coordinate_mode

    @property
    def antialias(self) -> bool:
        return bool(self.attr("antialias", 0))

    @property
    def excludes_outside(self) -> bool:
        """Whether taps outside the input are left out, instead of reading its edge."""
        return bool(self.attr("exclude_outside", 0))

    def resized_axes(self, at: ShapeContext) -> tuple[int, ...]:
        """The axes that the node may change. It leaves all others as they are."""
        raise NotImplementedError

    @property
    def keeps_aspect_ratio(self) -> bool:
        return bool(self.attr("keep_aspect_ratio_policy", "stretch") != "stretch")

    def scale_factors(self, at: ShapeContext) -> Mapping[int, Real | None]:
        """The scale of each axis, None where data decides it. Empty if the node lists sizes instead."""
        return {}

    def listed_axes(self, at: ShapeContext) -> tuple[int, ...]:
        """The axes for which the node has a size or a scale."""
        return self.resized_axes(at)

    def size_operand(self, at: ShapeContext, axis: int) -> tuple[int, int]:
        """The input that lists an axis's new size, and the size's place in that list."""
        raise NotImplementedError

    def stretches(self, at: RunContext) -> Mapping[int, Stretch]:
        """The axes that this call changes."""
        raise NotImplementedError

    def coordinates(self, stretch: Stretch) -> Array:
        """Where each output lies in the input."""
        return resize.source_coordinates(stretch, self.coordinate_mode)

    def nearest_indices(self, stretch: Stretch) -> Array:
        coordinates = self.coordinates(stretch)
        return resize.nearest_indices(coordinates, stretch.length, self.nearest_mode, self.tie_width)

    def taps(self, stretch: Stretch) -> resize.Taps:
        widen = max(1 / stretch.scale, 1) if self.antialias else 1
        return resize.filter_taps(
            self.coordinates(stretch),
            stretch.length,
            *self._filter,
            widen=widen,
            exclude_outside=self.excludes_outside,
        )

    @property
    def _filter(self) -> tuple[Callable[[Array], Array], int]:
        if self.mode == "linear":
            return resize.triangle, 1
        if self.mode == "cubic":
            return functools.partial(resize.cubic, a=self.attr("cubic_coeff_a", -0.75)), 2
        raise Broken(f"there is no resize mode {self.mode!r}")

    def describe(self, at: ShapeContext, sizes: Mapping[int, Dim]) -> str:
        """The rule for these axes and their new sizes, in words."""
        if not sizes:
            return "Every axis keeps its size."
        before = format_shape(tuple(at.shape(0)[axis] for axis in sizes))
        after = format_shape(tuple(map(at.solver.simplify, sizes.values())))
        return f"Interpolation ({self.mode}) takes axes {list(sizes)} from {before} to {after}."

    def run(self, at: RunContext) -> Array:
        x, stretches = at.array(0), self.stretches(at)
        shape = [stretches[axis].size if axis in stretches else size for axis, size in enumerate(x.shape)]
        if 0 in shape:
            return np.empty(shape, x.dtype)
        at.require(x.size > 0, "an empty axis cannot grow")
        # Shrink first. Then grow the last axis, the slowest to gather, while the array is still small.
        order = sorted(stretches, key=lambda axis: (1, -axis) if shape[axis] > x.shape[axis] else (0, axis))
        if self.mode == "nearest":
            for axis in order:
                x = np.take(x, self.nearest_indices(stretches[axis]), axis, mode="wrap")
            return x
        y = x.astype(np.float64) if x.dtype.kind in "iu" else widened(x)
        for axis in order:
            y = resize.blend(y, axis, self.taps(stretches[axis]))
        if x.dtype.kind in "iu":  # onnxruntime rounds integers only after its wider filters.
            whole = (
                np.trunc(y.astype(np.float32)) if self.mode == "linear" and not self.antialias else np.rint(y)
            )
            y = np.clip(whole, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return y.astype(x.dtype, copy=False)
