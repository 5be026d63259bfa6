"""Ops that look for elements. Where data decides how many they find, that number is one fresh symbol."""

from shapestep.ops.search.chosen import NonZero
from shapestep.ops.search.ranking import TopK

__all__ = ["NonZero", "TopK"]
