"""Plain Python values to attribute protos."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, defs

from shapestep.errors import SaveError
from shapestep.formats.onnx.declared import write_declared
from shapestep.formats.onnx.names import domain_of, text
from shapestep.formats.onnx.tensor_writer import TensorWriter
from shapestep.formats.onnx.tensors import SparseRecord, encode
from shapestep.ir import Declared, Graph, Node, Weights

_Type = AttributeProto.AttributeType
_LISTS = {
    AttributeProto.INT: AttributeProto.INTS,
    AttributeProto.FLOAT: AttributeProto.FLOATS,
    AttributeProto.STRING: AttributeProto.STRINGS,
    AttributeProto.TENSOR: AttributeProto.TENSORS,
    AttributeProto.SPARSE_TENSOR: AttributeProto.SPARSE_TENSORS,
    AttributeProto.GRAPH: AttributeProto.GRAPHS,
    AttributeProto.TYPE_PROTO: AttributeProto.TYPE_PROTOS,
}
_ELEMENTS: dict[int, int] = {plural: single for single, plural in _LISTS.items()}


def write_attribute(
    node: Node,
    key: str,
    proto: AttributeProto,
    original: AttributeProto | None,
    tensors: TensorWriter,
    write_graph: Callable[[Graph, GraphProto], None],
) -> None:
    """Fill in `proto`. The type that the file or the op's schema gives settles what the value leaves open."""
    value = node.attrs[key]
    is_list = isinstance(value, tuple | list)
    items = list(value) if is_list else [value]
    stated = (original and original.type) or _schema_types(node.dialect, node.op, node.version).get(key, 0)
    element = _element_type(items, _ELEMENTS.get(stated, stated))
    if element is None:
        raise SaveError(f"ONNX cannot hold {value!r:.80}, the attribute {key!r} of {node.label}.")
    proto.name, proto.type = key, _LISTS[element] if is_list else element
    if original and original.doc_string:
        proto.doc_string = text(original.doc_string)
    match proto.type:
        case AttributeProto.INT:
            proto.i = int(value)
        case AttributeProto.FLOAT:
            proto.f = float(value)
        case AttributeProto.STRING:
            proto.s = encode(value)
        case AttributeProto.INTS:
            proto.ints.extend(map(int, items))
        case AttributeProto.FLOATS:
            proto.floats.extend(map(float, items))
        case AttributeProto.STRINGS:
            proto.strings.extend(map(encode, items))
        case AttributeProto.TENSOR | AttributeProto.TENSORS:
            for item in items:
                weights = item if isinstance(item, Weights) else Weights.of(item)
                tensors.put(weights, proto.tensors.add() if is_list else proto.t)
        case AttributeProto.SPARSE_TENSOR | AttributeProto.SPARSE_TENSORS:
            for item in items:
                tensors.put_sparse(
                    item, item.native, proto.sparse_tensors.add() if is_list else proto.sparse_tensor
                )
        case AttributeProto.GRAPH | AttributeProto.GRAPHS:
            for item in items:
                write_graph(item, proto.graphs.add() if is_list else proto.g)
        case _:
            _write_types(items, proto, original or AttributeProto())


def _write_types(items: list[Declared], proto: AttributeProto, original: AttributeProto) -> None:
    """Start from the original, since `Declared` cannot describe a map."""
    originals = [original.tp] if original.HasField("tp") else original.type_protos[:]
    for index, item in enumerate(items):
        target = proto.type_protos.add() if proto.type == AttributeProto.TYPE_PROTOS else proto.tp
        if index < len(originals):
            target.CopyFrom(originals[index])
        write_declared(item, target)


def _element_type(items: list[Any], stated: int) -> _Type | None:
    def all_are(*kinds: type) -> bool:
        return all(isinstance(item, kinds) for item in items)

    if not items:
        return next((single for single in _LISTS if single == stated), AttributeProto.INT)
    if all_are(int, Integral, np.bool_):
        return AttributeProto.FLOAT if stated == AttributeProto.FLOAT else AttributeProto.INT
    if all_are(float, Real):
        return AttributeProto.FLOAT
    if all_are(str, bytes):
        return AttributeProto.STRING
    if all_are(Weights) and stated == AttributeProto.SPARSE_TENSOR:
        is_sparse = all(isinstance(item.native, SparseRecord) for item in items)
        return AttributeProto.SPARSE_TENSOR if is_sparse else None
    if all_are(Weights, np.ndarray):
        return AttributeProto.TENSOR
    if all_are(Graph):
        return AttributeProto.GRAPH
    return AttributeProto.TYPE_PROTO if all_are(Declared) else None


@cache
def _schema_types(dialect: str, op: str, version: int) -> dict[str, int]:
    latest = defs.onnx_opset_version()
    try:
        schema = defs.get_schema(op, version if 0 < version < latest else latest, domain_of(dialect))
    except defs.SchemaError:
        return {}
    attributes: dict[str, Any] = schema.attributes  # The stubs do not know that AttrType is a number.
    return {name: int(attribute.type) for name, attribute in attributes.items()}
