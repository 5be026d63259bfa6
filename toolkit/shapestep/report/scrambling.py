"""The model of a private report. It is built anew, so it has only what is put into it here."""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shapestep.compare.case import Case
from shapestep.dims import Dim, substitute, symbol
from shapestep.errors import UnsupportedError
from shapestep.formats import format_of
from shapestep.infer import Inference, Inputs, infer
from shapestep.infer.shape_sources import ShapeSources
from shapestep.ir import Graph, Module, Node, Quantization, Value, Weights
from shapestep.ops import Datum
from shapestep.ops.core.fact import SMALL
from shapestep.report.noise import is_common, noise_like, rounded_quantization
from shapestep_kernels.arrays import Array

T = TypeVar("T")

ALWAYS_KEPT = (
    "The graph: its op types with their domains, and the type and shape of each tensor",
    "The names of attributes, and those that are settings: integers such as strides, and modes",
    "Constants that repeat one of 0, ±0.5, ±1, 2, 3 or ±inf, and the sign and magnitude of the others",
)
_QUANTIZATION = b"quantization"
_DRAWS = 3
"""A failure that depends on the numbers may show with one draw of noise and not with another."""

_MODE = re.compile(
    "mode|pad|direction|activation|format|type|transform|function|approximate|reduction|policy|norm|action"
    "|equation|layout|order|rule|combiner|precision"
)
"""In the name of a text attribute that chooses among behaviours of its op."""
_TOPOLOGY = re.compile("(node|tree|class|target)ids$|roots|leafs|vectors_per_class|ngram_(counts|indexes)")
"""In the name of a list of integers without which a tree or a table does not hold together."""
_TABLE = re.compile("int64s|_ints|featureids|cats|vocabulary|keys|values")
_LONGEST_SETTING = 16


class Scrambled(NamedTuple):
    case: Case
    kept: list[str]
    """Everything in it that is the original's, for people to read."""


def scramble(case: Case, check: Callable[[Scrambled], T | None]) -> T | None:
    """What `check` returns for the barest copy that it accepts. Small constants are put back if need be."""
    models = [case.inference, *([infer(case.other.module, case.other)] if case.other else [])]
    sources = [ShapeSources(each) for model in models for each in dict.fromkeys((model, model.symbolic))]

    def attempt(salt: bytes, restored: Collection[bytes]) -> tuple[T | None, list[bytes]]:
        scrambler = _Scrambler(sources, salt, frozenset(restored))
        return check(scrambler.case(case, models)), list(scrambler.restorable)

    for _ in range(_DRAWS):
        result, restored = attempt(salt := secrets.token_bytes(16), ())
        if result is not None:
            return result
    if not restored or (result := attempt(salt, restored)[0]) is None:
        return None
    # Delta debugging: take out again each half, then each quarter, that the failure can do without.
    worklist = _halves(restored)
    while worklist:
        part = worklist.pop()
        fewer = [digest for digest in restored if digest not in part]
        if fewer and (barer := attempt(salt, fewer)[0]) is not None:
            result, restored = barer, fewer
        else:
            worklist += _halves(part)
    return result


def _halves(items: list[bytes]) -> list[list[bytes]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]] if len(items) > 1 else []


