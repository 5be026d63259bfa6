"""Reading a TFLite or Circle file into the IR."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shapestep.errors import LoadError, unknown_name
from shapestep.formats.base import Format
from shapestep.formats.contents import Bytes, Contents
from shapestep.formats.lite.calls import Calls
from shapestep.formats.lite.custom import read_custom_options
from shapestep.formats.lite.decode import Malformed, decode
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.opcodes import CUSTOM
from shapestep.formats.lite.options import called_subgraphs, read_options
from shapestep.formats.lite.read_tensors import read_tensors
from shapestep.formats.lite.schema import model_table
from shapestep.formats.lite.source import File, StoredModel, StoredOperator, StoredSubgraph, item, text
from shapestep.formats.weight_files import WeightFiles
from shapestep.ir import CycleError, Graph, Module, Node, Value, in_dependency_order

ABSENT = -1
"""The tensor index of an optional operand that is left out."""


def read(contents: Contents, format: Format, signature: str | None) -> Module:
    """Read the subgraph of one signature, or else subgraph 0. Large constants stay in the file."""
    name, path = contents.name, contents.path
    label = path.name if path else name
    with reporting_damage(label):
        file = File(
            label, format.name, contents, decode(contents, model_table(format.name)), WeightFiles(path)
        )
        calls = Calls(file)
        chosen = _chosen_signature(file, signature)
        index = chosen["subgraph"] if chosen else 0
        graph = LiteGraphReader(file, calls).graph(index, is_entry=True)
        _check_references(file)
    return Module(
        format.name,
        graph,
        name,
        signature=text(chosen["key"]) if chosen else None,
        signatures=tuple(text(each["key"]) for each in file.signatures),
        aliases=_aliases(chosen["inputs"], graph) if chosen else {},
        output_aliases=_aliases(chosen["outputs"], graph) if chosen else {},
        path=path,
        native=StoredModel(file, index, graph),
    )


@contextmanager
def reporting_damage(label: str) -> Iterator[None]:
    try:
        yield
    except (Malformed, CycleError) as fault:
        raise LoadError(f"{label} is damaged: {fault}. Download or export it again.") from None


def _chosen_signature(file: File, key: str | None) -> Record | None:
    if key is None:
        return next((signature for signature in file.signatures if signature["subgraph"] == 0), None)
    signatures = {text(signature["key"]): signature for signature in reversed(file.signatures)}
    if key not in signatures:
        raise unknown_name("signature", key, reversed(signatures))
    return signatures[key]


def _aliases(entries: list[Record] | None, graph: Graph) -> dict[str, str]:
    assert isinstance(graph.native, StoredSubgraph)
    values = graph.native.values
    return {
        text(entry["name"]): values[entry["tensor_index"]].name for entry in entries or () if entry["name"]
    }


def _check_references(file: File) -> None:
    """Check the indices that are outside any subgraph."""
    for signature in file.signatures:
        for entry in (*(signature["inputs"] or ()), *(signature["outputs"] or ())):
            item(file.subgraphs[signature["subgraph"]]["tensors"], entry["tensor_index"], "tensor")
    for entry in file.model["metadata"] or ():
        file.buffer(entry["buffer"])
    for index in file.model["metadata_buffer"] or ():
        file.buffer(index)


class LiteGraphReader:
    """Reads a subgraph and all that it calls. Each call gets its own copy, so each has its own shapes."""

    def __init__(self, file: File, calls: Calls) -> None:
        self._file = file
        self._calls = calls
        self._taken: set[str] = {""}
        self._last_suffix: dict[str, int] = {}

    def graph(self, index: int, *, is_entry: bool = False) -> Graph:
        record = self._file.subgraphs[index]
        values = read_tensors(self._file, record, self._tensor_names(record), is_entry=is_entry)
        inputs = tuple(item(values, tensor, "tensor") for tensor in record["inputs"] or ())
        outputs = tuple(item(values, tensor, "tensor") for tensor in record["outputs"] or ())
        nodes = [
            self._node(at, operator, record, values) for at, operator in enumerate(record["operators"] or ())
        ]
        _check_ssa(nodes, inputs, outputs)
        stored = StoredSubgraph(index, record, values)
        return Graph(in_dependency_order(nodes), inputs, outputs, text(record["name"]), stored)

    def _tensor_names(self, subgraph: Record) -> list[str]:
        """Where tensors share a name, an input keeps it, else an output, else the first."""
        originals = [text(tensor["name"]) for tensor in subgraph["tensors"] or ()]
        kept: dict[int, str] = {}
        for index in (*(subgraph["inputs"] or ()), *(subgraph["outputs"] or ()), *range(len(originals))):
            if (name := item(originals, index, "tensor")) not in self._taken:
                kept[index] = name
                self._taken.add(name)
        return [
            kept.get(index) or self._fresh(name or f"tensor_{index}") for index, name in enumerate(originals)
        ]

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._last_suffix[stem] = self._last_suffix.get(stem, 1) + 1
            name = f"{stem}_{self._last_suffix[stem]}"
        self._taken.add(name)
        return name

    def _node(self, index: int, operator: Record, subgraph: Record, values: Sequence[Value]) -> Node:
        def operands(field: str) -> tuple[Value | None, ...]:
            return tuple(None if at == ABSENT else item(values, at, "tensor") for at in operator[field] or ())

        dialect, op = self._calls.ops[operator["opcode_index"]]
        code = self._file.model["operator_codes"][operator["opcode_index"]]
        inputs, outputs, custom_options = (
            operands("inputs"),
            operands("outputs"),
            self._custom_options(operator),
        )
        if dialect == CUSTOM:
            attrs = read_custom_options(custom_options)
        else:
            attrs = read_options(op, operator, self._file.format)
            attrs.update({name: self.graph(at) for name, at in called_subgraphs(op, operator).items()})
        if operator["intermediates"]:
            attrs["intermediates"] = operands("intermediates")
        tensors = enumerate(operator["inputs"] or ())
        sparse = tuple(
            at for at, tensor in tensors if tensor != ABSENT and subgraph["tensors"][tensor]["sparsity"]
        )
        name = next((value.name for value in outputs if value), None) or self._fresh(op.lower())
        stored = StoredOperator(index, operator, code, op, attrs, custom_options, sparse)
        return Node(op, inputs, outputs, attrs, name, dialect, code["version"], native=stored)

    def _custom_options(self, operator: Record) -> memoryview | None:
        if operator["large_custom_options_offset"] > 1:
            return self._file.span(
                operator["large_custom_options_offset"], operator["large_custom_options_size"]
            )[:]
        inline: Bytes | None = operator["custom_options"]
        return None if inline is None else inline[:]


def _check_ssa(nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    defined = set(inputs)
    for node in nodes:
        for value in node.results:
            if value in defined:
                raise Malformed(f"{node.label} writes {value.name!r}, which already has a source")
            defined.add(value)
    used = [value for node in nodes for value in node.inputs if value is not None]
    for value in (*used, *outputs):
        if value not in defined and value.constant is None and not value.is_state:
            raise Malformed(f"it uses the tensor {value.name!r}, which has no data and which no op produces")
