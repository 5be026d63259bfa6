"""Ops on the spatial axes of signals, images and volumes: convolution, pooling, resizing and sampling."""

from shapestep.ops.spatial.conv import Conv, ConvTranspose
from shapestep.ops.spatial.convolution import Convolution
from shapestep.ops.spatial.pool import AveragePool, LpPool, MaxPool, Pool
from shapestep.ops.spatial.resize import Resize
from shapestep.ops.spatial.window import Window, Windowed

__all__ = [
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "Convolution",
    "LpPool",
    "MaxPool",
    "Pool",
    "Resize",
    "Window",
    "Windowed",
]
