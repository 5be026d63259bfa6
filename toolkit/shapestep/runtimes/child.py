"""A Python child process that exchanges lines of JSON. A crash or a hang raises `ChildLost`."""

import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import IO, Any, Literal

_TAIL_BYTES = 2000


class ChildLost(Exception):
    """The child died, or was killed for taking too long."""

    def __init__(self, kind: Literal["crash", "timeout"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Child:
    def __init__(self, *arguments: str) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `close`)
        # -P keeps the working folder, which may hold untrusted files, off the import path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            process_group=0,
        )
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # If the child is dead, `receive` says how it died.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, timeout: float) -> Any:
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise ChildLost("timeout", f"gave no answer within {timeout:g} s") from None
        if not line.endswith(b"\n"):
            raise ChildLost("crash", self._crash_message())
        return json.loads(line)

    def close(self) -> None:
        assert self._process.stdin is not None
        kill_group(self._process)
        with suppress(OSError):
            self._process.stdin.close()
        self._log.close()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def _crash_message(self) -> str:
        status = self._process.wait()
        return ending_text(status, last_line(self._log))


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """End a process that leads its own group and is still running, with whatever it started."""
    if process.poll() is None:
        with suppress(OSError, AttributeError):  # Windows has no process groups.
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def ending_text(status: int, said: str) -> str:
    """How a process ended, from its return code and the last line on its stderr."""
    was_signalled = status < 0 and -status in set(signal.Signals)
    ending = f"died of {signal.Signals(-status).name}" if was_signalled else f"exited with status {status}"
    return f"{ending}: {said}" if said else ending


def last_line(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, 2) - _TAIL_BYTES))
    lines = log.read().decode(errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else ""
