"""Attributes and constants as short text."""

from shapestep.errors import LoadError
from shapestep.ir.graph import Graph
from shapestep.ir.value import Weights
from shapestep.text import counted

SPELT_OUT = 8
"""A tensor with at most this many elements is shown by its contents."""


def number_text(element: object) -> str:
    if isinstance(element, float):
        return f"{element:.4g}"
    if isinstance(element, int) and abs(element) >= 2**63 - 1:  # How exporters say "to the end".
        return "max" if element > 0 else "min"
    return element.decode(errors="replace") if isinstance(element, bytes) else str(element)


def literal_text(item: object) -> str:
    """An attribute or a constant in a few characters."""
    if isinstance(item, Weights):
        try:
            if item.size <= SPELT_OUT and 0 not in item.shape[1:]:
                return literal_text(item.array.tolist())
        except LoadError:
            pass  # A model whose weight file is missing still draws.
        return extent_text(item)
    if isinstance(item, Graph):
        return counted(len(item.nodes), "node")
    if isinstance(item, tuple | list):
        return f"[{', '.join(map(literal_text, item[:SPELT_OUT]))}{', …' if len(item) > SPELT_OUT else ''}]"
    return number_text(item)


def extent_text(weights: Weights) -> str:
    return f"⟨{'×'.join(map(str, weights.shape))}⟩"
