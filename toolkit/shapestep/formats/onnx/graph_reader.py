"""Graph protos to IR. Every node of a model passes through here, so the common path stays short."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, ValueInfoProto

from shapestep.errors import LoadError
from shapestep.formats.onnx.declared import declared_from_proto
from shapestep.formats.onnx.names import Namespace, dialect_of, text
from shapestep.formats.onnx.sources import read_source
from shapestep.formats.onnx.tensors import decode, weights_from_proto, weights_from_sparse
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import CycleError, Declared, Graph, Node, Value, Weights, in_dependency_order
from shapestep.ir.graph import new_node
from shapestep.ir.value import new_value

MAX_NESTING = 30
"""Protobuf itself parses only a little deeper."""

_CONSTANT_DTYPES = {"value_int": np.int64, "value_float": np.float32, "value_string": object}
_ATTRIBUTE_FIELDS = {
    "f": AttributeProto.FLOAT,
    "i": AttributeProto.INT,
    "s": AttributeProto.STRING,
    "t": AttributeProto.TENSOR,
    "g": AttributeProto.GRAPH,
    "floats": AttributeProto.FLOATS,
    "ints": AttributeProto.INTS,
    "strings": AttributeProto.STRINGS,
}

_LARGEST_SHARED_CONSTANT = 16
_SHAREABLE_TYPES = {AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.STRING}


class NodeRecord(NamedTuple):
    """The `native` of a node."""

    proto: NodeProto
    name: str
    """The unique name that we gave it, which tells a writer whether it was renamed since."""


class GraphRecord(NamedTuple):
    """The `native` of a graph."""

    proto: GraphProto
    annotated: Mapping[str, Value]
    """The values that its quantization annotations name."""


class NameScope(dict[str, Value | None]):
    """Values by their name in the file. The empty name is an absent operand."""

    def __init__(self, outer: NameScope | None, infos: Iterable[ValueInfoProto] = ()) -> None:
        super().__init__({"": None})
        self.outer = outer
        self.depth: int = outer.depth + 1 if outer is not None else 0
        self.infos = {info.name: info for info in infos}

    def __missing__(self, name: str) -> Value | None:
        if self.outer is None:
            raise KeyError(name)
        return self.outer[name]

    def define(self, name: str, constant: Weights | None = None) -> Value | None:
        if not name:
            return None
        info = self.infos.get(name)
        if constant is not None:
            value = new_value(text(name), _declared_as(constant.dtype, constant.shape), constant, native=info)
        elif info is None:
            value = new_value(text(name))
        else:
            value = new_value(text(name), declared_from_proto(info.type), native=info)
        return self.add(name, value)

    def add(self, name: str, value: Value) -> Value:
        if name in self:
            raise LoadError(
                f"The value {name!r} is defined twice. Each needs a name of its own."
                if name
                else "A graph input has no name."
            )
        self[name] = value
        return value

    def result(self, name: str) -> Value:
        try:
            value = self[name]
        except KeyError:
            value = None
        if value is None:
            raise LoadError(f"Nothing produces the output {name!r}. Add its node or remove the output.")
        return value


class OnnxGraphReader:
    """Reads one main graph or one function body, with its subgraphs."""

    def __init__(self, opsets: Mapping[str, int], files: WeightFiles, *, has_defaults: bool = True) -> None:
        self._opsets = opsets
        self._files = files
        self._has_defaults = has_defaults
        self._node_names = Namespace()
        self._arguments: Mapping[str, Any] = {}
        self._known_attributes: dict[tuple[bytes, ...], Mapping[str, Any]] = {}

    def graph(
        self,
        proto: GraphProto,
        outer: NameScope | None = None,
        raw_data: Mapping[int, Callable[[], memoryview]] | None = None,
    ) -> Graph:
        """`raw_data` has the data that was left in the file, by the index of its initializer."""
        typed_outputs = (info for info in proto.output if info.HasField("type"))
        scope = NameScope(outer, [*proto.value_info, *typed_outputs])
        if scope.depth > MAX_NESTING:
            raise LoadError(f"Subgraphs are nested more than {MAX_NESTING} deep, which is the limit.")
        initializers = self._initializers(proto, raw_data or {})
        inputs = []
        for info in proto.input:
            if self._has_defaults or info.name not in initializers:
                inputs.append(scope.add(info.name, _input(info, initializers.pop(info.name, None))))
        for name, weights in initializers.items():
            scope.define(name, weights)
        nodes = self._nodes(proto.node[:], scope)
        outputs = tuple(scope.result(info.name) for info in proto.output)
        record = GraphRecord(proto, _annotated(proto, scope))
        return Graph(nodes, tuple(inputs), outputs, text(proto.name), record)

    def body(self, proto: FunctionProto, call: Node) -> Graph:
        """A function's body for one call. An input that the call leaves out is absent inside."""
        if len(call.inputs) > len(proto.input) or len(call.outputs) > len(proto.output):
            raise LoadError(
                f"{call.label} has {len(call.inputs)} inputs and {len(call.outputs)} outputs, "
                f"but its function has only {len(proto.input)} and {len(proto.output)}."
            )
        scope = NameScope(None, proto.value_info)
        self._arguments = {**self._attributes(proto.attribute_proto, scope), **call.attrs}
        inputs = []
        for name, given in zip(proto.input, call.inputs):
            inputs.append((given and scope.define(name)) or Value(text(name)))
        for name in proto.input:
            scope.setdefault(name, None)
        nodes = self._nodes(proto.node[:], scope)
        return Graph(nodes, tuple(inputs), tuple(map(scope.result, proto.output)), text(proto.name))

    def _initializers(
        self, proto: GraphProto, raw_data: Mapping[int, Callable[[], memoryview]]
    ) -> dict[str, Weights]:
        dense = [
            (tensor.name, weights_from_proto(tensor, self._files, raw_data.get(index)))
            for index, tensor in enumerate(proto.initializer)
        ]
        sparse = [(t.values.name, weights_from_sparse(t, self._files)) for t in proto.sparse_initializer]
        initializers: dict[str, Weights] = {}
        for name, weights in dense + sparse:
            if initializers.setdefault(name, weights) is not weights:
                raise LoadError(f"The initializer {name!r} is defined twice. Remove or rename one.")
        return initializers

    def _nodes(self, protos: Sequence[NodeProto], scope: NameScope) -> tuple[Node, ...]:
        """Define all results first, so that a node can read one that comes later in the file."""
        found = []
        for proto in protos:
            op, dialect = _op_and_dialect(proto.op_type, proto.domain)
            if op == "Constant" and dialect == "onnx":
                self._define_constant(proto, scope)
            else:
                found.append((proto, op, dialect, tuple(map(scope.define, proto.output[:]))))
        names = self._node_names.claim_all([text(entry[0].name) for entry in found])
        to_come = {value for entry in found for value in entry[3] if value is not None}
        nodes: list[Node] = []
        no_attrs: Mapping[str, Any] = {}
        is_sorted = True
        for name, (proto, op, dialect, outputs) in zip(names, found):
            name = name or self._node_names.claim(text(proto.name) or f"{op}_{len(nodes)}")
            try:
                inputs = tuple(map(scope.__getitem__, proto.input[:]))
            except KeyError as missing:
                raise LoadError(
                    f"{op} {name!r} reads {missing.args[0]!r}, which no input, initializer or node provides."
                ) from None
            attrs = self._shared_attributes(listed[:], scope) if (listed := proto.attribute) else no_attrs
            version = self._opsets.get(dialect, 0)
            record, source = NodeRecord(proto, name), read_source(proto) if proto.metadata_props else None
            node = new_node(op, inputs, outputs, attrs, name, dialect, version, "", record, source=source)
            is_sorted = is_sorted and to_come.isdisjoint(node.reads if attrs else inputs)
            to_come.difference_update(outputs)
            nodes.append(node)
        try:
            return tuple(nodes) if is_sorted else in_dependency_order(nodes)
        except CycleError as cycle:
            raise LoadError(f"The graph has a cycle: {cycle}. ONNX repeats only by Loop or Scan.") from None

    def _define_constant(self, proto: NodeProto, scope: NameScope) -> None:
        outputs = proto.output[:]
        attrs = self._shared_attributes(proto.attribute[:], scope)
        weights = [*filter(None, map(_constant, attrs, attrs.values()))]
        if len(weights) != 1 or len(outputs) != 1:
            name = proto.name or next(iter(outputs), "")
            raise LoadError(f"Constant {name!r} must have exactly one value and one output.")
        scope.define(outputs[0], weights[0])

    def _shared_attributes(self, protos: Sequence[AttributeProto], scope: NameScope) -> Mapping[str, Any]:
        """A model repeats a few attributes and constants many times. Those become one object."""
        if self._arguments or not all(map(_is_shareable, protos)):
            return self._attributes(protos, scope)
        key = tuple([proto.SerializeToString() for proto in protos])
        if (attrs := self._known_attributes.get(key)) is None:
            attrs = self._known_attributes[key] = self._attributes(protos, scope)
        return attrs

    def _attributes(self, protos: Iterable[AttributeProto], scope: NameScope) -> dict[str, Any]:
        attrs = {}
        for proto in protos:
            if reference := proto.ref_attr_name:
                value = self._arguments.get(reference)
            else:
                value = self._attribute(proto, scope)
            if value is not None:
                attrs[text(proto.name)] = value
        return attrs

    def _attribute(self, proto: AttributeProto, scope: NameScope) -> object:
        match proto.type or _type_by_content(proto):
            case AttributeProto.INT:
                return proto.i
            case AttributeProto.INTS:
                return tuple(proto.ints[:])
            case AttributeProto.TENSOR:
                return weights_from_proto(proto.t, self._files)
            case AttributeProto.FLOAT:
                return proto.f
            case AttributeProto.STRING:
                return decode(proto.s)
            case AttributeProto.GRAPH:
                return self.graph(proto.g, scope)
            case AttributeProto.FLOATS:
                return tuple(proto.floats[:])
            case AttributeProto.STRINGS:
                return tuple(map(decode, proto.strings))
            case AttributeProto.TENSORS:
                return tuple(weights_from_proto(tensor, self._files) for tensor in proto.tensors)
            case AttributeProto.GRAPHS:
                return tuple(self.graph(graph, scope) for graph in proto.graphs)
            case AttributeProto.SPARSE_TENSOR:
                return weights_from_sparse(proto.sparse_tensor, self._files)
            case AttributeProto.SPARSE_TENSORS:
                return tuple(weights_from_sparse(tensor, self._files) for tensor in proto.sparse_tensors)
            case AttributeProto.TYPE_PROTO:
                return declared_from_proto(proto.tp)
            case AttributeProto.TYPE_PROTOS:
                return tuple(map(declared_from_proto, proto.type_protos))
        return None


