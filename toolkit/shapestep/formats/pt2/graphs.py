"""One graph of an exported program, as nodes of the dialect `aten`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapestep.errors import LoadError
from shapestep.formats.pt2.arguments import ArgumentReader, leaves, literal
from shapestep.formats.pt2.mutation import Memory, is_in_place, short_name
from shapestep.formats.pt2.records import Record, checked, variant
from shapestep.formats.pt2.symbols import Symbols
from shapestep.ir import Declared, Graph, Node, Value
from shapestep.ir.source import SourceLocation, source_of
from shapestep_kernels.arrays import DType
from shapestep_kernels.casts import is_narrow_float

_DEEPEST_NESTING = 32
_MOST_ADDED_NODES = 500_000
_LONGEST_MODULE_ENTRY = 2000
_NUMBERS = {"sym_int_values": np.int64, "sym_float_values": np.float64, "sym_bool_values": np.bool_}
_GRAD_MODE, _AUTOCAST = "higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast"
_LOOP = "higher_order.while_loop"
_UNNAMED_ARGUMENTS = {
    "higher_order.cond": ("pred", "then_branch", "else_branch", "operands"),
    _LOOP: ("cond", "body", "carried", "additional"),
}
_FIELD = re.compile(r"(?:^|(?<=,))((?:[^,(]|\([^()]*\))*),")
"""Text up to a comma. One in parentheses does not count: a path may hold `slice(None, 2, None)`."""
_AUTOCAST_DOWN = re.compile(r"linear|matmul|b?mm|(add|baddb)mm|_?conv.*|einsum|prelu|scaled_dot_product.*")
_NEVER_AUTOCAST = re.compile(r"to|_to_copy|type_as|copy|new_.*|.*_like|.*_as")


class UniqueNames:
    """Subgraphs reuse names, and some values are ours. This keeps every name in a model different."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}.{self._uses[wanted]}"
        self._uses[name] = 0
        return name


