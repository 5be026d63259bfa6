"""ATen's softmax and its variants."""

import numpy as np

from shapestep.ops.aten.base import aten_op
from shapestep.ops.aten.promotion import Converting
from shapestep.ops.normalization.softmax import LogSoftmax, Softmax, SoftmaxLike
from shapestep_kernels.arrays import Array
from shapestep_kernels.softmax import softmax


@aten_op("softmax.int _softmax")
class AtenSoftmax(Converting, Softmax):
    pass


@aten_op("log_softmax.int _log_softmax")
class AtenLogSoftmax(Converting, LogSoftmax):
    pass


@aten_op("_safe_softmax")
class SafeSoftmax(Converting, SoftmaxLike):
    """A row that is masked throughout gives zeros."""

    def kernel(self, x: Array, axis: int, out: Array | None) -> Array:
        is_masked = (x == -np.inf).all(axis, keepdims=True)
        return np.where(is_masked, np.zeros((), x.dtype), softmax(x, axis))
