"""Ops that read or write a tensor at given indices."""

from shapestep.ops.indexing.gather import Gather, GatherElements, GatherND, Lookup
from shapestep.ops.indexing.one_hot import OneHot
from shapestep.ops.indexing.scatter import Scatter, ScatterElements, ScatterND

__all__ = [
    "Gather",
    "GatherElements",
    "GatherND",
    "Lookup",
    "OneHot",
    "Scatter",
    "ScatterElements",
    "ScatterND",
]
