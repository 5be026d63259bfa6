"""A `Module` to an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from google.protobuf.message import EncodeError, Message
from onnx import FunctionProto, ModelProto, TensorProto, defs, helper, serialization

from shapestep.errors import SaveError
from shapestep.formats.atomic import atomic_write
from shapestep.formats.onnx.functions import called_from, nested_nodes
from shapestep.formats.onnx.graph_writer import GraphWriter
from shapestep.formats.onnx.names import dialect_of, domain_of
from shapestep.formats.onnx.reader import FIRST_IR_WITH_DEFAULTS, ModelRecord
from shapestep.formats.onnx.tensor_writer import TensorWriter
from shapestep.formats.onnx.tensors import weights_from_proto
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import Declared, Module, Value

MAX_INLINE_BYTES = (1 << 31) - (1 << 20)
"""Protobuf's limit on a message, less room for the length of each tensor."""

_FIRST_IR_WITH_OPSETS = 3
_NOTES = {"doc_string", "metadata_props", "training_info", "denotation", "dimension_denotation"}


def write(module: Module, path: Path, declared: Mapping[Value, Declared], external_data: bool | None) -> None:
    proto, tensors = _model(module, declared)
    files = weight_files(module)
    if Path(os.path.realpath(path)) in files.paths:
        raise SaveError(f"{str(path)!r} holds the weights of the loaded model. Choose another name.")
    if external_data is None:
        external_data = bool(files) or not _fits(proto, tensors)
    is_external = external_data and tensors.waiting_bytes > 0
    if not is_external:
        _inline(proto, tensors)
    with tensors.external(path) if is_external else nullcontext(), atomic_write(path) as file:
        file.write(_serialized(proto, path.suffix))


def to_bytes(module: Module, declared: Mapping[Value, Declared]) -> bytes:
    proto, tensors = _model(module, declared)
    _inline(proto, tensors)
    return _serialized(proto, ".onnx")


def to_bare_bytes(module: Module, declared: Mapping[Value, Declared]) -> bytes:
    """As `to_bytes`, without notes and metadata."""
    proto, tensors = _model(module, declared)
    _inline(proto, tensors)
    pending: list[Message] = [proto]
    while pending:
        message = pending.pop()
        for field in message.DESCRIPTOR.fields:
            if field.name in _NOTES:
                message.ClearField(field.name)
            elif field.message_type is not None:
                inner = getattr(message, field.name)
                is_single = hasattr(inner, "DESCRIPTOR")
                pending += [inner] * message.HasField(field.name) if is_single else inner
    return proto.SerializeToString()


def weight_files(module: Module) -> WeightFiles:
    return module.native.files if isinstance(module.native, ModelRecord) else WeightFiles()


def _fits(proto: ModelProto, tensors: TensorWriter) -> bool:
    return proto.ByteSize() + tensors.waiting_bytes <= MAX_INLINE_BYTES


def _inline(proto: ModelProto, tensors: TensorWriter) -> None:
    if not _fits(proto, tensors):
        raise SaveError("The model is over the 2 GB that one ONNX file holds. Save it with external data.")
    tensors.inline()


def _serialized(proto: ModelProto, suffix: str) -> bytes:
    """Binary, unless the suffix is one that `onnx.load` takes for a text format."""
    encoding = serialization.registry.get_format_from_file_extension(suffix) or "protobuf"
    try:
        serialized: bytes = serialization.registry.get(encoding).serialize_proto(proto)
    except (EncodeError, ValueError) as error:
        raise SaveError(f"The model cannot be written as {encoding}: {error}") from None
    return serialized


def _model(module: Module, declared: Mapping[Value, Declared]) -> tuple[ModelProto, TensorWriter]:
    """The whole model but for the data of its large tensors."""
    if dangling := module.graph.captures:
        raise SaveError(f"Nothing produces {dangling[0].name!r}. Make it an input or a constant.")
    proto, tensors = ModelProto(), TensorWriter()
    if isinstance(module.native, ModelRecord):
        proto.CopyFrom(module.native.proto)
        proto.ClearField("graph")
        proto.ClearField("functions")
    else:
        proto.producer_name = "shapestep"
    has_defaults = not 0 < proto.ir_version < FIRST_IR_WITH_DEFAULTS
    writer = GraphWriter(declared, tensors, has_defaults=has_defaults)
    writer.graph(module.graph, proto.graph)
    _write_functions(module, proto, tensors)
    if not 0 < proto.ir_version < _FIRST_IR_WITH_OPSETS or proto.opset_import:
        _write_opsets({**writer.opsets, **module.opsets}, proto)
    if not proto.ir_version:
        needed = helper.find_min_ir_version_for(proto.opset_import, ignore_unknown=True)
        proto.ir_version = max(needed, FIRST_IR_WITH_DEFAULTS)
    return proto, tensors


def _write_opsets(opsets: Mapping[str, int], proto: ModelProto) -> None:
    """Inlined functions and rewrites can bring dialects that the file did not import."""
    entries = {dialect_of(entry.domain): entry for entry in proto.opset_import}
    for dialect, version in (opsets or {"onnx": 0}).items():
        entry = entries.get(dialect) or proto.opset_import.add()
        entry.domain = domain_of(dialect)
        entry.version = version or (defs.onnx_opset_version() if dialect == "onnx" else 1)


def _write_functions(module: Module, proto: ModelProto, tensors: TensorWriter) -> None:
    known: list[FunctionProto] = []
    for function in module.functions.values():
        known.extend(function.native if isinstance(function.native, tuple) else ())
    if not known:
        return
    roots = [proto.graph, *(g for info in proto.training_info for g in (info.initialization, info.algorithm))]
    proto.functions.extend(called_from([node for graph in roots for node in graph.node], known))
    # Bodies are copied as they were, but their external data must move with the model.
    for node in nested_nodes(node for function in proto.functions for node in function.node):
        for attribute in node.attribute:
            for tensor in (attribute.t, *attribute.tensors, *attribute.g.initializer):
                if tensor.data_location == TensorProto.EXTERNAL:
                    original = TensorProto.FromString(tensor.SerializeToString())
                    tensors.put(weights_from_proto(original, weight_files(module)), tensor)
