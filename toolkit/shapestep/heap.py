"""Two hints to the memory managers, for work that allocates a great deal. Neither changes a result."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

_LARGEST_BLOCK_GLIBC_LEARNS_FROM = 31 << 20


@contextmanager
def collector_paused() -> Iterator[None]:
    """For building a large graph of objects that all stay alive, which the collector would search in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def keep_freed_pages() -> None:
    """Spare each new tensor its page faults.

    glibc hands a freed block back to the system unless it has seen a larger one freed (see M_MMAP_THRESHOLD
    in mallopt(3)). The block that teaches it is never touched, so it takes no memory.
    """
    np.empty(_LARGEST_BLOCK_GLIBC_LEARNS_FROM, np.uint8)
