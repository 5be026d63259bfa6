"""How much memory there is, and two hints to the memory managers that change no result."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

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


def available_memory() -> int | None:
    """The least of the machine's memory and the caps on it; None where the system does not say."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(ImportError):
        import resource

        limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit > 0), default=None)
