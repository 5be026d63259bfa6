"""The tensors of one subgraph as values."""

from collections.abc import Sequence

import numpy as np

from shapestep.formats.limits import MAX_RANK
from shapestep.formats.lite import dtypes
from shapestep.formats.lite.constants import read_weights
from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.quantization import parameter_indices, read_quantization
from shapestep.formats.lite.source import File, StoredTensor, item
from shapestep.ir import Declared, Value
from shapestep_kernels.arrays import DType


def read_tensors(file: File, subgraph: Record, names: Sequence[str], *, is_entry: bool) -> list[Value]:
    """One value for each tensor. `is_entry` says that a user, not an op, feeds the subgraph's inputs."""
    tensors = subgraph["tensors"] or []
    inputs = set(subgraph["inputs"] or ())
    produced = {index for operator in subgraph["operators"] or () for index in operator["outputs"] or ()}
    values: dict[int, Value] = {}
    # Tensors of blockwise scales are read before those that they scale.
    for index in sorted(range(len(tensors)), key=lambda index: bool(parameter_indices(tensors[index]))):
        tensor, name = tensors[index], names[index]
        if len(tensor["shape"] or ()) > MAX_RANK:
            raise Malformed(f"the tensor {name!r} has more than {MAX_RANK} axes")
        parameters = _parameters(tensor, tensors, values, name)
        quantization = read_quantization(tensor, parameters, name)
        has_data = bool(
            file.buffer(tensor["buffer"]).data or tensor.get("external_buffer") or tensor["sparsity"]
        )
        is_empty = 0 in (tensor["shape"] or ()) and index not in inputs
        weights = None
        if (has_data or is_empty) and index not in produced and not tensor["is_variable"]:
            weights = read_weights(file, tensor, presented_dtype(file, tensor), name)
        is_constant = weights is not None and index not in inputs
        values[index] = Value(
            name,
            _declared(file, tensor, is_constant=is_constant, is_fed=is_entry and index in inputs),
            constant=weights if is_constant else None,
            default=None if is_constant else weights,
            quantization=quantization,
            is_state=tensor["is_variable"],
            native=StoredTensor(file, index, tensor, name, quantization, parameters),
        )
    return [values[index] for index in range(len(tensors))]


def presented_dtype(file: File, tensor: Record) -> DType:
    """The block types that NumPy lacks stand for reals, so they pass for float32."""
    dtype = dtypes.dtype_of(tensor["type"], file.format)
    if dtype is None:
        return np.dtype(object if tensor["type"] in dtypes.HANDLE_TYPES else np.float32)
    return dtype


def _parameters(
    tensor: Record, tensors: list[Record], values: dict[int, Value], name: str
) -> dict[str, Value]:
    indices = parameter_indices(tensor)
    if any(parameter_indices(item(tensors, index, "tensor")) for index in indices.values()):
        raise Malformed(f"the scales of {name!r} are themselves quantized in blocks")
    return {field: values[index] for field, index in indices.items()}


def _declared(file: File, tensor: Record, *, is_constant: bool, is_fed: bool) -> Declared:
    if tensor["type"] in dtypes.HANDLE_TYPES:
        return Declared(kind="other")
    dtype, shape, signature = presented_dtype(file, tensor), tensor["shape"] or (), tensor["shape_signature"]
    if is_constant:
        return Declared(dtype, shape)
    if not shape:
        # An empty shape is a scalar or an unknown rank. A file that marks no rank at all is older than
        # unranked inputs; for any other tensor, claiming nothing is safe because inference finds the rank.
        is_scalar = tensor["has_rank"] or tensor["is_variable"] or (is_fed and not file.marks_ranks)
        return Declared(dtype, () if is_scalar and not signature else None)
    if len(signature or ()) != len(shape):
        signature = shape
    return Declared(
        dtype, tuple(None if min(size, mark) < 0 else size for size, mark in zip(shape, signature))
    )
