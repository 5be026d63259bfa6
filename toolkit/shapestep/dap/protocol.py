"""Messages on the wire: JSON behind a Content-Length header."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias, TypeVar

from shapestep.errors import UsageError

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]

_LONGEST_HEADER, _LONGEST_BODY = 1 << 10, 1 << 26
_KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class RequestArguments:
    """A JSON object from the client, read with its types checked."""

    given: Mapping[str, object]

    def need(self, key: str, kind: type[T]) -> T:
        if self.given.get(key) is None:
            raise UsageError(f"{key!r} is missing. It takes {_KINDS[kind]}.")
        return _checked(self.given[key], kind, repr(key))

    def get(self, key: str, default: T) -> T:
        return default if self.given.get(key) is None else self.need(key, type(default))

    def each(self, key: str, kind: type[T]) -> list[T]:
        return [_checked(item, kind, f"Each of {key!r}") for item in self.get(key, list[object]())]

    def objects(self, key: str) -> list[RequestArguments]:
        return [RequestArguments(item) for item in self.each(key, dict)]


def _checked(item: object, kind: type[T], what: str) -> T:
    if not isinstance(item, kind) or (isinstance(item, bool) and kind is not bool):
        raise UsageError(f"{what} takes {_KINDS[kind]}, not {json.dumps(item):.80}.")
    return item


@dataclass(frozen=True)
class Request:
    seq: int = 0
    command: str = ""
    arguments: RequestArguments = RequestArguments({})
    problem: str | None = None
    """Why the message is no usable request."""


def read_requests(stream: BinaryIO) -> Iterator[Request]:
    """Every request, up to the end of the stream or to a header after which no message can be found."""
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
                return Request(seq, command, RequestArguments(arguments))
            return Request(seq, command, problem="'arguments' takes an object.")
        case {"seq": int(seq)}:
            return Request(seq, problem="A request has the type 'request' and a command.")
    return Request(problem="A request is an object with a seq, a type and a command.")


class Client:
    """The editor, as something to write to."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._numbers = stream, itertools.count(1)

    def respond(self, request: Request, body: Json) -> None:
        self._send("response", request_seq=request.seq, command=request.command, success=True, body=body)

    def refuse(self, request: Request, message: str) -> None:
        # The text is a variable since a format gives braces a meaning. One named "_…" is always filled in.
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
