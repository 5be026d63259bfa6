"""The attributes of a Flex op, which is a TensorFlow op kept in a TFLite file.

Its options are a flexbuffer of two strings: the op's name, and a serialized `NodeDef`. They stay whole in
the node, so that it saves as it was.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from shapestep.formats.lite.custom import NOT_A_FLEXBUFFER, RAW
from shapestep.ir import Node

_ATTRIBUTES, _KEY, _VALUE = 5, 1, 2
_INTEGER, _BOOLEAN, _TYPE = 3, 5, 6
_DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 7: "O", 8: "c8", 9: "i8", 10: "?", 19: "f2"}


def flex_attributes(node: Node) -> Mapping[str, Any]:
    """Those that are integers, booleans or dtypes. Options that cannot be read give none."""
    return _decoded(bytes(node.attrs.get(RAW, b"")))


@functools.lru_cache(maxsize=256)
def _decoded(options: bytes) -> Mapping[str, Any]:
    attributes: dict[str, Any] = {}
    try:
        definition = flexbuffers.GetRoot(options).AsVector[1].AsStringBytes
        for entry in (dict(_fields(data)) for number, data in _fields(definition) if number == _ATTRIBUTES):
            name, value = entry[_KEY].decode(), dict(_fields(entry[_VALUE]))
            if _INTEGER in value:
                attributes[name] = int(np.uint64(value[_INTEGER]).view(np.int64))
            elif _BOOLEAN in value:
                attributes[name] = bool(value[_BOOLEAN])
            elif value.get(_TYPE) in _DTYPES:
                attributes[name] = np.dtype(_DTYPES[value[_TYPE]])
    except (*NOT_A_FLEXBUFFER, AttributeError, DecodeError):
        return {}
    return attributes


def _fields(message: bytes) -> list[tuple[int, Any]]:
    """A protobuf message by field number, so that TensorFlow's schema is not needed."""
    fields = UnknownFieldSet(Empty.FromString(bytes(message)))
    return [(fields[index].field_number, fields[index].data) for index in range(len(fields))]
