"""onnxruntime's linear attention and gated delta networks, whose state has a fixed size."""

import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq, maximum, product
from shapestep.errors import UnsupportedError
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, microsoft_op
from shapestep.ops.attention.heads import split_width
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.layout.sizes import numbers, same_shape
from shapestep_kernels.activations import sigmoid, softplus
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.linear_attention import linear_attention
from shapestep_kernels.reduction import widened

_DECAY, _RATE = 4, 5
_UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")
_SAME_TOKENS = "the queries, keys and values"
_STATE_FITS = "the state must have one matrix for each sample and value head"


class StatefulAttention(Op):
    category = "layer"
    rule = "Gives each token one value for each head; the state keeps its size however many tokens pass."

    def gates(self, at: Operands) -> tuple[bool, bool]:
        """Whether the state decays, and whether the delta rule applies."""
        name = self.attr("update_rule", "gated_delta")
        at.require(name in _UPDATE_RULES, f"there is no update rule {name!r}")
        decays, has_rate = "gated" in name, "delta" in name
        at.require(at.has(_DECAY) or not decays, f"the rule {name!r} needs a decay")
        at.require(at.has(_RATE) or not has_rate, f"the rule {name!r} needs a beta")
        return decays, has_rate

    def scaled(self, query: Array) -> Array:
        return np.asarray(query * (self.attr("scale", 0) or 1 / math.sqrt(query.shape[-1] or 1)))

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        key_size = outputs[1][-2] if len(outputs) > 1 and len(outputs[1]) > 1 else 1
        return 7 * product(outputs[0]) * key_size


def _require_grouped(at: Operands, fewer: Dim, more: Dim) -> None:
    at.require(fewer >= 1, "there must be at least one head")
    at.require(eq(more % fewer, 0), "heads that are shared must each serve equally many others")


