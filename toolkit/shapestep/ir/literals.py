"""Attributes and constants as short text."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from shapestep.errors import LoadError
from shapestep.ir.graph import Graph
from shapestep.ir.value import Weights
from shapestep.text import counted

SPELT_OUT = 8
"""A tensor with at most this many elements is shown by its contents."""

_shows_learned = ContextVar("shows_learned", default=True)


@contextmanager
def learned_numbers_withheld() -> Iterator[None]:
    """For text that leaves the user's hands. Floats that a person would type, such as 0.5 or 1e-05, stay."""
    token = _shows_learned.set(False)
    try:
        yield
    finally:
        _shows_learned.reset(token)


def number_text(element: object) -> str:
    if isinstance(element, float):
        is_shown = _shows_learned.get() or np.isclose(float(f"{element:.3g}"), element, rtol=1e-7, atol=0)
        return f"{element:.4g}" if is_shown else "…"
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
