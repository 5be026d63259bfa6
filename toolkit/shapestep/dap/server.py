"""The request loop. A background thread reads requests, and the calling thread handles them."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO

from shapestep.dap.adapter import Adapter
from shapestep.dap.protocol import Client, Request, read_requests
from shapestep.errors import ShapestepError

_WHILE_BUSY = ("pause", "threads", "setBreakpoints", "setFunctionBreakpoints", "setExceptionBreakpoints")
_ENDING = ("disconnect", "restart")


def serve_stdio() -> None:
    requests, replies = take_stdio()
    with suppress(BrokenPipeError), replies:
        Dispatcher(requests, replies).serve()


def take_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Stdin and stdout, for a protocol alone. Whatever Python or a C library prints then goes to stderr."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return streams


class Dispatcher:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._client = Client(replies)
        self._adapter = Adapter(self._client, self._is_interrupted)
        self._inbox: SimpleQueue[Request | None] = SimpleQueue()
        self._waiting: deque[Request | None] = deque()
        self._interrupted = False
        threading.Thread(target=self._read, args=(requests,), daemon=True).start()

    def serve(self) -> None:
        while (request := self._waiting.popleft() if self._waiting else self._inbox.get()) is not None:
            self._interrupted = any(map(_ends_work, self._waiting))
            self._answer(request)
            if request.command == "disconnect":
                return
            try:
                self._adapter.follow_up()
            except Exception as error:
                self._adapter.give_up(_explained(error))

    def _read(self, stream: BinaryIO) -> None:
        try:
            for request in read_requests(stream):
                self._inbox.put(request)
        finally:
            self._inbox.put(None)

    def _answer(self, request: Request) -> None:
        if request.problem:
            self._client.refuse(request, request.problem)
            return
        try:
            body = self._adapter.answer(request.command, request.arguments)
        except Exception as error:
            self._client.refuse(request, _explained(error))
        else:
            self._client.respond(request, body)

    def _is_interrupted(self) -> bool:
        """Polled during long work. It also answers the requests that are safe to answer meanwhile."""
        while not self._inbox.empty():
            request = self._inbox.get()
            if request is not None and request.command in _WHILE_BUSY:
                self._answer(request)
                self._interrupted |= request.command == "pause"
            else:
                self._waiting.append(request)
                self._interrupted |= _ends_work(request)
        return self._interrupted


def _ends_work(request: Request | None) -> bool:
    return request is None or request.command in _ENDING


def _explained(error: Exception) -> str:
    """The message for a failed request. An internal error fails that request and not the session."""
    if isinstance(error, ShapestepError):
        return str(error)
    traceback.print_exception(error)
    return f"shapestep failed with {type(error).__name__}: {error}. The traceback is on stderr."
