"""Delivery for notebooks that drop what a background thread sends, as Colab and marimo do.

There the page polls, and what the worker has left here goes out while the kernel handles a request.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_PATIENCE = 0.1
"""Seconds for which a request waits for its answer. Most come sooner, and then need no poll."""


def needs_polling() -> bool:
    return "google.colab" in sys.modules or (
        "marimo" in sys.modules and sys.modules["marimo"].running_in_notebook()
    )


class Outbox:
    def __init__(self) -> None:
        self._deliveries: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def put(self, deliver: Callable[[], object]) -> None:
        self._deliveries.put(deliver)

    def flush(self, *, wait: bool) -> None:
        with suppress(Empty):
            self._deliveries.get(wait, _PATIENCE)()
            while True:
                self._deliveries.get_nowait()()
