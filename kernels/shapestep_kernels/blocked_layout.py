"""onnxruntime's NCHWc layout: a tensor has the shape `[N, C, H, W]`, but lies as `[N, C / c, H, W, c]`."""

import numpy as np

from shapestep_kernels.arrays import Array


def to_blocks(x: Array, block: int) -> Array:
    """From NCHW, with zeros added to fill the last block of channels."""
    if missing := -x.shape[1] % block:
        x = np.pad(x, [(0, 0), (0, missing), (0, 0), (0, 0)])
    batch, channels, height, width = x.shape
    return np.moveaxis(x.reshape(batch, channels // block, block, height, width), 2, 4).reshape(x.shape)


def from_blocks(x: Array, block: int) -> Array:
    batch, channels, height, width = x.shape
    return np.moveaxis(x.reshape(batch, channels // block, height, width, block), 4, 2).reshape(x.shape)


def filters_from_blocks(weights: Array, block: int) -> Array:
    """OIHW from `[O / c, I / c, H, W, c of I, c of O]`. Fewer inputs than a block are not blocked."""
    outputs, inputs, height, width = weights.shape
    inner = block if inputs >= block else 1
    stored = weights.reshape(outputs // block, inputs // inner, height, width, inner, block)
    return stored.transpose(0, 5, 1, 4, 2, 3).reshape(weights.shape)
