"""Graphs written by hand, with Python operators and named dims."""

from shapestep.builder.builder import Builder
from shapestep.builder.tensor import Tensor

__all__ = ["Builder", "Tensor"]
