"""Ops that rescale a tensor by statistics of its elements, and keep its shape."""

from shapestep.ops.normalization.channels import BatchNorm, GroupNorm, InstanceNorm
from shapestep.ops.normalization.layer import LayerNorm, RmsNorm
from shapestep.ops.normalization.softmax import Hardmax, LogSoftmax, Softmax

__all__ = [
    "BatchNorm",
    "GroupNorm",
    "Hardmax",
    "InstanceNorm",
    "LayerNorm",
    "LogSoftmax",
    "RmsNorm",
    "Softmax",
]