class Pt2GraphReader:
    """Regions that only switch gradients or autocast are read as part of the graph around them."""

    def __init__(self, symbols: Symbols, names: UniqueNames, depth: int = 0) -> None:
        self.symbols = symbols
        self.names = names
        self._depth = depth
        self._nodes: list[Node] = []
        self._memory = Memory(self._emit)
        self._added = 0
        self._source: SourceLocation | None = None
        self._autocasts = False

    def graph(self, inputs: Sequence[Value], results: Sequence[Value], name: str) -> Graph:
        """The nodes read so far. A value that is returned twice gets a second name."""
        outputs: dict[Value, None] = {}
        for value in map(self._memory.current, results):
            outputs[self._emit("aten.alias.default", (value,), {}, value) if value in outputs else value] = (
                None
            )
        return Graph(tuple(self._nodes), tuple(inputs), tuple(outputs), name)

    def value(self, record: Record, name: str) -> Value:
        """A new value, with the type that a graph states for it."""
        if name in record["tensor_values"]:
            return Value(self.names.unique(name), self.symbols.declared(record["tensor_values"][name]))
        dtype = next((np.dtype(kind) for key, kind in _NUMBERS.items() if name in record.get(key, ())), None)
        return Value(self.names.unique(name), Declared(dtype, None if dtype is None else ()))

    def read(self, record: Record, given: Mapping[str, Value], results: Sequence[Record]) -> list[Value]:
        """Read a graph's nodes, and return its results. `given` has its inputs."""
        if self._depth > _DEEPEST_NESTING:
            raise LoadError(
                f"The model nests graphs more than {_DEEPEST_NESTING} deep, which we do not read."
            )
        values = dict(given)
        for call in checked(list, record["nodes"]):
            op = checked(str, call["target"]).removeprefix("torch.ops.")
            names = _result_names(op, call)
            if op in (_GRAD_MODE, _AUTOCAST):
                outputs: Sequence[Value | None] = self._region(op, call, values)
            else:
                outputs = [None if name is None else self.value(record, name) for name in names]
                self._call(op, call, record, values, outputs)
            values.update({name: value for name, value in zip(names, outputs) if name and value})
        return self._values(results, values)

    def _values(self, arguments: Sequence[Record], values: Mapping[str, Value]) -> list[Value]:
        return [
            self._current(values, content)
            if tag == "as_name"
            else self._constant("constant", literal(tag, content))
            for tag, content in leaves(arguments)
            if tag in ("as_name", "as_int", "as_float", "as_bool")
        ]

    def _current(self, values: Mapping[str, Value], name: str) -> Value:
        if name not in values:
            raise ValueError(f"{name!r} is used before anything defines it")
        return self._memory.current(values[name])

    def _constant(self, name: str, number: Any) -> Value:
        return Value.of(self.names.unique(name), number)

    def _call(
        self,
        op: str,
        call: Record,
        record: Record,
        values: Mapping[str, Value],
        outputs: Sequence[Value | None],
    ) -> None:
        self._source = _source_of(call)
        name = checked(str, call.get("name") or next((value.name for value in outputs if value), op))
        arguments = ArgumentReader(lambda used: self._current(values, used), self._subgraph)
        known = dict(enumerate(_UNNAMED_ARGUMENTS.get(op, ())))
        for place, given in enumerate(call["inputs"]):
            key = known.get(place) or checked(str, given["name"]) or f"argument_{place}"
            arguments.add(key, given["arg"], lambda key, number: self._constant(f"{name}.{key}", number))
        inputs, attrs = arguments.inputs, arguments.attrs
        if short_name(op) == "as_strided":
            attrs["row_major"] = _is_row_major(
                record["tensor_values"][leaves([call["inputs"][0]["arg"]])[0][1]]
            )
        if op == _LOOP:
            inputs, attrs = self._closed_loop(call, attrs, values)
        if self._autocasts and outputs and outputs[0]:
            inputs = [value and self._autocast(op, value, outputs[0].declared.dtype) for value in inputs]
        node = self._add(op, inputs, outputs, attrs, name)
        self._memory.record(node)

    def _add(
        self,
        op: str,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value | None],
        attrs: Mapping[str, Any],
        name: str,
    ) -> Node:
        """The node's name starts with its module's path, as in `layers.0/attention/add`."""
        path = "/".join([*(self._source.scope if self._source else ()), name])
        self._nodes.append(Node(op, tuple(inputs), tuple(outputs), attrs, path, "aten", source=self._source))
        return self._nodes[-1]

    def _closed_loop(
        self, call: Record, attrs: Mapping[str, Any], values: Mapping[str, Value]
    ) -> tuple[list[Value | None], dict[str, Any]]:
        """A loop's inputs and graphs, with loop-invariant inputs captured instead of passed."""
        carried, fixed = (self._values([given["arg"]], values) for given in call["inputs"][2:])
        graphs = {}
        for key in ("cond", "body"):
            graph = checked(Graph, attrs[key])
            closed = graph.substituted(dict(zip(graph.inputs[len(carried) :], fixed, strict=True)))
            graphs[key] = replace(closed, inputs=graph.inputs[: len(carried)])
        return [*carried], graphs

    def _emit(self, op: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any], like: Value) -> Value:
        self._added += 1
        if self._added > _MOST_ADDED_NODES:
            raise LoadError(
                "The model has too many writes in place. Call run_decompositions() before saving it."
            )
        result = Value(self.names.unique(re.sub(r"\.\d+$", "", like.name)), like.declared)
        self._add(op, inputs, (result,), attrs, result.name)
        return result

    def _subgraph(self, argument: Record) -> Graph:
        record, reader = argument["graph"], Pt2GraphReader(self.symbols, self.names, self._depth + 1)
        reader._autocasts = self._autocasts
        names = [content if tag == "as_name" else "unused" for tag, content in leaves(record["inputs"])]
        inputs = [reader.value(record, name) for name in names]
        results = reader.read(record, dict(zip(names, inputs)), record["outputs"])
        return reader.graph(inputs, results, checked(str, argument["name"]))

    def _region(self, op: str, call: Record, values: Mapping[str, Value]) -> list[Value]:
        """The arguments are the mode's settings, then a graph, then that graph's inputs."""
        arguments = [given["arg"] for given in call["inputs"]]
        place = [variant(argument)[0] for argument in arguments].index("as_graph")
        record = arguments[place]["as_graph"]["graph"]
        names = [content for _, content in leaves(record["inputs"])]
        given = dict(zip(names, self._values(arguments[place + 1 :], values), strict=True))
        outside = self._autocasts
        self._autocasts = bool(arguments[2]["as_bool"]) if op == _AUTOCAST else outside
        self._depth += 1
        results = self.read(record, given, record["outputs"])
        self._depth -= 1
        self._autocasts = outside
        return results

    def _autocast(self, op: str, value: Value, result: DType | None) -> Value:
        """Add the casts that autocast leaves implicit. Only the result's dtype reveals them."""
        dtype, name = value.declared.dtype, short_name(op)
        if dtype is None or result is None or is_in_place(op) or _NEVER_AUTOCAST.fullmatch(name):
            return value
        is_down = dtype != result and is_narrow_float(result) and _AUTOCAST_DOWN.fullmatch(name)
        if not (is_down and value.declared.shape) and not (is_narrow_float(dtype) and result == np.float32):
            return value
        like = Value(value.name, Declared(result, value.declared.shape))
        return self._emit("aten.to.dtype", (value,), {"dtype": result}, like)


def _result_names(op: str, call: Record) -> list[str | None]:
    """None for the outputs that nothing reads: torch's placeholders, and those kept for gradients."""
    names = [content if tag == "as_name" else None for tag, content in leaves(call["outputs"])]
    if op.startswith("aten.") and len(call["outputs"]) > 1:
        names[1:] = [
            None if "embedding_bag" in op or "_unused_" in (name or "") else name for name in names[1:]
        ]
    return names


def _source_of(call: Record) -> SourceLocation | None:
    """`nn_module_stack` has a `key,path,class` for each enclosing module, joined by semicolons."""
    notes = call.get("metadata") or {}
    stack = checked(str, notes.get("nn_module_stack", ""))
    entries = (_FIELD.findall(entry[:_LONGEST_MODULE_ENTRY]) for entry in stack.split(";"))
    paths = [fields[1] for fields in entries if len(fields) == 2]
    innermost = next((path for path in reversed(paths) if not path.startswith("_empty_nn_module")), "")
    return source_of(checked(str, notes.get("stack_trace", "")), innermost)


def _is_row_major(meta: Record) -> bool:
    """Whether a tensor lay in memory in the order of its indices, from the start, when it was traced."""

    def traced(size: Record) -> Any:
        return size["as_int"] if "as_int" in size else (size["as_expr"].get("hint") or {}).get("as_int")

    expected = 1
    for size, stride in zip(map(traced, meta["sizes"][::-1]), map(traced, meta["strides"][::-1])):
        if not isinstance(size, int) or (size != 1 and stride != expected):
            return False
        expected *= size
    return bool(traced(meta["storage_offset"]) == 0)
