"""Weight matrices that are stored in a few bits an element."""

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The first `count` fields of each row of bytes, starting at each byte's lowest bits."""
    fields = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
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
        weights -= (unpack(zeros, bits, scales.shape[1]) if zeros.dtype == np.uint8 else widened(zeros))[
            :, blocks
        ]
    weights *= scales[:, blocks]
    return weights
