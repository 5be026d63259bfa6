"""IR to graph protos: names made unique, and each constant stored once, where all its readers see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, GraphProto, NodeProto, ValueInfoProto

from shapestep.formats.onnx.attribute_writer import write_attribute
from shapestep.formats.onnx.declared import write_declared
from shapestep.formats.onnx.graph_reader import GraphRecord, NodeRecord
from shapestep.formats.onnx.names import Namespace, dialect_of, domain_of, text
from shapestep.formats.onnx.sources import write_source
from shapestep.formats.onnx.tensor_writer import TensorWriter
from shapestep.formats.onnx.tensors import DenseRecord, SparseRecord
from shapestep.ir import Declared, Graph, Node, Value, Weights

_REWRITTEN = ("node", "input", "output", "initializer", "sparse_initializer", "value_info")


def node_to_proto(node: Node) -> NodeProto:
    """One node on its own. Its operands keep their names unless those are empty or collide."""
    proto, tensors = NodeProto(), TensorWriter()
    writer = GraphWriter({}, tensors)
    writer.reserve([*node.reads, *node.results])
    writer.node(node, proto, Namespace())
    tensors.inline()
    return proto


class GraphWriter:
    """Writes one main graph with its subgraphs."""

    def __init__(
        self, declared: Mapping[Value, Declared], tensors: TensorWriter, *, has_defaults: bool = True
    ) -> None:
        self.opsets: dict[str, int] = {}
        """A version for each dialect that was written."""
        self._declared = declared
        self._tensors = tensors
        self._has_defaults = has_defaults
        self._namespace = Namespace()
        self._names: dict[Value, str] = {}
        self._open: tuple[GraphProto, ...] = ()
        """The graphs being written, outermost first."""
        self._homes: dict[Value, tuple[GraphProto, ...]] = {}
        """For each constant, the graphs that enclose all its readers."""

    def reserve(self, values: Iterable[Value]) -> None:
        """Let these values keep their names, the earlier ones first."""
        unnamed = [value for value in dict.fromkeys(values) if value not in self._names]
        names = self._namespace.claim_all([value.name for value in unnamed])
        self._names.update((value, name) for value, name in zip(unnamed, names) if name)

    def graph(self, graph: Graph, proto: GraphProto) -> None:
        record = graph.native if isinstance(graph.native, GraphRecord) else None
        if record:
            proto.CopyFrom(record.proto)
            for field in _REWRITTEN:
                proto.ClearField(field)
        proto.name = graph.name or "graph"
        is_main, self._open = not self._open, (*self._open, proto)
        self.reserve([*graph.inputs, *(graph.outputs if is_main else ()), *graph.producers])
        for value in graph.inputs:
            self._describe(value, proto.input.add(), self._name(value))
            if value.default is not None:
                self._store(value.default, self._name(value), proto)
        node_names, outputs = Namespace(), set(graph.outputs)
        for node in graph.nodes:
            self.node(node, proto.node.add(), node_names)
        for value in graph.producers:
            if value not in outputs and (value.native is not None or self._type_of(value).dtype is not None):
                self._describe(value, proto.value_info.add(), self._name(value))
        for value in graph.outputs:
            is_own = value in graph.producers or value in graph.inputs
            name = self._use(value) if is_own or (is_main and value.constant) else self._relay(value, proto)
            self._describe(value, proto.output.add(), name)
        if record:
            self._annotate(graph, record, proto)
        self._open = self._open[:-1]
        if is_main:
            self._store_constants(outputs)

    def node(self, node: Node, proto: NodeProto, names: Namespace) -> None:
        originals: dict[str, AttributeProto] = {}
        record = node.native if isinstance(node.native, NodeRecord) else None
        if record:
            proto.CopyFrom(record.proto)
            del proto.input[:], proto.output[:], proto.attribute[:]
            if (dialect_of(proto.domain), proto.op_type) == (node.dialect, node.op):
                originals = {attribute.name: attribute for attribute in record.proto.attribute}
            else:
                proto.ClearField("overload")
        # A name that we made up on reading is not saved. Runtimes refuse two nodes of one name.
        if not (record and node.name == record.name != text(record.proto.name)):
            proto.name = node.name and names.claim(node.name)
        if node.source and not record:
            write_source(node.source, proto)
        proto.op_type = node.op
        if proto.domain != domain_of(node.dialect):
            proto.domain = domain_of(node.dialect)
        self.opsets[node.dialect] = max(node.version, self.opsets.get(node.dialect, 0))
        proto.input.extend([self._use(value) if value else "" for value in node.inputs])
        proto.output.extend([self._name(value) if value else "" for value in node.outputs])
        for key, value in node.attrs.items():
            if value is not None:
                attribute = proto.attribute.add()
                write_attribute(node, key, attribute, originals.get(key), self._tensors, self.graph)

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = self._namespace.claim(value.name or "value")
        return self._names[value]

    def _use(self, value: Value) -> str:
        if value.constant is not None and self._open:
            home = self._homes.get(value, self._open)
            self._homes[value] = tuple(old for old, new in zip(home, self._open) if old is new)
        return self._name(value)

    def _relay(self, value: Value, proto: GraphProto) -> str:
        """A subgraph may return only what it defines, so a constant or a capture needs a node."""
        name = self._namespace.claim(value.name or "value")
        if value.constant is None:
            proto.node.add(op_type="Identity", input=[self._name(value)], output=[name])
        else:
            self._fill_constant_node(value.constant, name, proto.node.add())
        self.opsets.setdefault("onnx", 0)
        return name

    def _type_of(self, value: Value) -> Declared:
        if value.constant is not None:
            return Declared(value.constant.dtype, value.constant.shape)
        return self._declared.get(value, value.declared)

    def _describe(self, value: Value, info: ValueInfoProto, name: str) -> None:
        if isinstance(value.native, ValueInfoProto):
            info.CopyFrom(value.native)
        info.name = name
        declared = self._type_of(value)
        if declared.dtype is None and value.declared.dtype is not None:
            declared = Declared(value.declared.dtype, declared.shape, declared.kind)
        if declared.dtype is not None or info.HasField("type"):
            write_declared(declared, info.type)

    def _annotate(self, graph: Graph, record: GraphRecord, proto: GraphProto) -> None:
        """Keep the annotations of tensors that are still there, and the constants that those name."""
        proto.ClearField("quantization_annotation")
        for original in record.proto.quantization_annotation:
            if tensor := graph.values.get(text(original.tensor_name)):
                note = proto.quantization_annotation.add()
                note.CopyFrom(original)
                note.tensor_name = self._name(tensor)
                for entry in note.quant_parameter_tensor_names:
                    if (parameter := record.annotated.get(entry.value)) and parameter.constant:
                        entry.value = self._use(parameter)

    def _store_constants(self, outputs: set[Value]) -> None:
        for value, home in self._homes.items():
            name, weights = self._name(value), value.constant
            assert weights is not None
            if isinstance(weights.native, SparseRecord) and not _was_initializer(weights.native, value):
                home[-1].node.insert(0, NodeProto())
                self._fill_constant_node(weights, name, home[-1].node[0])
            elif self._has_defaults:
                self._store(weights, name, home[-1])
                if value.native is not None and value not in outputs:
                    self._describe(value, home[-1].value_info.add(), name)
            else:  # Each initializer must be an input, and a subgraph's inputs are fixed by its op.
                self._store(weights, name, home[0])
                self._describe(value, home[0].input.add(), name)
        self._homes.clear()

    def _store(self, weights: Weights, name: str, proto: GraphProto) -> None:
        if isinstance(weights.native, SparseRecord):
            self._tensors.put_sparse(weights, weights.native, sparse := proto.sparse_initializer.add())
            sparse.values.name = name
        else:
            self._tensors.put(weights, dense := proto.initializer.add())
            dense.name = name

    def _fill_constant_node(self, weights: Weights, name: str, proto: NodeProto) -> None:
        key = "sparse_value" if isinstance(weights.native, SparseRecord) else "value"
        proto.op_type = "Constant"
        proto.output.append(name)
        node = Node("Constant", (), (), {key: weights})
        write_attribute(node, key, proto.attribute.add(), None, self._tensors, self.graph)


def _was_initializer(record: SparseRecord, value: Value) -> bool:
    """ONNX types a sparse initializer as sparse, but the result of a sparse Constant node as dense."""
    values = record.values.native
    return isinstance(values, DenseRecord) and values.proto.name == value.name
