"""One memory budget for all that can be read or computed again: weights, and kernels' repacked copies."""

from __future__ import annotations

import os
import random
import threading
import weakref
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from shapestep.errors import UsageError
from shapestep.heap import available_memory

T = TypeVar("T")

_LARGEST_DEFAULT = 1 << 31
_SMALLEST_COUNTED = 1 << 14


class CacheSlot(Generic[T]):
    """Holds an item until the cache needs the room. The item also goes when the slot's owner does."""

    __slots__ = ("__weakref__", "item")

    def __init__(self) -> None:
        self.item: T | None = None

    def keep(self, item: T) -> T:
        size = _bytes_in(item)
        if size < _SMALLEST_COUNTED or CACHE.admit(self, size):
            self.item = item
        return item


class WeightCache:
    """Evicts at random. Runs scan their weights in a cycle, on which least-recently-used never hits."""

    def __init__(self) -> None:
        self.held = 0
        self._sizes: dict[weakref.ref[CacheSlot[object]], int] = {}
        self._random = random.Random(0)
        self._lock = threading.RLock()

    @cached_property
    def budget(self) -> int:
        """In bytes."""
        if (megabytes := os.environ.get("SHAPESTEP_WEIGHT_CACHE_MB")) is None:
            return min(_LARGEST_DEFAULT, (available_memory() or 4 * _LARGEST_DEFAULT) // 4)
        if not megabytes.strip().isdecimal():
            raise UsageError(f"SHAPESTEP_WEIGHT_CACHE_MB is a whole number of megabytes, not {megabytes!r}.")
        return int(megabytes) << 20

    def admit(self, slot: CacheSlot[Any], size: int) -> bool:
        """Make room for a slot's item, unless it is larger than the whole budget."""
        if size > self.budget:
            return False
        with self._lock:
            self._forget(weakref.ref(slot))
            while self.held + size > self.budget and (entries := list(self._sizes)):
                victim = self._random.choice(entries)
                if evicted := victim():
                    evicted.item = None
                self._forget(victim)
            self._sizes[weakref.ref(slot, self._forget)] = size
            self.held += size
        return True

    def _forget(self, entry: weakref.ref[CacheSlot[object]]) -> None:
        with self._lock:
            size = self._sizes.pop(entry, 0)
            self.held -= size


CACHE = WeightCache()


def _bytes_in(item: object) -> int:
    if isinstance(item, tuple | list):
        return sum(map(_bytes_in, item))
    return item.nbytes if isinstance(item, np.ndarray) else 0
