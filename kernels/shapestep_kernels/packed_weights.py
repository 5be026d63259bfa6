"""Weight matrices that are stored in a few bits an element."""

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened

FLOAT4 = np.outer([1, -1], [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4]).ravel().astype(np.float32)
"""What each code of bitsandbytes' FP4 stands for."""
_BELOW_ZERO = [-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004]
_ABOVE_ZERO = [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
NORMAL_FLOAT4 = np.array([*_BELOW_ZERO, 0, *_ABOVE_ZERO], np.float32)
"""The same for NF4, whose levels are quantiles of a normal distribution."""


def from_levels(packed: Array, levels: Array, peaks: Array, block_size: int) -> Array:
    """A flat run of weights from 4-bit codes, high half first, each block scaled by its peak."""
    codes = np.stack([packed >> 4, packed & 15], -1).ravel()
    weights: Array = levels[codes] * widened(peaks).ravel()[np.arange(len(codes)) // block_size]
    return weights


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The first `count` fields of each row of bytes, starting at each byte's lowest bits."""
    fields = np.empty((*packed.shape, 8 // bits), np.uint8)
    for place in range(8 // bits):  # NumPy is slow to broadcast along so short an axis.
        fields[..., place] = (packed >> bits * place) & ((1 << bits) - 1)
    first: Array = fields.reshape(len(packed), -1)[:, :count]
    return first


def from_blocks(
    packed: Array, scales: Array, zero_points: Array | None, blocks: Array, *, rows: int, bits: int
) -> Array:
    """Rows whose element k is `(field - zero_point) * scale`, by the parameters of block `blocks[k]`.

    Zero points are floats, or packed like the fields; without them, zero is the middle of the range.
    """
    scales = widened(scales).reshape(rows, -1)
    weights = unpack(packed.reshape(rows, -1), bits, len(blocks)).astype(scales.dtype)
    if zero_points is None:
        weights -= 1 << (bits - 1)
    else:
        zeros = zero_points.reshape(rows, -1)
        zeros = unpack(zeros, bits, scales.shape[1]) if zeros.dtype == np.uint8 else widened(zeros)
        weights -= zeros.take(blocks, 1)
    weights *= scales.take(blocks, 1)
    return weights
