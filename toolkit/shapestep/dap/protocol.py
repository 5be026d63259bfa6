"""Messages on the wire: JSON behind a Content-Length header."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, TypeAlias, TypeVar

from shapestep.validation import validated

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]

_LONGEST_HEADER, _LONGEST_BODY = 1 << 10, 1 << 26


def parse_arguments(given: Json, schema: type[T]) -> T:
    """Some clients send null for an argument that they leave out."""
    return validated({key: item for key, item in given.items() if item is not None}, schema)


@dataclass(frozen=True)
class Request:
    seq: int = 0
    command: str = ""
    arguments: Json = field(default_factory=dict)
    problem: str | None = None
    """Why the message is not a usable request."""


def read_requests(stream: BinaryIO) -> Iterator[Request]:
    """Every request. A bad Content-Length ends the stream, since the next message cannot be found."""
    length = None
    while line := stream.readline(_LONGEST_HEADER):
        name, _, text = line.partition(b":")
        if name.strip().lower() == b"content-length":
            if not text.strip().isdigit() or (length := int(text)) > _LONGEST_BODY:
                yield Request(problem=f"Content-Length must be a number up to {_LONGEST_BODY}.")
                return
        elif not line.strip() and length is not None:
            yield _parsed(stream.read(length))
            length = None


def _parsed(body: bytes) -> Request:
    try:
        message = json.loads(body)
    except (ValueError, RecursionError) as error:
        return Request(problem=f"The message is not JSON: {error}.")
    match message:
        case {"type": "request", "seq": int(seq), "command": str(command)}:
            arguments = message.get("arguments") or {}
            if isinstance(arguments, dict):
                return Request(seq, command, arguments)
            return Request(seq, command, problem="'arguments' takes an object.")
        case {"seq": int(seq)}:
            return Request(seq, problem="A request has the type 'request' and a command.")
    return Request(problem="A request is an object with a seq, a type and a command.")


class Client:
    """Writes responses and events to the editor."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._numbers = stream, itertools.count(1)

    def respond(self, request: Request, body: Json) -> None:
        self._send("response", request_seq=request.seq, command=request.command, success=True, body=body)

    def refuse(self, request: Request, message: str) -> None:
        # Braces are special in a format, so the text goes in a variable. Editors always show one named "_…".
        shown = request.command in ("launch", "restart")
        error = {"id": 1, "format": "{_text}", "variables": {"_text": message}, "showUser": shown}
        about = {"request_seq": request.seq, "command": request.command}
        self._send("response", **about, success=False, message=message, body={"error": error})

    def event(self, name: str, /, **body: object) -> None:
        self._send("event", event=name, body=body)

    def _send(self, kind: str, **fields: object) -> None:
        data = json.dumps({"seq": next(self._numbers), "type": kind, **fields}).encode()
        self._stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        self._stream.flush()
