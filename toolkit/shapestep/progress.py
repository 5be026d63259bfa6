"""How long work tells its caller how far it is."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Takes what is being done, how much of it is done, and the total. It stops the work by raising Cancelled."""


def unwatched(task: str, done: int, total: int) -> None:
    """The progress callback for work that nobody watches."""
