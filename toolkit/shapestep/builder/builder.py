"""The builder that users hold."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapestep.builder import nesting
from shapestep.builder.declaring import Init, as_shape, declare, seeded
from shapestep.builder.draft import Draft
from shapestep.builder.operands import add_checked, as_array, as_value
from shapestep.builder.schemas import check_opset
from shapestep.builder.sizes import Size, as_dim
from shapestep.builder.tensor import Operand, Tensor, as_dtype, unwrapped, value_in
from shapestep.errors import UsageError
from shapestep.infer import Inputs
from shapestep.ir import Declared, Graph, Node, Value
from shapestep.model import Model
from shapestep.ops import Fact
from shapestep.text import counted


class Builder:
    """Writes one ONNX graph. Within it, every dim of one name is one symbol.

    >>> g = Builder()
    >>> x = g.input("x", ["batch", "seq", 64])
    >>> model = g.build(y=g.linear(x, "classes").softmax())
    """

    def __init__(self, name: str = "model", *, opset: int = 23, seed: int = 0) -> None:
        """`seed` decides the weights of the parameters."""
        check_opset(opset)
        self._draft, self._seed = Draft(name, opset), seed

    def __repr__(self) -> str:
        return f"Builder({self._draft.module.name!r}, {counted(len(self._draft.nodes), 'node')} so far)"

    # Tensors that no node makes

    def input(self, name: str, shape: Sequence[Size], dtype: DTypeLike = "float32") -> Tensor:
        dims, kind = as_shape(shape), as_dtype(dtype)
        return Tensor(self._draft, declare(self._draft, self._draft.exact_name(name), dims, kind))

    def parameter(
        self, name: str, shape: Sequence[Size], dtype: DTypeLike = "float32", *, init: Init = "normal"
    ) -> Tensor:
        """A weight. It takes no memory, and its dims need no sizes, until the model runs or is saved."""
        dims, kind = as_shape(shape), as_dtype(dtype)
        initialize = seeded(init, kind, self._seed, self._draft.path + name)
        return Tensor(self._draft, declare(self._draft, self._draft.exact_name(name), dims, kind, initialize))

    def constant(self, data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = as_array(data) if dtype is None else np.array(data, as_dtype(dtype))
        return Tensor(self._draft, Value.of(self._draft.new_name("constant"), array))

    # Nodes

    def op(self, op: str, /, *operands: Operand | None, domain: str = "", **attributes: object) -> Tensor:
        """Any ONNX op. None skips an optional input; a subgraph is a function that returns tensors."""
        return self.multi(op, *operands, outputs=1, domain=domain, **attributes)[0]

    def multi(
        self, op: str, /, *operands: Operand | None, outputs: int, domain: str = "", **attributes: object
    ) -> list[Tensor]:
        """As `op`, for one with several results."""
        draft = self._draft
        given = [unwrapped(draft, operand) for operand in operands]
        for key, write in attributes.items():
            if callable(write) and not isinstance(write, type):
                given = [None if each is None else as_value(draft, each) for each in given]
                facts = [draft.fact(each) if isinstance(each, Value) else Fact() for each in given]
                attributes[key] = nesting.traced(
                    draft, key, write, nesting.body_inputs(op, facts, attributes)
                )
        return [Tensor(draft, value) for value in add_checked(draft, op, given, attributes, outputs, domain)]

    def size(self, formula: Size) -> Tensor:
        """A formula of dims as an int64 scalar, computed from the shapes when the model runs."""
        return Tensor(self._draft, as_value(self._draft, as_dim(formula)))

    def arange(self, stop: Size) -> Tensor:
        return self.op("Range", 0, as_dim(stop), 1)

    def scope(self, name: str) -> AbstractContextManager[None]:
        """Prefix the names made in a `with` block. Drawings fold nodes by these. Dims are not affected."""
        return self._draft.scope(name)

    def call(self, function: Model, /, *arguments: Tensor, name: str | None = None) -> list[Tensor]:
        """Use a built model as a function, and return its outputs. It has its own dim names."""
        values = [value_in(self._draft, argument) for argument in arguments]
        with self.scope(name or function.module.name):
            results = nesting.inline(self._draft, function.inputs, values)
        return [Tensor(self._draft, value) for value in results]

    # Layers

    def embedding(self, ids: Tensor, rows: Size, width: Size, *, name: str = "embedding") -> Tensor:
        with self.scope(name):
            return self.parameter("weight", [rows, width])[ids]

    def linear(self, x: Tensor, features: Size, *, bias: bool = False, name: str = "linear") -> Tensor:
        with self.scope(name):
            y = x @ self.parameter("weight", [*x.shape[-1:], features], x.dtype)
            return y + self.parameter("bias", [features], x.dtype) if bias else y

    def layer_norm(self, x: Tensor, *, name: str = "norm") -> Tensor:
        with self.scope(name):
            return self.op(
                "LayerNormalization", x, self.parameter("gain", x.shape[-1:], x.dtype, init="ones")
            )

    def attention(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *,
        heads: int = 1,
        causal: bool = False,
        name: str = "attention",
    ) -> Tensor:
        """Scaled dot-product attention on [batch, tokens, width], in plain ops that can be stepped through.

        With `causal`, the queries are the last of the keys' tokens, and each sees none after its own.
        """
        if any(len(x.shape) != 3 for x in (q, k, v)) or heads < 1:
            raise UsageError(f"Attention takes [batch, tokens, width] and 1 head or more, not {q}, {k}, {v}.")

        def split(x: Tensor) -> Tensor:
            return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)

        (batch, queries, width), keys = q.shape, k.shape[1]
        with self.scope(name):
            scale = self.op("Sqrt", self.size(width // heads).cast(q.dtype))
            scores = (split(q) @ split(k).mT / scale).named("scores")
            if causal:
                rows = self.arange(queries)[:, None]
                visible = self.arange(keys) <= (rows if keys == queries else rows + (keys - queries))
                scores = self.op("Where", visible, scores, -np.inf)
            mixed = scores.softmax() @ split(v)
            return mixed.transpose(0, 2, 1, 3).reshape(batch, queries, v.shape[2])

    # The result

    def build(self, *outputs: Tensor, **named: Tensor) -> Model:
        """The model so far, with these outputs; keywords name them. The builder can go on afterwards."""
        draft = self._draft
        wanted = [(value_in(draft, tensor), tensor.name) for tensor in outputs]
        wanted += [(value_in(draft, tensor), name) for name, tensor in named.items()]
        if not wanted:
            raise UsageError("A model needs an output. Pass one, as in build(y=y).")
        inputs = sorted(draft.patterns, key=lambda value: value.initialize is not None)
        graph = _with_outputs(draft, Graph(tuple(draft.nodes), tuple(inputs), (), draft.module.name), wanted)
        module = replace(draft.module, graph=graph, opsets=dict(draft.opsets))
        return Model(Inputs(module, {value.name: draft.patterns[value] for value in inputs}))


def _with_outputs(draft: Draft, graph: Graph, wanted: Sequence[tuple[Value, str]]) -> Graph:
    """Apply the user's names. An output that no node makes, or that is given twice, gets an Identity."""
    final = {value: replace(value, name=name) for value, name in draft.renamed.items()}
    taken = {draft.renamed.get(value, value.name): value for value in graph.values.values()}
    nodes, outputs, used = list(graph.nodes), [], set[Value]()
    for value, name in wanted:
        output = Value(name, Declared(draft.fact(value).dtype))
        is_own = value in graph.producers and value not in used
        if name in taken and not (is_own and taken[name] is value):
            raise UsageError(f"The name {name!r} is taken. Name the output otherwise, as in build(y=...).")
        if is_own:
            final[value] = output
            used.add(value)
        else:
            nodes.append(Node("Identity", (value,), (output,), name=name, version=draft.opsets["onnx"]))
        taken[name] = output
        outputs.append(output)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(outputs)).substituted(final)