@microsoft_op("LinearAttention")
class LinearAttention(StatefulAttention):
    """The inputs are `[batch, length, heads * size]`."""

    operand_names = ("query", "key", "value", "state", "decay", "beta")
    STATE: ClassVar = 3

    def _shapes(self, at: Operands) -> tuple[Shape, Shape]:
        """Those of the output and of the state."""
        query, key, value = (ranked(at, index, "each of the query, key and value", 3) for index in range(3))
        tokens = same_shape(at, same_shape(at, query[:2], key[:2], _SAME_TOKENS), value[:2], _SAME_TOKENS)
        queries = split_width(at, tokens[0], tokens[1], query[2], self.attr("q_num_heads"))
        values = split_width(at, tokens[0], tokens[1], value[2], self.attr("kv_num_heads"))
        _require_grouped(at, *sorted(numbers([queries.heads, values.heads])))
        at.require(queries.size >= 1, "a head cannot be empty")
        at.require(eq(key[2] % queries.size, 0), "the keys must split into heads as large as the queries'")
        _require_grouped(at, key[2] // queries.size, values.heads)
        widths = {_DECAY: (values.heads, values.heads * queries.size), _RATE: (values.heads, 1)}
        for index in itertools.compress(widths, self.gates(at)):
            gate, why = ranked(at, index, "each gate", 3), "each gate must cover every token and head"
            require_shape(at, gate[:2], tokens, why)
            at.require(any_of(*(eq(gate[2], width) for width in widths[index])), why)
        window = self.attr("state_window", 0)
        state = (*[window] * bool(window), tokens[0], values.heads, queries.size, values.size)
        if at.has(self.STATE):
            require_shape(at, at.shape(self.STATE), state, _STATE_FITS)
        return (*tokens, maximum(queries.heads, values.heads) * values.size), state

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(self.STATE if output and at.has(self.STATE) else 0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate(self._shapes(at))]

    def run(self, at: RunContext) -> Outputs:
        if self.attr("state_window", 0):
            raise UnsupportedError(f"There is no kernel for {self.node.label} with a state_window.")
        shape, state_shape = map(numbers, self._shapes(at))
        (decays, has_rate), (_, heads, key_size, value_size) = self.gates(at), state_shape

        def by_head(index: int, size: int) -> Array:
            return widened(at.array(index)).reshape(*shape[:2], at.shape(index)[2] // max(size, 1), size)

        state = at.array(self.STATE) if at.has(self.STATE) else np.zeros(state_shape, at.dtype(0))
        output, last = linear_attention(
            self.scaled(by_head(0, key_size)),
            by_head(1, key_size),
            by_head(2, value_size),
            widened(state),
            by_head(_DECAY, at.shape(_DECAY)[2] // heads) if decays else None,
            widened(at.array(_RATE)) if has_rate else None,
        )
        return output.reshape(shape).astype(at.dtype(0), copy=False), last.astype(state.dtype, copy=False)


@microsoft_op("GatedDeltaNet")
class GatedDeltaNet(StatefulAttention):
    """The inputs are `[tokens, heads, size]` or `[batch, length, heads, size]`. Its state is transposed."""

    operand_names = ("query", "key", "value", "offsets", "decay", "beta", "state", "a_log", "dt_bias")
    OFFSETS, STATE, LOG_RATES, DECAY_BIAS = 3, 6, 7, 8

    def _operand_shapes(self, at: Operands) -> list[Shape]:
        if at.has(1):
            return [ranked(at, index, "each of the query, key and value", 3, 4) for index in range(3)]
        *tokens, width = ranked(at, 0, "the packed query, key and value", 2, 3)
        _, heads, value_size, key_size = ranked(at, self.STATE, "the state", 4)
        at.require(key_size >= 1, "a head cannot be empty")
        paired = width - heads * value_size
        at.require(eq(paired % (2 * key_size), 0), "the packed input must split into whole heads")
        return [*[(*tokens, paired // (2 * key_size), key_size)] * 2, (*tokens, heads, value_size)]

    def _shapes(self, at: Operands) -> tuple[Shape, Shape, Shape]:
        """Those of the output, the state and the captured updates."""
        query, key, value = self._operand_shapes(at)
        same_shape(at, query, key, "the queries and the keys")
        tokens = same_shape(at, query[:-2], value[:-2], _SAME_TOKENS)
        (key_heads, key_size), (heads, value_size) = query[-2:], value[-2:]
        _require_grouped(at, key_heads, heads)
        for index in itertools.compress((_DECAY, _RATE), self.gates(at)):
            full = (*tokens, heads, key_size)[
                : max(at.rank(index), len(tokens) + 1) if index == _DECAY else -1
            ]
            require_shape(at, at.shape(index), full, "each gate must cover every token and head")
        if at.has(self.OFFSETS):
            batch = ranked(at, self.OFFSETS, "the offsets", 1)[0] - 1
        elif len(tokens) == 2:
            batch = tokens[0]
        else:
            batch = ranked(at, self.STATE, "the state", 4)[0]
            at.require(batch >= 1, "there must be at least one sample")
            at.require(eq(tokens[0] % batch, 0), "each sample must have equally many tokens")
        state = batch, heads, value_size, key_size
        if at.has(self.STATE):
            require_shape(at, at.shape(self.STATE), state, _STATE_FITS)
        decays = product(at.shape(_DECAY)[len(tokens) :]) if at.has(_DECAY) else heads
        update = decays + key_heads * key_size + heads * value_size
        return (*tokens, heads, value_size), state, (batch, self.attr("state_update_capacity", 0) * update)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return np.dtype(np.float32) if output else at.fact(0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shapes = self._shapes(at)[: len(self.node.outputs)]
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate(shapes)]

    def run(self, at: RunContext) -> Outputs:
        if self.attr("state_update_capacity", 0):
            raise UnsupportedError(f"There is no kernel for {self.node.label} with captured state updates.")
        shape, state_shape, no_updates = map(numbers, self._shapes(at))
        count, (batch, heads, *_) = math.prod(shape[:-2]), state_shape
        ends = (
            at.ints(self.OFFSETS)
            if at.has(self.OFFSETS)
            else [count // max(batch, 1) * i for i in range(batch + 1)]
        )
        at.require(
            ends[0] == 0 and ends[-1] == count and sorted(ends) == [*ends],
            "the offsets must rise from 0 to the number of tokens",
        )
        (query, key, value), (decays, has_rate) = self._operands(at, count), self.gates(at)
        decay = self._decay(at, count, heads) if decays else None
        rate = widened(at.array(_RATE)).reshape(1, count, heads) if has_rate else None
        if rate is not None and self.attr("beta_activation", "none") == "sigmoid":
            rate = sigmoid(rate)
        states = at.array(self.STATE).copy() if at.has(self.STATE) else np.zeros(state_shape, np.float32)
        output = np.empty(value.shape, at.dtype(0))
        for sample, own in enumerate(map(slice, ends, ends[1:])):
            gates = (None if gate is None else gate[:, own] for gate in (decay, rate))
            state = states[sample, None].swapaxes(2, 3)
            output[:, own], state[...] = linear_attention(
                query[:, own], key[:, own], value[:, own], state, *gates
            )
        return output.reshape(shape), states, np.empty(no_updates, np.float32)

    def _operands(self, at: RunContext, count: int) -> list[Array]:
        """The queries, keys and values of all samples, as one sequence."""
        heads = [numbers(shape[-2:]) for shape in self._operand_shapes(at)]
        width = math.prod(heads[0])
        parts = at.inputs[:3] if at.has(1) else np.split(at.array(0), [width, 2 * width], -1)
        query, key, value = (widened(x).reshape(1, count, *head) for x, head in zip(parts, heads))
        if self.attr("qk_l2_norm", 0):
            query, key = (x / np.sqrt(np.vecdot(x, x)[..., None] + 1e-6) for x in (query, key))
        return [self.scaled(query), key, value]

    def _decay(self, at: RunContext, count: int, heads: int) -> Array:
        raw, name = widened(at.array(_DECAY)), self.attr("gate_activation", "none")
        raw = raw.reshape(1, count, heads, raw.size // max(count * heads, 1))
        if name == "none":
            return raw
        at.require(name in ("softplus", "qwen", "sigmoid", "kda"), f"there is no gate activation {name!r}")
        rates = np.exp(at.array(self.LOG_RATES)).reshape(heads, 1)
        raw = raw + at.array(self.DECAY_BIAS).reshape(heads, -1)
        if name in ("softplus", "qwen"):
            return np.asarray(-rates * softplus(raw))
        return np.asarray(self.attr("gate_lower_bound", -5.0) * sigmoid(rates * raw))
