"""What `torch.nn.functional.interpolate` and `grid_sample` become."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shapestep.dims import Dim, Shape, floor, to_real
from shapestep.ops import Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op
from shapestep.ops.layout.sizes import Sizes, named, numbers
from shapestep.ops.spatial.resize import Resize
from shapestep.ops.spatial.sampling import GridSample
from shapestep.ops.spatial.window_aten import spatial_rank
from shapestep_kernels.arrays import Array
from shapestep_kernels.resize import Stretch

_LARGEST_WITH_SHORTCUTS = 128
"""Up to this sum of output height and width, torch's CPU uses another kernel for contiguous images."""
_FORMS = (
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
    "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d "
    "upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"
)


@aten_op(" ".join(f"{form} {form}.vec" for form in _FORMS.split()))
class Upsample(Aten, Resize):
    nearest_mode = "floor"

    @property
    def mode(self) -> str:
        return next(mode for mode in ("nearest", "linear", "cubic") if mode in self.name)

    @property
    def coordinate_mode(self) -> str:
        if self.mode == "nearest":
            return "tf_half_pixel_for_nn" if "exact" in self.name else "asymmetric"
        return "align_corners" if self.attr("align_corners", False) else "half_pixel"

    @property
    def antialias(self) -> bool:
        return self.name.endswith("_aa")

    @property
    def excludes_outside(self) -> bool:
        return self.antialias

    def attr(self, name: str, default: object = ...) -> Any:
        return -0.5 if name == "cubic_coeff_a" and self.antialias else super().attr(name, default)

    def resized_axes(self, at: Operands) -> tuple[int, ...]:
        at.require(at.rank(0) == spatial_rank(self) + 2, f"the input must have {spatial_rank(self) + 2} axes")
        return tuple(range(2, at.rank(0)))

    def _scales(self) -> tuple[float | None, ...]:
        count = spatial_rank(self)
        names = ["scales"] if count == 1 else [f"scales_{axis}" for axis in "dhw"[-count:]]
        return tuple(self.attr("scale_factors", ()) or [self.attr(name, None) for name in names])

    def _sizes(self, at: Operands) -> Sizes:
        lengths = [at.shape(0)[axis] for axis in self.resized_axes(at)]
        if "output_size" in self.node.attrs:
            sizes = self.listed(at, "output_size")
        else:
            sizes = tuple(map(_scaled, lengths, self.attr("scale_factors")))
        at.require(len(sizes) == len(lengths), "each spatial axis needs one size or scale")
        for size in (*lengths, *sizes):
            at.require(size is None or size >= 1, "no spatial axis can be empty, before or after")
        return sizes

    def shape(self, at: ShapeContext) -> Shape:
        return at.shape(0)[:2] + named(at, self._sizes(at))

    def explain(self, at: ShapeContext) -> str:
        sizes = {axis: size for axis, size in enumerate(self._sizes(at), 2) if size is not None}
        return self.describe(at, sizes) if sizes else self.rule

    def stretches(self, at: RunContext) -> Mapping[int, Stretch]:
        """A stated scale counts even where the size stays, unless torch just copies or doubles."""
        sizes, found = numbers(self._sizes(at)), {}
        has_shortcuts = self.name == "upsample_nearest2d" and sum(sizes) <= _LARGEST_WITH_SHORTCUTS
        for axis, length, size, scale in zip(self.resized_axes(at), at.shape(0)[2:], sizes, self._scales()):
            is_whole = (has_shortcuts and size in (length, 2 * length)) or (
                self.mode == "linear" and size == length
            )
            stretch = Stretch(length, size, size / length if is_whole or not scale else scale)
            if stretch.scale != 1 or size != length or self.mode == "cubic":
                found[axis] = stretch
        return found

    def coordinates(self, stretch: Stretch) -> Array:
        """torch multiplies by a step in float32, which decides what is nearest."""
        if self.mode != "nearest":
            return super().coordinates(stretch)
        offset = 0.5 if "exact" in self.name else 0
        return (np.arange(stretch.size, dtype=np.float32) + offset) * np.float32(1 / stretch.scale)


def _scaled(length: Dim, scale: float) -> Dim:
    return length * int(scale) if float(scale).is_integer() else floor(to_real(length) * scale)


@aten_op("grid_sampler grid_sampler_2d grid_sampler_3d")
class AtenGridSample(Aten, GridSample):
    def attr(self, name: str, default: object = ...) -> Any:
        """torch numbers its modes."""
        if name == "mode":
            return ("linear", "nearest", "cubic")[super().attr("interpolation_mode")]
        found = super().attr(name, default)
        return ("zeros", "border", "reflection")[found] if name == "padding_mode" else found
