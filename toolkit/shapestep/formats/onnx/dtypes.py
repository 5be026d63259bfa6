"""ONNX's element type codes as NumPy dtypes. This module does not import onnx."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from shapestep.errors import UnsupportedError
from shapestep_kernels.arrays import DType

_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2, 27: 6, 28: 6}

DTYPES: dict[int, DType] = {code: np.dtype(getattr(ml_dtypes, name, name)) for code, name in _NAMES.items()}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_from_code(code: int) -> DType:
    """The dtype for a `TensorProto.DataType`. Strings have the object dtype."""
    if code not in DTYPES:
        raise UnsupportedError(f"{code!r} is not an ONNX element type that we know.")
    return DTYPES[code]


def code_from_dtype(dtype: DTypeLike) -> int:
    """The `TensorProto.DataType` for a dtype."""
    dtype = np.dtype(dtype)
    code = _CODES.get(np.dtype(object) if dtype.kind in "SUT" else dtype)
    if code is None:
        raise UnsupportedError(f"ONNX has no element type for {dtype}.")
    return code


def is_packed(dtype: DType) -> bool:
    """Whether a file holds these elements in less than a byte each."""
    return _CODES.get(dtype) in _PACKED_BITS


def stored_bytes(dtype: DType, count: int) -> int:
    """How many bytes `count` elements take in a file."""
    bits = _PACKED_BITS.get(code_from_dtype(dtype), 8 * dtype.itemsize)
    return (count * bits + 7) // 8
