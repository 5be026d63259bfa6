"""Recurrent layers. The dialects lay out their weights differently, and share the cells."""

from shapestep.ops.recurrent.layer import Recurrent

__all__ = ["Recurrent"]
