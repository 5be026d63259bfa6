"""Tensor type codes and NumPy dtypes, and the byte coding of each."""

import math
from collections.abc import Mapping
from itertools import pairwise

import ml_dtypes
import numpy as np

from shapestep.errors import SaveError
from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.schema import enum_names
from shapestep_kernels.arrays import Array, DType

_SHARED = {
    0: "float32",
    1: "float16",
    2: "int32",
    3: "uint8",
    4: "int64",
    5: "object",
    6: "bool",
    7: "int16",
    8: "complex64",
    9: "int8",
    10: "float64",
    11: "complex128",
    12: "uint64",
    15: "uint32",
    16: "uint16",
    17: "int4",
    18: "bfloat16",
}
_OWN: Mapping[str, Mapping[int, str]] = {
    "tflite": {19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"},
    "circle": {-1: "uint4"},
}
_DTYPES = {
    format: {code: np.dtype(getattr(ml_dtypes, name, name)) for code, name in {**_SHARED, **own}.items()}
    for format, own in _OWN.items()
}
_CODES = {format: {dtype: code for code, dtype in dtypes.items()} for format, dtypes in _DTYPES.items()}
_PACKED_BITS = {np.dtype(ml_dtypes.int4): 4, np.dtype(ml_dtypes.uint4): 4, np.dtype(ml_dtypes.int2): 2}

RESOURCE, VARIANT = 13, 14
HANDLE_TYPES = (RESOURCE, VARIANT)


def dtype_of(code: int, format: str) -> DType | None:
    """None for handles, for Circle's GGML and MX block types, and for types newer than we are."""
    return _DTYPES[format].get(code)


def type_name(code: int) -> str:
    return enum_names("TensorType").get(code, f"type {code}")


def code_of(dtype: DType, format: str) -> int:
    code = _CODES[format].get(np.dtype(object) if dtype.kind in "SUT" else dtype)
    if code is None:
        raise SaveError(f"A .{format} file cannot hold a tensor of {dtype}. Cast it to another type.")
    return code


def stored_size(dtype: DType, count: int) -> int:
    """The fewest bytes that hold so many elements."""
    if dtype.kind == "O":
        return 4 * (count + 2) if count else 0
    return -(-count * _PACKED_BITS.get(dtype, 8 * dtype.itemsize) // 8)


def capacity(dtype: DType, size: int) -> int:
    """How many numbers fit in so many bytes."""
    return 8 * size // _PACKED_BITS.get(dtype, 8 * dtype.itemsize)


def from_bytes(data: memoryview, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A view of the bytes where NumPy has the same coding, and otherwise a copy."""
    count = math.prod(shape)
    if count == 0:
        return np.empty(shape, dtype)
    if dtype.kind == "O":
        return _split_strings(data, count).reshape(shape)
    if bits := _PACKED_BITS.get(dtype):
        packed = np.frombuffer(data, np.uint8, stored_size(dtype, count))
        fields = (packed[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8(2**bits - 1)
        return fields.reshape(-1)[:count].view(dtype).reshape(shape)
    return np.frombuffer(data, dtype, count).reshape(shape)


def to_bytes(array: Array) -> memoryview:
    if array.dtype.kind in "OSUT":
        return memoryview(_join_strings(array))
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if bits := _PACKED_BITS.get(array.dtype):
        fields = np.pad(raw & np.uint8(2**bits - 1), (0, -raw.size % (8 // bits))).reshape(-1, 8 // bits)
        raw = np.bitwise_or.reduce(fields << np.arange(0, 8, bits, dtype=np.uint8), axis=1)
    return raw.data


def _split_strings(data: memoryview, count: int) -> Array:
    """Strings are stored as their count, then where each starts and the last ends, then their bytes."""
    stated, *bounds = np.frombuffer(data, "<i4", count + 2).tolist()
    if stated != count or bounds != sorted(bounds) or bounds[0] < 0 or bounds[-1] > len(data):
        raise Malformed("the offsets of its strings are out of range")
    return np.array([bytes(data[start:end]) for start, end in pairwise(bounds)], object)


def _join_strings(array: Array) -> bytes:
    strings = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
    bounds = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
    return np.array([len(strings), *bounds], "<i4").tobytes() + b"".join(strings)
