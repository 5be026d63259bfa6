"""A tensor's quantization record as `Quantization`, and back."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from shapestep.errors import SaveError
from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.source import StoredData, StoredTensor
from shapestep.ir import Quantization, Value
from shapestep_kernels.arrays import Array

_BLOCKWISE = "BlockwiseQuantization"
_PARAMETER_TYPES = {"scales": np.float32, "zero_points": np.int64}
_NO_TENSOR = -1


def parameter_indices(tensor: Record) -> dict[str, int]:
    """The tensors that hold this one's scales and zero points, by the field that points at them."""
    _, details = _details(tensor)
    return {field: details[field] for field in _PARAMETER_TYPES if details.get(field, _NO_TENSOR) >= 0}


def unsupported_scheme(tensor: Record) -> str | None:
    """The name of the tensor's scheme, if `Quantization` cannot express it."""
    scheme, details = _details(tensor)
    if scheme == _BLOCKWISE:
        is_along_last_axis = math.prod((details["block_shape"] or ())[:-1]) == 1
        return None if is_along_last_axis else "quantization in blocks of several axes"
    return scheme or None


def read_quantization(tensor: Record, parameters: Mapping[str, Value], name: str) -> Quantization | None:
    record, shape = tensor["quantization"], tensor["shape"] or ()
    if _details(tensor)[0] == _BLOCKWISE and not unsupported_scheme(tensor):
        return _read_blockwise(_details(tensor)[1], shape, parameters, name)
    if not record or record["scale"] is None or not record["scale"].size:
        return None
    scale = record["scale"]
    # Old converters gave a bias the axis of its weights.
    axis = record["quantized_dimension"] if len(shape) > 1 and scale.size > 1 else 0
    if scale.size > 1 and shape and not (0 <= axis < len(shape) and shape[axis] == scale.size):
        raise Malformed(f"{name!r} has {scale.size} scales for axis {axis} of the shape {list(shape)}")
    return Quantization(scale, _zero_points(record["zero_point"], scale, name), axis)


def write_quantization(value: Value, index_of: Callable[[Value], int]) -> Record | None:
    """The record for a value. `index_of` adds a tensor of parameters to the value's subgraph."""
    stored, quantization = value.native, value.quantization
    if isinstance(stored, StoredTensor) and stored.quantization is quantization:
        record: Record | None = stored.record["quantization"]
        if not record or not stored.parameters:
            return record
        scheme, details = record["details"]
        indices = {field: index_of(parameter) for field, parameter in stored.parameters.items()}
        return {**record, "details": (scheme, {**details, **indices})}
    if quantization is None:
        return None
    if quantization.block_size:
        return _write_blockwise(value, quantization, index_of)
    scale = np.ravel(quantization.scale)
    zero_point = np.broadcast_to(np.ravel(quantization.zero_point), scale.shape)
    axis = (
        quantization.axis % len(value.declared.shape or [1]) if quantization.axis < 0 else quantization.axis
    )
    return {"scale": scale, "zero_point": zero_point, "quantized_dimension": axis}


def _details(tensor: Record) -> tuple[str, Record]:
    return (tensor["quantization"] or {}).get("details") or ("", {})


def _zero_points(stored: Array | None, scale: Array, name: str) -> Array:
    if stored is None or stored.size == 0:
        return np.broadcast_to(np.int64(0), scale.shape)
    if stored.size == scale.size:
        return stored.astype(np.int64, copy=False).reshape(scale.shape)
    if stored.size == 1 or (stored == stored.flat[0]).all():
        return np.broadcast_to(np.int64(stored.flat[0]), scale.shape)
    raise Malformed(f"{name!r} has {scale.size} scales but {stored.size} zero points")


def _read_blockwise(
    details: Record, shape: tuple[int, ...], parameters: Mapping[str, Value], name: str
) -> Quantization:
    """Blocks run along the last axis, so the scales have the tensor's shape with that axis shortened."""
    arrays = {field: _parameter(value, _PARAMETER_TYPES[field]) for field, value in parameters.items()}
    block_size = details["block_shape"][-1] if details["block_shape"] else details["block_size"]
    if "scales" not in arrays or not shape or min(shape) <= 0 or block_size <= 0:
        raise Malformed(f"the blockwise quantization of {name!r} lacks its scales or its block size")
    blocks = (*shape[:-1], -(-shape[-1] // block_size))
    if arrays["scales"].size != math.prod(blocks):
        raise Malformed(f"{name!r} does not have one scale for each of its {list(blocks)} blocks")
    scale = arrays["scales"].reshape(blocks)
    return Quantization(
        scale, _zero_points(arrays.get("zero_points"), scale, name), len(shape) - 1, block_size
    )


def _parameter(value: Value, dtype: type) -> Array:
    weights = value.constant
    if weights is None or weights.dtype.kind in "Oc":
        raise Malformed(f"{value.name!r} holds blockwise parameters but is not a constant of numbers")
    stored = weights.native
    if not isinstance(stored, StoredData):
        return weights.array.astype(dtype)
    if stored.tensor["sparsity"]:
        raise Malformed(f"{value.name!r} holds blockwise parameters but is sparse")
    key = (stored.buffer.index, weights.dtype, weights.size, dtype)
    if key not in stored.file.conversions:
        with np.errstate(all="ignore"):
            stored.file.conversions[key] = weights.array.astype(dtype, copy=False)
    return stored.file.conversions[key]


def _write_blockwise(value: Value, quantization: Quantization, index_of: Callable[[Value], int]) -> Record:
    if quantization.axis not in (-1, quantization.scale.ndim - 1):
        raise SaveError(f"{value.name!r} is quantized in blocks along an axis other than its last.")
    # LiteRT's kernels read float16 scales.
    halves = quantization.scale.astype(np.float16)
    scales = halves if np.array_equal(halves, quantization.scale) else quantization.scale
    details = {
        "scales": index_of(Value.of(f"{value.name}_scales", scales)),
        "zero_points": _NO_TENSOR,
        "block_size": quantization.block_size,
    }
    if quantization.zero_point.any():
        zero_points = np.broadcast_to(quantization.zero_point, scales.shape)
        details["zero_points"] = index_of(Value.of(f"{value.name}_zero_points", zero_points, np.int32))
    return {"details": (_BLOCKWISE, details)}
