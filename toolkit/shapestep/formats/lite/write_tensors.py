"""The values of one graph as tensors, and their data as buffers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from shapestep.errors import SaveError
from shapestep.formats.contents import Bytes
from shapestep.formats.lite import dtypes
from shapestep.formats.lite.encode import ALIGNMENT, MAX_FLATBUFFER_BYTES, Outside
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.quantization import write_quantization
from shapestep.formats.lite.read_tensors import presented_dtype
from shapestep.formats.lite.source import Buffer, File, StoredData, StoredTensor
from shapestep.ir import Declared, DeclaredDim, Value, Weights
from shapestep_kernels.arrays import DType

MAX_INLINE_BYTES = MAX_FLATBUFFER_BYTES - (256 << 20)
"""Weights beyond this go in offset buffers, which leaves the flatbuffer room for the graph."""

_MAX_DIM = 2**31 - 1


class Buffers:
    """The buffers of the new file. Data that was shared, in the old file or in the IR, is written once."""

    def __init__(self) -> None:
        self._buffers = [Buffer(0, memoryview(b""))]
        self._indices: dict[object, int] = {}
        self._metadata: set[int] = set()

    def add_stored(self, file: File, buffer: Buffer) -> int:
        if (file, buffer.index) not in self._indices:
            self._indices[file, buffer.index] = self._add(buffer.data, buffer.is_outside)
        return self._indices[file, buffer.index]

    def add_weights(self, weights: Weights) -> int:
        if isinstance(weights.native, StoredData):
            return self.add_stored(weights.native.file, weights.native.buffer)
        if weights not in self._indices:
            self._indices[weights] = self._add(dtypes.to_bytes(weights.transient()))
        return self._indices[weights]

    def add_metadata(self, file: File, index: int) -> int:
        added = self.add_stored(file, file.buffer(index))
        self._metadata.add(added)
        return added

    def records(self) -> list[Record]:
        """Runtimes look for metadata inside the flatbuffer, so it stays there however large the model."""
        size = sum(len(buffer.data) + ALIGNMENT for buffer in self._buffers if not buffer.is_outside)
        records: list[Record] = [{}]
        for buffer in self._buffers[1:]:
            if buffer.is_outside or (size > MAX_INLINE_BYTES and buffer.index not in self._metadata):
                records.append({"offset": Outside(buffer.data), "size": len(buffer.data)})
            else:
                records.append({"data": buffer.data})
        return records

    def _add(self, data: Bytes, is_outside: bool = False) -> int:
        if not data:
            return 0
        self._buffers.append(Buffer(len(self._buffers), data, is_outside))
        return len(self._buffers) - 1


class Tensors:
    """The tensors of one new subgraph. Those from the file keep their order, and new ones follow."""

    def __init__(
        self, values: Iterable[Value], declared: Mapping[Value, Declared], buffers: Buffers, format: str
    ) -> None:
        self._declared = declared
        self._buffers = buffers
        self._format = format
        used = dict.fromkeys(values)
        for value in list(used):
            if isinstance(value.native, StoredTensor) and value.native.quantization is value.quantization:
                used.update(dict.fromkeys(value.native.parameters.values()))
        self.values = sorted(used, key=lambda value: getattr(value.native, "index", _MAX_DIM))
        self._indices = {value: index for index, value in enumerate(self.values)}

    def index_of(self, value: Value) -> int:
        if value not in self._indices:
            self._indices[value] = len(self.values)
            self.values.append(value)
        return self._indices[value]

    def records(self) -> list[Record]:
        # Writing a blockwise tensor may append tensors of scales, which the loop then reaches.
        return [self._record(value) for value in self.values]

    def _record(self, value: Value) -> Record:
        stored = value.native if isinstance(value.native, StoredTensor) else None
        old = stored.record if stored else {}
        declared, weights = self.type_of(value), value.constant or value.default
        coding = weights.native.tensor if weights and isinstance(weights.native, StoredData) else {}
        return {
            **old,
            **_shape_fields(value, declared.shape, old),
            "name": old["name"]
            if stored and stored.name == value.name
            else value.name.encode(errors="replace"),
            "type": coding["type"] if coding else self._type_code(value, declared.dtype, stored),
            "buffer": self._buffer_of(value, stored),
            "quantization": write_quantization(value, self.index_of),
            "is_variable": value.is_state,
            "sparsity": coding.get("sparsity"),
            "compression_type": coding.get("compression_type"),
            "external_buffer": None,
        }

    def type_of(self, value: Value) -> Declared:
        """A constant's type is that of its data; any other's is as inferred, or else as it was declared."""
        if value.constant:
            return Declared(value.constant.dtype, value.constant.shape)
        own, inferred = value.declared, self._declared.get(value)
        if inferred is None or own.kind != "tensor":
            return own
        dtype = own.dtype if inferred.dtype is None else inferred.dtype
        return replace(own, dtype=dtype, shape=own.shape if inferred.shape is None else inferred.shape)

    def _type_code(self, value: Value, dtype: DType | None, stored: StoredTensor | None) -> int:
        if stored and (dtype is None or dtype == presented_dtype(stored.file, stored.record)):
            code: int = stored.record["type"]
            if stored.file.format == self._format and not value.constant:
                return code
        if dtype is not None:
            return dtypes.code_of(dtype, self._format)
        if value.declared.kind == "other":
            return dtypes.RESOURCE
        raise SaveError(f"The dtype of {value.name!r} is unknown, and a .{self._format} file must state it.")

    def _buffer_of(self, value: Value, stored: StoredTensor | None) -> int:
        if weights := value.constant or value.default:
            return self._buffers.add_weights(weights)
        if stored and value.is_state:
            return self._buffers.add_stored(stored.file, stored.file.buffer(stored.record["buffer"]))
        return 0


def _shape_fields(value: Value, shape: tuple[DeclaredDim, ...] | None, old: Record) -> Record:
    if shape is None:
        return {"shape": old.get("shape") or ()}
    signature = tuple(-1 if dim is None or isinstance(dim, str) else dim for dim in shape)
    if max(signature, default=0) > _MAX_DIM:
        raise SaveError(f"{value.name!r} has the shape {list(shape)}, but the format's dims have 32 bits.")
    # LiteRT allocates at the placeholders before anyone can resize. The old sizes did work, and 1 may not.
    before = old.get("shape") or ()
    placeholders = [1 if size < 0 else size for size in (before if len(before) == len(shape) else signature)]
    return {
        "shape": tuple(placeholder if dim < 0 else dim for dim, placeholder in zip(signature, placeholders)),
        "shape_signature": signature if -1 in signature else None,
        "has_rank": True,
    }
