"""ONNX quantization, which rounds ties to even and has float8 targets too, and fake quantization."""

import ml_dtypes
import numpy as np

from shapestep_kernels.affine import round_half_away
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast, is_integer


def quantize(
    x: Array, scale: Array, zero_point: Array | None, dtype: DType, *, saturate: bool = True
) -> Array:
    """`scale` and `zero_point` broadcast against `x`. The division is done in the type of `x` and `scale`."""
    steps = np.asarray(x / scale)
    steps = steps.astype(np.float64 if dtype.itemsize > 2 or steps.itemsize > 4 else np.float32, copy=False)
    if is_integer(dtype):
        np.rint(steps, out=steps)
    if zero_point is not None and (offset := zero_point.astype(steps.dtype)).any():
        steps += offset
    if is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        np.clip(steps, limits.min, limits.max, out=steps)
    return cast(steps, dtype, saturate=saturate)


def dequantize(q: Array, scale: Array, zero_point: Array | None, dtype: DType) -> Array:
    """`scale` and `zero_point` broadcast against `q`."""
    reals: Array = q.astype(np.float64 if dtype == np.float64 else np.float32)
    if zero_point is not None and (offset := zero_point.astype(reals.dtype)).any():
        reals -= offset
    reals *= scale.astype(reals.dtype)
    return reals.astype(dtype, copy=False)


def quantize_by_range(x: Array) -> tuple[Array, Array, Array]:
    """To uint8, with the scale and the zero point that just cover the elements and zero."""
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / 255 if high > low else 1, np.float32)
    zero_point = np.asarray(np.rint(min(max(-low / scale, 0), 255))).astype(np.uint8)
    steps = np.asarray(x / scale, np.promote_types(x.dtype, np.float32))
    np.rint(steps, out=steps)
    steps += int(zero_point)
    return steps.clip(0, 255, out=steps).astype(np.uint8), scale, zero_point


def fake_quantize(x: Array, low: float, high: float, first: int, last: int) -> Array:
    """Round to the levels `first` to `last`, which span `[low, high]` once that is shifted to hit zero."""
    scale = (np.float32(high) - np.float32(low)) / np.float32(last - first)
    zero = np.clip(round_half_away(np.asarray(first - np.float32(low) / scale)), first, last)
    bottom, top = (first - zero) * scale, (last - zero) * scale
    return np.asarray(round_half_away((np.clip(x, bottom, top) - bottom) * (1 / scale)) * scale + bottom)
