"""A tensor's stored data as lazy `Weights`."""

import math
from collections.abc import Callable
from functools import partial

from shapestep.errors import LoadError, UnsupportedError
from shapestep.formats.lite import dtypes
from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.quantization import unsupported_scheme
from shapestep.formats.lite.source import File, StoredData, item, text
from shapestep.formats.lite.sparse import densify
from shapestep.ir import Weights
from shapestep_kernels.arrays import Array, DType

_MAX_ELEMENTS = 2**56


def read_weights(file: File, tensor: Record, dtype: DType, name: str) -> Weights:
    """The size of the data is checked now; its bytes are not touched until someone asks for them."""
    shape = tensor["shape"] or ()
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise Malformed(f"the constant {name!r} has an impossible shape")
    stored = StoredData(file, file.buffer(tensor["buffer"]), tensor)
    is_external = bool(tensor.get("external_buffer"))
    needed = dtypes.stored_size(dtype, math.prod(shape))
    read: Callable[[], Array]
    if coding := _unsupported_coding(file, tensor):
        read = partial(_refuse, name, coding)
    elif is_external:
        read = partial(
            _decoded,
            _external(file, tensor["external_buffer"], needed),
            dtype,
            shape,
        )
    elif tensor["sparsity"]:
        read = partial(_read_sparse, stored, dtype, shape)
    elif len(stored.buffer.data) < needed:
        raise Malformed(
            f"the constant {name!r} has {len(stored.buffer.data):,} bytes, "
            f"where {dtype}{list(shape)} needs {needed:,}"
        )
    else:
        read = partial(_decoded, lambda: stored.buffer.data[:], dtype, shape)
    native, is_sparse = None if is_external else stored, bool(stored.tensor["sparsity"])
    return Weights(dtype, shape, partial(_checked, read, file, name), native, is_sparse=is_sparse)


def _unsupported_coding(file: File, tensor: Record) -> str | None:
    if dtypes.dtype_of(tensor["type"], file.format) is None:
        return dtypes.type_name(tensor["type"])
    if tensor.get("compression_type"):
        return "Huffman compression"
    return unsupported_scheme(tensor)


def _refuse(name: str, coding: str) -> Array:
    raise UnsupportedError(
        f"The constant {name!r} is stored with {coding}, which shapestep cannot decode. "
        "Shapes and drawing still work; to run the model, export it without that."
    )


def _checked(read: Callable[[], Array], file: File, name: str) -> Array:
    try:
        return read()
    except Malformed as fault:
        raise LoadError(f"Cannot read the constant {name!r} of {file.name}: {fault}.") from None


def _read_sparse(stored: StoredData, dtype: DType, shape: tuple[int, ...]) -> Array:
    if dtype.kind == "O":
        raise Malformed("strings cannot be sparse")
    data = stored.buffer.data[:]
    elements = dtypes.from_bytes(data, dtype, (dtypes.capacity(dtype, len(data)),))
    return densify(elements, shape, stored.tensor["sparsity"])


def _decoded(read: Callable[[], memoryview], dtype: DType, shape: tuple[int, ...]) -> Array:
    return dtypes.from_bytes(read(), dtype, shape)


def _external(file: File, key: int, size: int) -> Callable[[], memoryview]:
    """How to read a constant that TFLite keeps in another file."""
    buffer = file.external_buffers.get(key)
    if buffer is None:
        raise Malformed(f"there is no external buffer {key}")
    if (packing := text(buffer["packing"])) not in ("", "unpacked"):
        return partial(_refuse_packing, packing)
    location = text(item(file.model["external_buffer_groups"], buffer["group"], "buffer group")["name"])
    if buffer["length"] < size:
        raise Malformed(f"a constant's part of {location!r} is too short for its shape")
    return file.weight_files.locate(location, buffer["offset"], buffer["length"])


def _refuse_packing(packing: str) -> memoryview:
    raise Malformed(f"it is packed as {packing!r}, which only its own runtime can read")
