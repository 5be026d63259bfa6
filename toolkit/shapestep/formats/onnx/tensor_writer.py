"""`Weights` to tensor protos, with the large ones either inside the model or streamed to a file beside it."""

from __future__ import annotations

import filecmp
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from shapestep.formats.atomic import flush_to_disk, staged
from shapestep.formats.onnx.dtypes import code_from_dtype, is_packed, stored_bytes
from shapestep.formats.onnx.tensors import DenseRecord, SparseRecord, encode
from shapestep.ir import Weights

# Other tools' shape inference reads only inline data, so shape operands and the like stay in the model.
_SMALLEST_MOVABLE = 1024
_ALIGNMENT, _PAGE, _SMALLEST_PAGE_ALIGNED = 64, 4096, 1 << 20
_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data")


class TensorWriter:
    """Fills in tensor protos. Large ones wait for `inline` or `external`, once the total size is known."""

    def __init__(self) -> None:
        self._waiting: list[tuple[TensorProto, Weights]] = []

    @property
    def waiting_bytes(self) -> int:
        return sum(stored_bytes(weights.dtype, weights.size) for _, weights in self._waiting)

    def put(self, weights: Weights, proto: TensorProto) -> None:
        record = weights.native
        if isinstance(record, DenseRecord):
            proto.CopyFrom(record.proto)
            proto.ClearField("external_data")
            proto.ClearField("data_location")
        else:
            proto.data_type = code_from_dtype(weights.dtype)
            proto.dims.extend(weights.shape)
        if proto.data_type == TensorProto.STRING:
            proto.string_data[:] = map(encode, weights.array.flat)
        elif weights.nbytes >= _SMALLEST_MOVABLE:
            _clear_data(proto)
            self._waiting.append((proto, weights))
        elif not isinstance(record, DenseRecord) or record.raw:
            _clear_data(proto)
            proto.raw_data = bytes(_raw(weights))

    def put_sparse(self, weights: Weights, record: SparseRecord, proto: SparseTensorProto) -> None:
        # onnx's checker cannot follow a sparse tensor to external data.
        parts = TensorWriter()
        parts.put(record.values, proto.values)
        parts.put(record.indices, proto.indices)
        parts.inline()
        proto.dims.extend(weights.shape)

    def inline(self) -> None:
        for proto, weights in self._waiting:
            proto.raw_data = bytes(_raw(weights))

    @contextmanager
    def external(self, model: Path) -> Iterator[None]:
        """Write the weights beside `model`, which the block then writes. If that fails they are removed.

        No existing file is replaced, since some model may need it. So the rename of the model
        is the one moment at which the save takes effect.
        """
        before = _identity(model)
        with staged(model) as temporary:
            offsets = self._stream(temporary)
            path = _home_for(temporary, model)
            for (proto, _), (offset, length) in zip(self._waiting, offsets):
                proto.data_location = TensorProto.EXTERNAL
                for key, value in (("location", path.name), ("offset", offset), ("length", length)):
                    proto.external_data.add(key=key, value=str(value))
            is_new = not path.exists()
            try:
                if is_new:
                    os.replace(temporary, path)
                yield
            finally:
                if is_new and _identity(model) == before:
                    path.unlink(missing_ok=True)

    def _stream(self, path: Path) -> list[tuple[int, int]]:
        offsets = []
        with path.open("xb") as file:
            for _, weights in self._waiting:
                data = _raw(weights)
                file.write(
                    bytes(-file.tell() % (_PAGE if len(data) >= _SMALLEST_PAGE_ALIGNED else _ALIGNMENT))
                )
                offsets.append((file.tell(), len(data)))
                file.write(data)
            flush_to_disk(file)
        return offsets


def _home_for(data: Path, model: Path) -> Path:
    """The first of model.onnx.data, model.onnx.2.data and so on that is free or has these very bytes."""
    # Runtimes refuse a location with two dots in a row, and treat a backslash as a folder.
    stem = ".".join(filter(None, model.name.replace("\\", "_").replace(":", "_").split(".")))
    stem = stem.encode(errors="replace").decode()
    names = itertools.chain([f"{stem}.data"], (f"{stem}.{number}.data" for number in itertools.count(2)))
    return next(
        path
        for path in map(model.with_name, names)
        if not path.is_symlink() and (not path.exists() or filecmp.cmp(data, path, shallow=False))
    )


def _identity(path: Path) -> int | None:
    return path.lstat().st_ino if os.path.lexists(path) else None


def _clear_data(proto: TensorProto) -> None:
    for field in _DATA_FIELDS:
        proto.ClearField(field)


def _raw(weights: Weights) -> bytes | memoryview:
    """The bytes that a file holds for these weights, copied unread where they came from one."""
    record = weights.native
    if isinstance(record, DenseRecord):
        data = record.raw() if record.raw else record.proto.raw_data
        if len(data) == stored_bytes(weights.dtype, weights.size):
            return data
    if is_packed(weights.dtype):
        return numpy_helper.from_array(weights.array).raw_data
    return np.ascontiguousarray(weights.transient()).reshape(-1).view(np.uint8).data
