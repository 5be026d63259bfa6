"""Type protos to `Declared` and back."""

import re
from functools import lru_cache

from onnx import TensorShapeProto, TypeProto

from shapestep.formats.onnx.dtypes import DTYPES, code_from_dtype
from shapestep.formats.onnx.names import text
from shapestep.ir import Declared, DeclaredDim

# Unrelated dims share these, so they name nothing. tf2onnx's numbered unk__12 is a real name.
_PLACEHOLDER = re.compile(r"\s*(|\?+|\*|-\d*|_|none|null|nan|unk|unknown|dyn|dynamic)\s*", re.IGNORECASE)


def declared_from_proto(proto: TypeProto) -> Declared:
    return _parsed(proto.SerializeToString())


@lru_cache(maxsize=4096)
def _parsed(serialized: bytes) -> Declared:
    """A model repeats a few types many times, and serializing one is cheaper than walking it."""
    proto = TypeProto.FromString(serialized)
    if optional := proto.HasField("optional_type"):
        proto = proto.optional_type.elem_type
    if sequence := proto.HasField("sequence_type"):
        proto = proto.sequence_type.elem_type
    if proto.WhichOneof("value") not in ("tensor_type", None):
        return Declared(kind="other")
    tensor = proto.tensor_type
    dtype = DTYPES.get(tensor.elem_type)
    shape = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
    if optional:
        return Declared(dtype, shape, "optional sequence" if sequence else "optional")
    return Declared(dtype, shape, "sequence" if sequence else "tensor")


def _dim(proto: TensorShapeProto.Dimension) -> DeclaredDim:
    if proto.HasField("dim_value"):
        return proto.dim_value if proto.dim_value >= 0 else None
    name = text(proto.dim_param)
    return None if _PLACEHOLDER.fullmatch(name) else name


def write_declared(declared: Declared, proto: TypeProto) -> None:
    """Make `proto` say `declared`, keeping what that cannot express, such as denotations and map types."""
    if declared.kind == "other" or declared == declared_from_proto(proto):
        return
    if declared.kind.startswith("optional"):
        proto = proto.optional_type.elem_type
    if declared.kind.endswith("sequence"):
        proto = proto.sequence_type.elem_type
    tensor = proto.tensor_type
    if declared.dtype is not None:
        tensor.elem_type = code_from_dtype(declared.dtype)
    if declared.shape is None:
        tensor.ClearField("shape")
    else:
        _write_shape(declared.shape, tensor.shape)


def _write_shape(shape: tuple[DeclaredDim, ...], proto: TensorShapeProto) -> None:
    proto.SetInParent()
    if len(proto.dim) != len(shape):
        del proto.dim[:]
        for _ in shape:
            proto.dim.add()
    for dim, entry in zip(shape, proto.dim):
        if dim is None:
            entry.ClearField("value")
        elif isinstance(dim, str):
            entry.dim_param = dim
        else:
            entry.dim_value = dim
