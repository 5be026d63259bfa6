"""Work in a thread, so that the kernel can still hear "cancel"."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from shapestep.errors import Cancelled
from shapestep.progress import Progress

PATIENCE = 0.15
"""Seconds between reports of progress, and before the first."""


class Worker:
    """Runs jobs in order. Its thread ends when none is left, so an idle worker keeps nothing alive."""

    def __init__(self, report: Progress) -> None:
        self._report = report
        self._jobs: deque[Callable[[], None]] = deque()
        self._guard = threading.Condition()
        self._thread: threading.Thread | None = None
        self._started = self._cancelled = 0
        self._reported_at = 0.0

    def submit(self, job: Callable[[], None]) -> None:
        with self._guard:
            self._jobs.append(job)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="shapestep", daemon=True)
                self._thread.start()

    def cancel(self) -> None:
        """Make the running job, and those that wait behind it, fail when they next report progress."""
        with self._guard:
            self._cancelled = self._started + len(self._jobs)

    def progress(self, task: str, done: int, total: int) -> None:
        """For jobs to call. A cell that does the same work in its own thread is left alone."""
        if threading.current_thread() is not self._thread:
            return
        if self._started <= self._cancelled:
            raise Cancelled("Cancelled.")
        if (now := time.monotonic()) - self._reported_at > PATIENCE:
            self._reported_at = now
            self._report(task, done, total)

    @property
    def is_busy(self) -> bool:
        return self._thread is not None

    def wait(self) -> None:
        """Block until all jobs are done."""
        with self._guard:
            self._guard.wait_for(lambda: self._thread is None)

    def _work(self) -> None:
        while job := self._next():
            try:
                job()
            except Exception:  # The jobs behind it must still run.
                logging.getLogger("shapestep").exception("The debugger could not update itself")

    def _next(self) -> Callable[[], None] | None:
        with self._guard:
            if not self._jobs:
                self._thread = None
                self._guard.notify_all()
                return None
            self._started += 1
            self._reported_at = time.monotonic()
            return self._jobs.popleft()