def _is_shareable(proto: AttributeProto) -> bool:
    """Whether an attribute is small, and means the same in every scope."""
    if (kind := proto.type) == AttributeProto.TENSOR:
        return math.prod(proto.t.dims[:]) <= _LARGEST_SHARED_CONSTANT
    return kind in _SHAREABLE_TYPES


@lru_cache(maxsize=1024)
def _op_and_dialect(op: str, domain: str) -> tuple[str, str]:
    """Cached, so that all nodes of an op share one string."""
    return text(op), dialect_of(domain)


_declared_as = lru_cache(maxsize=1024)(Declared)


def _type_by_content(proto: AttributeProto) -> int | None:
    """The oldest files do not state an attribute's type."""
    filled = (field.name for field, _ in proto.ListFields())
    return next((_ATTRIBUTE_FIELDS[name] for name in filled if name in _ATTRIBUTE_FIELDS), None)


def _input(info: ValueInfoProto, default: Weights | None) -> Value:
    declared = declared_from_proto(info.type)
    if default is not None and declared.dtype is None:
        declared = Declared(default.dtype, declared.shape)
    return Value(text(info.name), declared, default=default, native=info)


def _constant(key: str, value: Any) -> Weights | None:
    """What one attribute of a Constant node makes it hold."""
    if isinstance(value, Weights):
        return value
    dtype = _CONSTANT_DTYPES.get(key.removesuffix("s"))
    items = value if isinstance(value, tuple) else (value,)
    allowed = str if dtype is object else int if dtype is np.int64 else int | float
    return Weights.of(value, dtype) if dtype and all(isinstance(item, allowed) for item in items) else None


def _annotated(proto: GraphProto, scope: NameScope) -> dict[str, Value]:
    names = (
        name
        for note in proto.quantization_annotation
        for name in (note.tensor_name, *(entry.value for entry in note.quant_parameter_tensor_names))
    )
    return {name: value for name in names if (value := scope.get(name))}
