"""Taking out of a model what its owner may not share: weights, inputs, names and notes."""

from __future__ import annotations

import getpass
import hashlib
import os
import re
import secrets
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.tolerance import QUANTIZING
from shapestep.dims import Dim, substitute, symbol
from shapestep.errors import UnsupportedError
from shapestep.infer import Inputs
from shapestep.ir import Graph, Node, Value, Weights
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array

LARGEST_KEPT = 8
"""Constants with so few elements are settings, such as an epsilon or the scales of a Resize."""
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.])((?:[A-Za-z]:)?[/\\][^\s'"/\\:]+)[^\s'":,)]*""")


def bare_file(case: Case) -> bytes:
    """A model's file without its notes and metadata, in which exporters leave stack traces and paths."""
    return formats.to_bytes(case.module, case.file_types, metadata=False)


def without_local_details(text: str) -> str:
    """A message without this machine's paths and user name. ONNX's node names only look like paths."""
    text = _ABSOLUTE_PATH.sub(lambda m: os.path.basename(m[0]) if os.path.isdir(m[1]) else m[0], text)
    with suppress(KeyError, OSError):
        text = re.sub(rf"(?<![\w/]){re.escape(getpass.getuser())}(?![\w/])", "USER", text)
    return text


def scrambled(case: Case) -> Case:
    """The case with noise for its weights and inputs, and numbers for its names."""
    scrambler = _Scrambler()
    feeds = {name: datum for name, datum in case.feeds.items() if name not in case.inputs.values}
    return Case(
        scrambler.inputs(case.inputs),
        {scrambler.name("t", name): scrambler.datum(datum) for name, datum in feeds.items()},
        case.seed,
        case.other and scrambler.inputs(case.other),
    )


class _Scrambler:
    """What is equal stays equal, within a model and between two: names, and the contents of constants."""

    def __init__(self) -> None:
        self._salt = secrets.token_bytes(16)
        self._numbers: dict[str, dict[str, int]] = {}
        self._values: dict[Value, Value] = {}

    def name(self, prefix: str, old: str) -> str:
        numbers = self._numbers.setdefault(prefix, {})
        return f"{prefix}{numbers.setdefault(old, len(numbers))}"

    def inputs(self, old: Inputs) -> Inputs:
        module = old.module
        if call := next((n for n in module.graph.all_nodes() if (n.dialect, n.op) in module.functions), None):
            raise UnsupportedError(
                f"{call.label} calls a local function, whose body cannot be scrambled. "
                'Inline it first, with optimize("inline").'
            )
        symbols: dict[str, Dim] = {name: symbol(self.name("d", name)) for name in old.symbols}
        graph = self._graph(module.graph)
        return Inputs(
            replace(module, graph=graph, name="model", path=None, aliases={}, output_aliases={}),
            {
                self.name("t", name): shape and tuple(substitute(dim, symbols) for dim in shape)
                for name, shape in old.patterns.items()
            },
            {self.name("d", name): substitute(dim, symbols) for name, dim in old.bindings.items()},
            tuple(substitute(condition, symbols) for condition in old.assumptions),
            {self.name("t", name): array for name, array in old.values.items()},
        )

    def datum(self, datum: Datum) -> Datum:
        if isinstance(datum, list):
            return [self._noise_like(item) for item in datum]
        return None if datum is None else self._noise_like(datum)

    def _graph(self, graph: Graph) -> Graph:
        inputs = tuple(self._value(value) for value in graph.inputs)
        nodes = tuple(self._node(node) for node in graph.nodes)
        return replace(
            graph, name="graph", inputs=inputs, nodes=nodes, outputs=(*map(self._value, graph.outputs),)
        )

    def _node(self, node: Node) -> Node:
        attrs = {**node.attrs, **{key: self._graph(graph) for key, graph in node.subgraphs.items()}}
        if "intermediates" in attrs:
            attrs["intermediates"] = tuple(map(self._value, attrs["intermediates"]))
        is_quantized = bool(QUANTIZING.search(node.op))
        inputs = tuple(value and self._value(value, is_quantized) for value in node.inputs)
        outputs = tuple(value and self._value(value) for value in node.outputs)
        return replace(node, name=self.name("n", node.name), inputs=inputs, outputs=outputs, attrs=attrs)

    def _value(self, value: Value, is_quantized: bool = False) -> Value:
        if value not in self._values:
            shape, is_quantized = value.declared.shape, is_quantized or value.quantization is not None
            dims = shape and tuple(self.name("d", dim) if isinstance(dim, str) else dim for dim in shape)
            self._values[value] = replace(
                value,
                name=self.name("t", value.name),
                declared=replace(value.declared, shape=dims),
                constant=value.constant and self._weights(value.constant, is_quantized),
                default=value.default and self._weights(value.default, is_quantized),
            )
        return self._values[value]

    def _weights(self, weights: Weights, is_quantized: bool) -> Weights:
        """Plain integers are shapes and indices, and truth values are masks: both are structure."""
        dtype = weights.dtype
        is_structure = dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize > 1 and not is_quantized)
        if is_structure or (weights.size <= LARGEST_KEPT and dtype.kind != "O"):
            return weights
        return Weights.of(self._noise_like(weights.array))

    def _noise_like(self, array: Array) -> Array:
        """Noise with an array's mean, spread and range, so that a variance stays positive and an id valid."""
        if array.dtype.kind in "OUS":
            words = [self.name("s", str(item)) for item in array.flat]
            return np.array(words, object).reshape(array.shape)
        digest = hashlib.blake2b(np.ascontiguousarray(array).tobytes(), key=self._salt).digest()
        rng = np.random.default_rng(list(digest))
        if array.dtype.kind == "c":
            return np.asarray(self._noise_like(array.real) + 1j * self._noise_like(array.imag), array.dtype)
        reals = array.astype(np.float64)
        finite = reals[np.isfinite(reals)]
        if not finite.size:
            return array
        noise = np.clip(rng.normal(finite.mean(), finite.std(), array.shape), finite.min(), finite.max())
        is_whole = array.dtype.kind == "b" or "int" in array.dtype.name
        return np.where(np.isfinite(reals), np.rint(noise) if is_whole else noise, reals).astype(array.dtype)
