"""The small records of the JSON: unions, numbers and types. A malformed one raises ValueError."""

from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

from shapestep.errors import LoadError
from shapestep_kernels.arrays import DType

Record: TypeAlias = dict[str, Any]
T = TypeVar("T")

_DTYPES: dict[int, Any] = {
    1: np.uint8,
    2: np.int8,
    3: np.int16,
    4: np.int32,
    5: np.int64,
    6: np.float16,
    7: np.float32,
    8: np.float64,
    10: np.complex64,
    11: np.complex128,
    12: np.bool_,
    13: ml_dtypes.bfloat16,
    28: np.uint16,
    29: ml_dtypes.float8_e4m3fn,
    30: ml_dtypes.float8_e5m2,
    31: ml_dtypes.float8_e4m3fnuz,
    32: ml_dtypes.float8_e5m2fnuz,
    33: ml_dtypes.float8_e8m0fnu,
    34: np.uint32,
    35: np.uint64,
}


def checked(kind: type[T], found: object) -> T:
    if not isinstance(found, kind):
        raise ValueError(f"it has {type(found).__name__} where {kind.__name__} belongs")
    return found


def integer(found: object) -> int:
    number = checked(int, found)
    if not -(2**63) <= number < 2**63:
        raise ValueError("a number does not fit in 64 bits")
    return number


def variant(union: Record) -> tuple[str, Any]:
    """The one field that a union has set, and its content."""
    [(tag, content)] = union.items()
    return tag, content


def dtype_of(code: int) -> DType:
    if integer(code) not in _DTYPES:
        raise LoadError(f"The model has tensors of torch's type number {code}, which we do not read.")
    dtype: DType = np.dtype(_DTYPES[code])
    return dtype