class _Scrambler:
    """What is equal stays equal, within a model and between two: names, and the contents of constants."""

    def __init__(self, sources: Sequence[ShapeSources], salt: bytes, restored: frozenset[bytes]) -> None:
        self.restorable: dict[bytes, None] = {}
        """The digests of the small things that were replaced."""
        self._sources, self._salt, self._restored = sources, salt, restored
        self._needed = {value for source in sources for value in source.values}
        self._numbers: dict[str, dict[str, int]] = {}
        self._values: dict[Value, Value] = {}
        self._kept: dict[str, dict[str, None]] = {}

    def case(self, old: Case, models: Sequence[Inference]) -> Scrambled:
        inputs, *other = (self._inputs(model) for model in models)
        feeds = {
            self._name("t", name): self._datum(datum, self._name("t", name))
            for name, datum in old.feeds.items()
            if name not in old.inputs.values
        }
        kept = [f"{reason}: {', '.join(places)}" for reason, places in self._kept.items()]
        return Scrambled(Case(inputs, feeds, old.seed, next(iter(other), None)), [*ALWAYS_KEPT, *kept])

    def _name(self, prefix: str, old: str) -> str:
        numbers = self._numbers.setdefault(prefix, {})
        return f"{prefix}{numbers.setdefault(old, len(numbers))}"

    def _inputs(self, model: Inference) -> Inputs:
        old, module = model.inputs, model.module
        if call := next((n for n in module.graph.all_nodes() if (n.dialect, n.op) in module.functions), None):
            raise UnsupportedError(
                f"{call.label} calls a local function, whose body cannot be scrambled. "
                'Inline it first, with optimize("inline").'
            )
        symbols: dict[str, Dim] = {name: symbol(self._name("d", name)) for name in old.symbols}
        graph = self._graph(module.graph)
        used = {node.dialect for node in graph.all_nodes()} | {format_of(module).dialect}
        opsets = {dialect: version for dialect, version in module.opsets.items() if dialect in used}
        values = {}
        for name, array in old.values.items():
            new_name, is_needed = self._name("t", name), module.input_named(name) in self._needed
            values[new_name] = self._array(array, new_name, is_needed)
        return Inputs(
            Module(module.format, graph, opsets=opsets),
            {
                self._name("t", name): shape and tuple(substitute(dim, symbols) for dim in shape)
                for name, shape in old.patterns.items()
            },
            {self._name("d", name): substitute(dim, symbols) for name, dim in old.bindings.items()},
            tuple(substitute(condition, symbols) for condition in old.assumptions),
            values,
        )

    def _datum(self, datum: Datum, place: str) -> Datum:
        if isinstance(datum, list):
            return [self._array(item, place) for item in datum]
        return None if datum is None else self._array(datum, place)

    def _graph(self, graph: Graph) -> Graph:
        inputs = tuple(map(self._value, graph.inputs))
        nodes = tuple(map(self._node, graph.nodes))
        return Graph(nodes, inputs, tuple(map(self._value, graph.outputs)), "graph")

    def _node(self, node: Node) -> Node:
        name = self._name("n", node.name)
        self._scale_biases(node)
        inputs, outputs = (tuple(v and self._value(v) for v in side) for side in (node.inputs, node.outputs))
        attrs = {}
        for key, old in node.attrs.items():
            place = f"{name}.{key}"
            attrs[key] = new = self._attribute(key, old, place)
            is_data = not (new is old or _holds_ir(old))
            if is_data and any(source.needs_attribute(node, key, new) for source in self._sources):
                attrs[key] = self._attribute(key, old, place, is_needed=True)
        return Node(node.op, inputs, outputs, attrs, name, node.dialect, node.version)

    def _attribute(self, key: str, old: Any, place: str, is_needed: bool = False) -> Any:
        if isinstance(old, Graph | Value):
            return self._graph(old) if isinstance(old, Graph) else self._value(old)
        if isinstance(old, Weights):
            return Weights.of(self._array(old.transient(), place, is_needed))
        if isinstance(old, dict):
            return {inner: self._attribute(inner, item, place, is_needed) for inner, item in old.items()}
        if isinstance(old, bytes | memoryview):
            data = np.frombuffer(old, np.uint8)
            return old if self._keeps(data, place, is_needed) else b""
        items = old if isinstance(old, tuple) else (old,)
        if {type(item) for item in items} not in ({str}, {float}, {int}):
            if not isinstance(old, tuple):
                return old  # A truth value, a type, or nothing.
            return tuple(self._attribute(key, item, place, is_needed) for item in old)
        if _is_setting(key, items, is_list=isinstance(old, tuple)):
            return old
        array = np.array(items, object if isinstance(items[0], str) else None)
        if (new := self._array(array, place, is_needed)) is array:
            return old
        return tuple(new.tolist()) if isinstance(old, tuple) else new.item()

    def _value(self, old: Value) -> Value:
        if old not in self._values:
            name, shape = self._name("t", old.name), old.declared.shape
            dims = shape and tuple(self._name("d", dim) if isinstance(dim, str) else dim for dim in shape)
            constant, default = (
                data and Weights.of(self._array(data.transient(), name, old in self._needed))
                for data in (old.constant, old.default)
            )
            quantization = old.quantization and self._quantization(old.quantization)
            # Only the file's own record can say what a map or a handle is.
            native = old.native if old.declared.kind == "other" else None
            declared = replace(old.declared, shape=dims)
            self._values[old] = Value(name, declared, constant, default, quantization, old.is_state, native)
        return self._values[old]

    def _quantization(self, old: Quantization) -> Quantization:
        self.restorable[_QUANTIZATION] = None
        if _QUANTIZATION not in self._restored:
            return rounded_quantization(old)
        self._kept.setdefault("Needed by the failure", {})["all quantization scales and zero points"] = None
        return old

    def _scale_biases(self, node: Node) -> None:
        """Runtimes insist that a bias's scale is the product of the input's and the weights'."""
        quantized = [value for value in node.inputs if value and value.quantization]
        if len(quantized) != 3 or _QUANTIZATION in self._restored or quantized[2] in self._values:
            return
        first, second, bias = map(self._value, quantized)
        is_wide = bias.constant is not None and bias.constant.dtype.itemsize >= 4
        if is_wide and first.quantization and second.quantization and (own := bias.quantization):
            product = first.quantization.scale.flat[0] * second.quantization.scale.flat[0]
            scaled = replace(own, scale=np.full_like(own.scale, product))
            self._values[quantized[2]] = replace(bias, quantization=scaled)

    def _array(self, array: Array, place: str, is_needed: bool = False) -> Array:
        if self._keeps(array, place, is_needed):
            return array
        if array.dtype.kind in "OUS":
            return np.array([self._name("s", str(item)) for item in array.flat], object).reshape(array.shape)
        return noise_like(array, np.random.default_rng(list(self._salt + _digest(array))))

    def _keeps(self, array: Array, place: str, is_needed: bool) -> bool:
        if is_common(array):
            return True
        if is_needed or (array.size <= SMALL and _digest(array) in self._restored):
            reason = "Needed by shapes" if is_needed else "Needed by the failure"
            self._kept.setdefault(reason, {})[place] = None
            return True
        if array.size <= SMALL:
            self.restorable[_digest(array)] = None
        return False


def _is_setting(key: str, items: tuple[Any, ...], *, is_list: bool) -> bool:
    if isinstance(items[0], str):
        return bool(_MODE.search(key))
    is_short = len(items) <= _LONGEST_SETTING and not (is_list and _TABLE.search(key))
    return isinstance(items[0], int) and (is_short or bool(_TOPOLOGY.search(key)))


def _holds_ir(attribute: object) -> bool:
    items = attribute if isinstance(attribute, tuple) else (attribute,)
    return any(isinstance(item, Graph | Value) for item in items)


def _digest(array: Array) -> bytes:
    data = repr(array.tolist()).encode() if array.dtype.kind == "O" else np.ascontiguousarray(array).tobytes()
    return hashlib.blake2b(f"{array.dtype}".encode() + data, digest_size=16).digest()
