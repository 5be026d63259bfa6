"""Ops that make a tensor from a shape or a few numbers: ranges, fills and random draws."""

from shapestep.ops.creation.fill import Fill
from shapestep.ops.creation.random import Random
from shapestep.ops.creation.range import Range

__all__ = ["Fill", "Random", "Range"]
