"""Just enough of protobuf's wire format to parse a model and leave its large weights in the file."""

import io
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from onnx import GraphProto, ModelProto, TensorProto

_LARGE = 1 << 14
_WINDOW, _LONGEST_HEADER = 1 << 12, 20
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_NODE_TAG = GraphProto.NODE_FIELD_NUMBER << 3 | _LENGTH_DELIMITED
_PATH_TO_WEIGHTS = tuple(
    number << 3 | _LENGTH_DELIMITED
    for number in (
        ModelProto.GRAPH_FIELD_NUMBER,
        GraphProto.INITIALIZER_FIELD_NUMBER,
        TensorProto.RAW_DATA_FIELD_NUMBER,
    )
)

ByteRange: TypeAlias = tuple[int, int]


class CutShort(ValueError):
    """A field runs past the end of its message."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


class Skeleton(NamedTuple):
    serialized: bytes
    """The model, without the raw data of its large initializers."""
    spans: dict[int, ByteRange]
    """Where that data is, by the index of the initializer."""


def skeleton_of(file: io.BufferedIOBase, size: int) -> Skeleton:
    """Raises ValueError if the bytes are no protobuf message."""
    spans: dict[int, ByteRange] = {}
    initializers = 0

    def read(start: int, stop: int) -> bytes:
        file.seek(start)
        return file.read(stop - start)

    def strip(start: int, stop: int, level: int) -> bytes:
        nonlocal initializers
        parts: list[bytes] = []
        for head, body, end in _fields(read, start, stop, _PATH_TO_WEIGHTS[level]):
            initializers += level == 1
            if end - body >= _LARGE:
                parts.append(read(start, head))
                start = end
                if level == 2:
                    spans[initializers - 1] = body, end
                else:
                    inner = strip(body, end, level + 1)
                    parts += [_encoded(_PATH_TO_WEIGHTS[level]), _encoded(len(inner)), inner]
        return b"".join([*parts, read(start, stop)])

    try:
        return Skeleton(strip(0, size, 0), spans)
    except CutShort as error:
        if error.needed > size:
            raise
        raise ValueError("field longer than its message") from None


def _fields(
    read: Callable[[int, int], bytes], at: int, stop: int, wanted: int
) -> Iterator[tuple[int, int, int]]:
    """Where each field with the tag `wanted` starts, where its payload starts, and where it ends."""
    while at < stop:
        # Positions in `data` count from `base`. Zeros after the end stop any varint, which then overruns.
        base, data, at = at, read(at, at + _WINDOW + _LONGEST_HEADER) + bytes(_LONGEST_HEADER), 0
        last = min(_WINDOW, stop - base)
        while at < last:
            head = at
            # A shortcut for the commonest field by far: a node whose length fits in one or two bytes.
            if data[at] == _NODE_TAG:
                if (low := data[at + 1]) < 0x80:
                    at += 2 + low
                    continue
                if (high := data[at + 2]) < 0x80:
                    at += 3 + (high << 7 | low & 0x7F)
                    continue
            tag, body = _varint(data, at)
            if tag & 7 == _LENGTH_DELIMITED:
                length, body = _varint(data, body)
                at = body + length
            elif tag & 7 == _VARINT:
                at = _varint(data, body)[1]
            elif tag & 7 in _FIXED_SIZES:
                at = body + _FIXED_SIZES[tag & 7]
            else:
                raise ValueError("unknown wire type")
            if tag < 8:
                raise ValueError("field number zero")
            if tag == wanted and base + at <= stop:
                yield base + head, base + body, base + at
        at += base
    if at > stop:
        raise CutShort(at)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) > 0x7F:
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if shift > 63:
            raise ValueError("endless varint")
    return number | byte << shift, at + 1


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
