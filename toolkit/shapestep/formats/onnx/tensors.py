"""Tensor protos as lazy `Weights`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from shapestep.errors import LoadError
from shapestep.formats.limits import MAX_DENSE_BYTES, MAX_RANK
from shapestep.formats.onnx.dtypes import DTYPES, is_packed, stored_bytes
from shapestep.formats.onnx.names import text
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import Weights
from shapestep_kernels.arrays import Array, DType


class DenseRecord(NamedTuple):
    """The `native` of weights from a TensorProto."""

    proto: TensorProto
    raw: Callable[[], memoryview] | None
    """Gives the data, if that is not in the proto."""


class SparseRecord(NamedTuple):
    """The `native` of weights from a SparseTensorProto."""

    values: Weights
    indices: Weights


def weights_from_proto(
    proto: TensorProto, files: WeightFiles, raw: Callable[[], memoryview] | None = None
) -> Weights:
    """`raw` stands in for a `raw_data` field that was left in the model's file."""
    dtype, shape = DTYPES.get(proto.data_type), _shape(proto.dims[:], proto.name)
    if dtype is None:
        raise LoadError(f"The tensor {proto.name!r} has the unknown element type {proto.data_type}.")
    if proto.data_location == TensorProto.EXTERNAL:
        raw = _external(proto, files, stored_bytes(dtype, math.prod(shape)))
    record = DenseRecord(proto, raw)
    return Weights(dtype, shape, partial(_read, record, dtype, shape), record)


def weights_from_sparse(proto: SparseTensorProto, files: WeightFiles) -> Weights:
    name, shape = proto.values.name, _shape(proto.dims[:], proto.values.name)
    record = SparseRecord(weights_from_proto(proto.values, files), weights_from_proto(proto.indices, files))
    return Weights(record.values.dtype, shape, partial(_densify, record, shape, name), record, is_sparse=True)


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, even if they are not UTF-8."""
    return data.decode(errors="surrogateescape")


def encode(string: str | bytes) -> bytes:
    return string if isinstance(string, bytes) else string.encode(errors="surrogateescape")


def _external(proto: TensorProto, files: WeightFiles, size: int) -> Callable[[], memoryview]:
    entries = {entry.key: text(entry.value) for entry in proto.external_data}

    def number(key: str) -> int:
        digits = entries.get(key, "").strip() or "0"
        if not digits.isdecimal() or len(digits) > 20:
            raise LoadError(f"The external data of {proto.name!r} has the impossible {key} {digits[:40]!r}.")
        return int(digits)

    offset, length = number("offset"), number("length") or size
    if length < size:
        raise LoadError(f"The tensor {proto.name!r} needs {size:,} bytes but is given {length:,}.")
    read = files.locate(entries.get("location", ""), offset, length)
    return lambda: read()[:size]


def _shape(dims: list[int], name: str) -> tuple[int, ...]:
    if dims and (len(dims) > MAX_RANK or min(dims) < 0 or math.prod(dims) >= 1 << 62):
        raise LoadError(f"The tensor {name!r} has the impossible shape {dims[:MAX_RANK]}.")
    return tuple(dims)


def _read(record: DenseRecord, dtype: DType, shape: tuple[int, ...]) -> Array:
    proto = record.proto
    try:
        if dtype.hasobject:
            return np.array([decode(item) for item in proto.string_data], object).reshape(shape)
        if record.raw is None:
            if dtype.isbuiltin == 1 and (data := proto.raw_data):  # Several times as fast as `to_array`.
                return np.frombuffer(data, dtype).reshape(shape)
            return numpy_helper.to_array(proto)
        if is_packed(dtype):
            packed = TensorProto(data_type=proto.data_type, dims=shape, raw_data=bytes(record.raw()))
            return numpy_helper.to_array(packed)
        array = np.frombuffer(record.raw(), dtype).reshape(shape)
    except (ValueError, TypeError, MemoryError):
        raise LoadError(
            f"The data of the tensor {proto.name!r} does not make a {dtype}{list(shape)}. "
            "The file is damaged: download or export it again."
        ) from None
    return array if array.flags.aligned else array.copy()  # BLAS needs alignment.


def _densify(record: SparseRecord, shape: tuple[int, ...], name: str) -> Array:
    values, indices = record.values.array, record.indices.array
    if math.prod(shape) * values.itemsize > MAX_DENSE_BYTES:
        raise LoadError(
            f"The sparse tensor {name!r} of shape {list(shape)} is too large to expand: "
            f"the limit is {MAX_DENSE_BYTES >> 30} GiB."
        )
    try:
        dense = np.full(shape, "", object) if values.dtype.hasobject else np.zeros(shape, values.dtype)
        if indices.size and indices.min() < 0:
            raise IndexError
        dense.reshape(-1)[np.ravel_multi_index(indices.T, shape) if indices.ndim == 2 else indices] = values
    except (IndexError, ValueError, TypeError):
        raise LoadError(f"The indices of the sparse tensor {name!r} do not fit {list(shape)}.") from None
    return dense
