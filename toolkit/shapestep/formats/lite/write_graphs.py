"""Graphs as subgraphs, and their nodes as operators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapestep.errors import SaveError
from shapestep.formats.lite import dtypes
from shapestep.formats.lite.custom import write_custom_options
from shapestep.formats.lite.encode import Outside, encode
from shapestep.formats.lite.format import LiteFormat
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.opcodes import CUSTOM, is_unedited, operator_code, stored_operator, version_of
from shapestep.formats.lite.options import UNIONS, renumber_subgraphs, write_options
from shapestep.formats.lite.reader import ABSENT
from shapestep.formats.lite.schema import subgraph_table
from shapestep.formats.lite.source import Buffer, File, StoredData, StoredSubgraph
from shapestep.formats.lite.sparse import dense_layout
from shapestep.formats.lite.write_tensors import Buffers, Tensors
from shapestep.ir import Declared, Graph, Node, Value, Weights


@dataclass(frozen=True, eq=False)
class Written:
    """A subgraph of the new file."""

    graph: Graph
    record: Record
    tensors: Tensors
    callers: Sequence[Record]
    """Its operators that call subgraphs."""


class Subgraphs:
    """The subgraphs of the new file, with the operator codes and buffers that they need."""

    def __init__(
        self, file: File, format: LiteFormat, shared: set[int], *, keep_unused_tensors: bool
    ) -> None:
        self.buffers = Buffers()
        self.codes: list[Record] = []
        self.written: list[Written] = []
        self._file = file
        self._format, self._has_op_versions = format.name, format.has_op_versions
        self._shared = shared
        self._keep_unused_tensors = keep_unused_tensors
        self._code_indices: dict[tuple[object, ...], int] = {}
        self._copies: dict[tuple[int, bytes], int] = {}
        self._recoded: dict[Value, Value] = {}

    def add(self, graph: Graph, declared: Mapping[Value, Declared]) -> int:
        """Write a graph and all that it calls. Returns its place in `written`."""
        written, place = self._write(graph, declared), len(self.written)
        if isinstance(graph.native, StoredSubgraph) and graph.native.index in self._shared:
            # The reader made a copy for each call. Those that are still alike become one again.
            content = b"".join(encode(written.record, subgraph_table(self._format)))
            place = self._copies.setdefault((graph.native.index, content), place)
        if place == len(self.written):
            self.written.append(written)
        return place

    def arrange(self, first: int) -> dict[int, int]:
        """Number the subgraphs in the file's old order. Returns each one's number, by its place."""

        def rank(place: int) -> tuple[bool, float]:
            return place != first, getattr(self.written[place].graph.native, "index", float("inf"))

        numbers = {place: number for number, place in enumerate(sorted(range(len(self.written)), key=rank))}
        for written in self.written:
            for operator in written.callers:
                renumber_subgraphs(operator, numbers)
        return numbers

    def _write(self, graph: Graph, declared: Mapping[Value, Declared]) -> Written:
        if graph.captures:
            raise SaveError(
                f"The graph {graph.name!r} uses {graph.captures[0].name!r}, which it neither takes "
                f"nor produces. A subgraph of a .{self._format} file cannot use the values around it."
            )
        stored = graph.native if isinstance(graph.native, StoredSubgraph) else None
        nodes = [self._with_readable_constants(node) for node in graph.nodes]
        outputs = [self._coded(value, sparse=False) for value in graph.outputs]
        unused = stored.values if stored and self._keep_unused_tensors else ()
        values = (*graph.inputs, *(value for node in nodes for value in _operands(node)), *outputs, *unused)
        tensors = Tensors(values, declared, self.buffers, self._format)
        operators = [self._operator(node, tensors, declared) for node in nodes]
        record = {
            **(stored.record if stored else {}),
            "tensors": tensors.records(),
            "inputs": list(map(tensors.index_of, graph.inputs)),
            "outputs": list(map(tensors.index_of, outputs)),
            "operators": operators,
            "name": graph.name.encode(errors="replace") or None,
        }
        return Written(
            graph, record, tensors, [record for node, record in zip(nodes, operators) if node.subgraphs]
        )

    def _with_readable_constants(self, node: Node) -> Node:
        """Sparse data looks dense in the IR, so a rewrite may have given an op the kind that it rejects."""
        stored = stored_operator(node)
        inputs = list(node.inputs)
        for at, value in enumerate(inputs):
            if value and value.constant:
                was_sparse = stored is not None and at in stored.sparse_inputs and _is_sparse(value.constant)
                inputs[at] = self._coded(value, sparse=was_sparse or node.op == "DENSIFY")
        return node if tuple(inputs) == node.inputs else replace(node, inputs=tuple(inputs))

    def _coded(self, value: Value, *, sparse: bool) -> Value:
        weights = value.constant
        if weights is None or _is_sparse(weights) == sparse:
            return value
        if value not in self._recoded:
            recoded = Weights.of(weights.array)
            if sparse:
                coding = {
                    "type": dtypes.code_of(weights.dtype, self._format),
                    "sparsity": dense_layout(weights.shape),
                }
                buffer = Buffer(-1 - len(self._recoded), dtypes.to_bytes(weights.array))
                recoded.native = StoredData(self._file, buffer, coding)
            self._recoded[value] = replace(value, constant=recoded)
        return self._recoded[value]

    def _operator(self, node: Node, tensors: Tensors, declared: Mapping[Value, Declared]) -> Record:
        def indices(values: Sequence[Value | None]) -> list[int]:
            return [ABSENT if value is None else tensors.index_of(value) for value in values]

        def callee(graph: Graph) -> int:
            if not (isinstance(graph.native, StoredSubgraph) and graph.native.index in self._shared):
                return self.add(graph, declared)
            # The shapes that were inferred for one call do not hold for the others.
            made = (value for inner in graph.all_nodes() for value in inner.results if value in declared)
            return self.add(graph, {value: Declared(declared[value].dtype) for value in made})

        stored = stored_operator(node)
        record = dict(stored.record) if stored else {}
        record["opcode_index"] = self._code_index(node, tensors)
        record["inputs"], record["outputs"] = indices(node.inputs), indices(node.outputs)
        record["intermediates"] = indices(node.attrs.get("intermediates", ())) or None
        if len(record.get("mutating_variable_inputs") or ()) != len(node.inputs):
            record["mutating_variable_inputs"] = None
        is_as_read = is_unedited(node)
        if node.dialect != CUSTOM and (node.subgraphs or not is_as_read):
            record.update(write_options(node, record, self._format, callee))
        options = stored.custom_options if stored else None
        if node.dialect == CUSTOM and not is_as_read:
            record.update(dict.fromkeys(UNIONS))
            options = write_custom_options({k: v for k, v in node.attrs.items() if k != "intermediates"})
        return record | _custom_options_fields(options, record.get("large_custom_options_offset", 0) > 1)

    def _code_index(self, node: Node, tensors: Tensors) -> int:
        version = version_of(node, tensors.type_of if self._has_op_versions else None)
        code = operator_code(node, version, self._format)
        index = self._code_indices.setdefault(tuple(code.values()), len(self.codes))
        if index == len(self.codes):
            self.codes.append(code)
        return index


def _operands(node: Node) -> Iterator[Value]:
    return filter(None, (*node.inputs, *node.outputs, *node.attrs.get("intermediates", ())))


def _is_sparse(weights: Weights) -> bool:
    return isinstance(weights.native, StoredData) and bool(weights.native.tensor["sparsity"])


def _custom_options_fields(options: memoryview | None, is_outside: bool) -> Record:
    outside = options if is_outside else None
    return {
        "custom_options": None if outside else options,
        "large_custom_options_offset": Outside(outside) if outside else 0,
        "large_custom_options_size": len(outside or b""),
    }
