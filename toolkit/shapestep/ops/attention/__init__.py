"""Attention in its fused forms, and the rotary embeddings that go with it."""

from shapestep.ops.attention.heads import Attention
from shapestep.ops.attention.rotary import Rotary

__all__ = ["Attention", "Rotary"]
