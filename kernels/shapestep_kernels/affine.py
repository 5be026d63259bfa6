"""Affine quantization: reals as `scale * (integer - zero_point)`."""

import ml_dtypes
import numpy as np

from shapestep_kernels.arrays import Array, DType


def spread(parameter: Array, shape: tuple[int, ...], axis: int, block_size: int = 0) -> Array:
    """Shape a per-tensor, per-axis or per-block parameter so that it broadcasts against `shape`."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis %= len(shape)
    if not block_size:
        return parameter.reshape([-1 if index == axis else 1 for index in range(len(shape))])
    blocks = parameter.reshape([-1 if index == axis else size for index, size in enumerate(shape)])
    return np.take(blocks, np.arange(shape[axis]) // block_size, axis)


def round_half_away(x: Array) -> Array:
    """Round as C does; `np.round` sends ties to the even neighbour."""
    whole = np.trunc(x)
    rounded: Array = whole + np.trunc(2 * (x - whole))
    return rounded


def dequantize(q: Array, scale: Array, zero_point: Array, axis: int = 0, block_size: int = 0) -> Array:
    offset = spread(zero_point, q.shape, axis, block_size)
    steps = (q.astype(np.int64 if q.itemsize > 2 else np.int32) - offset).astype(np.float32)
    return np.asarray(steps * spread(scale, q.shape, axis, block_size))


def quantize(
    x: Array, scale: Array, zero_point: Array, dtype: DType, axis: int = 0, block_size: int = 0
) -> Array:
    """Round to the nearest step, ties away from zero, and saturate."""
    limits = ml_dtypes.iinfo(dtype)
    far = np.float32(2.0**62)  # Keeps infinities out of the rounding.
    steps = round_half_away(np.clip(x / spread(scale, x.shape, axis, block_size), -far, far))
    shifted = steps + spread(zero_point, x.shape, axis, block_size)
    return np.asarray(np.clip(shifted, limits.min, limits.max)).astype(dtype)
