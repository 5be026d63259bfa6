"""Fold a scale and a shift into the weights and the bias of the layer before them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shapestep.ir import Node, Patch, Value, Weights
from shapestep.ops import Op
from shapestep.ops.elementwise import Add, Div, Mul, Sub
from shapestep.ops.layout import Reshape
from shapestep.ops.linear import Dense, MatMul
from shapestep.ops.normalization import BatchNorm, InstanceNorm, LayerNorm, RmsNorm
from shapestep.ops.spatial import Conv, ConvTranspose
from shapestep.passes.shared.clamps import Limits, fused_limits
from shapestep.passes.shared.fusing import (
    require_no_activation,
    require_private,
    require_unquantized,
)
from shapestep.passes.shared.proofs import shapes_differ
from shapestep.passes.shared.scaling import scaled
from shapestep.rewriting import CannotRewrite, Declined, Emitter, Facts, Pass, rewrite
from shapestep_kernels.arrays import Array

_LAYERS = Conv | ConvTranspose | Dense | MatMul | BatchNorm | InstanceNorm | LayerNorm | RmsNorm
_LARGEST_FACTOR = 1e15
"""Beyond it, and below its inverse, scaled weights could leave the range of float32."""

_LARGEST_SHIFT = 2**13
"""From here on, float32 has steps of 0.001 or more. Adding 1.5 * 2**23 is a known way to round."""

_NO_LAYER = Declined("no operand comes from a layer with weights while the other is a constant")


class _Layer(NamedTuple):
    """An op whose every output channel is linear in one slice of its weights, plus perhaps a bias."""

    op: Op
    channel_axis: int
    """Of the output."""
    weight_axis: int
    bias_input: int | None
    groups: int = 1
    """If several, the first axis of the weights tells the group, and `weight_axis` the channel in it."""


class _Affine(NamedTuple):
    """`x * factors + shifts`, each a float64 vector over the channels, or None if it does nothing."""

    factors: Array | None
    shifts: Array | None


@rewrite(on=(Mul, Div, Add, Sub))
def fold_constant_into_layer(op: Mul | Div | Add | Sub, facts: Facts) -> Patch | Declined:
    """Fold a constant scale or shift of each channel into the weights or the bias of the layer before it."""
    place = int(op.node.input(0).constant is not None)
    source, operand = op.node.input(place), op.node.input(1 - place)
    if operand.constant is None:
        return _NO_LAYER
    reshape = facts.producer(source, Reshape)
    producer = facts.producer(reshape.node.input(0) if reshape else source)
    if not isinstance(producer, _LAYERS):
        return _NO_LAYER
    if not facts.same_shape(source, op.node.output()):
        return shapes_differ(source, op.node.output(), facts)
    if facts.dtype(source) != facts.dtype(op.node.output()):
        return Declined("it also converts the layer's result")
    layer = _as_layer(producer, op, facts)
    rank, axis = len(facts.shape(source)), layer.channel_axis
    if reshape:
        _require_same_channels(reshape, layer, facts)
    numbers = _by_channel(operand, axis % rank, rank, _channel_count(layer, facts), facts)
    if isinstance(op, Add | Sub) and np.abs(numbers).max(initial=0) >= _LARGEST_SHIFT:
        return Declined(
            "the shift is so large that adding it rounds the result, which a folded one would not"
        )
    return _folded(layer, _as_affine(op, place, numbers), reshape, op, facts)


@rewrite(on=BatchNorm)
def fold_batch_norm(op: BatchNorm, facts: Facts) -> Patch | Declined:
    """Fold a BatchNormalization in inference mode into the weights and the bias of the layer before it."""
    producer = facts.producer(op.node.input(0))
    if not isinstance(producer, _LAYERS):
        return Declined("its input does not come from a layer with weights")
    if op.is_training or not op.is_per_channel:
        return Declined("it is in training mode, or its parameters are not for each channel")
    layer, rank = _as_layer(producer, op, facts), len(facts.shape(op.node.input(0)))
    if layer.channel_axis % rank != 1:
        return Declined(f"the channels of {producer.node.label} are not on axis 1")
    gain, bias, mean, variance = (_numbers(value, facts) for value in op.node.reads[1:])
    with np.errstate(all="ignore"):
        factors = gain / np.sqrt(variance + op.epsilon)
        return _folded(layer, _Affine(factors, bias - mean * factors), None, op, facts)


@rewrite(on=Add)
def add_bias_to_product(op: Add, facts: Facts) -> Patch | Declined:
    """Fuse a matrix product and the bias that is added to it into one dense layer."""
    for result, bias in (op.node.reads, op.node.reads[::-1]):
        if result is not bias and (product := facts.producer(result, MatMul)):
            require_private(result, facts)
            require_unquantized(product, op)
            if facts.dtype(result).kind != "f":
                return Declined("runtimes have the fused op for floats only")
            if not facts.same_shape(result, op.node.output()):
                return shapes_differ(result, op.node.output(), facts)
            emit = Emitter(op, facts)
            return emit.patch(emit.dense(product, bias)).because(
                f"it only adds {bias.name!r} to {product.node.label}"
            )
    return Declined("no operand comes from a matrix product")


def _as_layer(op: Op, follower: Op, facts: Facts) -> _Layer:
    require_private(op.node.output(), facts)
    require_unquantized(op, follower)
    require_no_activation(op)
    if (dtype := facts.dtype(op.node.input(1))) not in (np.float32, np.float64):
        raise CannotRewrite(f"folding into {dtype} weights would change their rounding")
    if len(op.node.results) > 1:
        raise CannotRewrite(f"{op.node.label} has further outputs")
    weights = facts.shape(op.node.input(1))
    match op:
        case Conv() | ConvTranspose():
            groups = op.groups(facts.at(op)) if isinstance(op, ConvTranspose) else 1
            if isinstance(groups, int):
                return _Layer(op, op.channel_axis, op.output_channel_axis, op.bias_input, groups)
        case Dense() if op.has_plain_weights:
            return _Layer(op, -1, op.feature_axis, op.BIAS)
        case MatMul() if len(weights) == 2:
            return _Layer(op, -1, 0 if op.transposes(1) else 1, None)
        case BatchNorm() | InstanceNorm() if len(weights) == 1 < len(facts.shape(op.node.input(0))):
            return _Layer(op, 1, 0, op.BIAS)
        case LayerNorm() | RmsNorm() if weights == facts.shape(op.node.output())[-1:]:
            return _Layer(op, -1, 0, op.BIAS if op.centers else None)
    raise CannotRewrite(f"the weights of {op.node.label} have no axis of output channels")


def _channel_count(layer: _Layer, facts: Facts) -> int:
    count = facts.shape(layer.op.node.output())[layer.channel_axis]
    if not isinstance(count, int) or not count:
        raise CannotRewrite(f"{layer.op.node.label} has {count} channels")
    return count


def _require_same_channels(reshape: Reshape, layer: _Layer, facts: Facts) -> None:
    require_private(reshape.node.output(), facts)
    before, after = facts.shape(reshape.node.input(0)), facts.shape(reshape.node.output())
    if layer.channel_axis != -1 or before[-1:] != after[-1:]:
        raise CannotRewrite(f"{reshape.node.label} may move the channels")


def _numbers(value: Value, facts: Facts) -> Array:
    array = facts.constant(value)
    if array is None:
        raise CannotRewrite(f"{value.name!r} is not a constant")
    return array.astype(np.float64)


def _by_channel(value: Value, axis: int, rank: int, count: int, facts: Facts) -> Array:
    """A constant that broadcasts against a tensor of this rank, as one number for each channel."""
    shape = facts.shape(value)
    if any(size != 1 for at, size in enumerate(shape, rank - len(shape)) if at != axis):
        raise CannotRewrite(f"{value.name!r} differs along other axes than the channels")
    return np.broadcast_to(_numbers(value, facts).ravel(), count)


def _as_affine(op: Op, place: int, numbers: Array) -> _Affine:
    """`place` is the input at which the layer's result comes in."""
    match op:
        case Mul():
            return _Affine(numbers, None)
        case Add():
            return _Affine(None, numbers)
        case Sub():
            return _Affine(np.full_like(numbers, -1), numbers) if place else _Affine(None, -numbers)
    if place or not numbers.all():
        raise CannotRewrite("it divides by the layer's result, or by zero")
    return _Affine(1 / numbers, None)


def _folded(layer: _Layer, affine: _Affine, reshape: Reshape | None, follower: Op, facts: Facts) -> Patch:
    emit, node = Emitter(follower, facts), layer.op.node
    if affine.factors is not None:
        node = _with_input(node, 1, _scaled_weights(layer, affine.factors, emit))
    if (bias := _new_bias(layer, affine, facts)) is not None:
        if layer.bias_input is None:
            raise CannotRewrite(f"{node.label} has no bias")
        node = _with_input(
            node, layer.bias_input, emit.constant(bias, facts.dtype(layer.op.node.input(1)), "bias")
        )
        if isinstance(layer.op, Dense):
            node = layer.op.with_unscaled_bias(node)
    if (limits := fused_limits(follower)) != Limits():
        if limits is None:
            raise CannotRewrite(f"{follower.node.label} applies an activation that is no clamp")
        node = emit.with_clamp(node, *limits)
    reason = f"it is the same for all of each output channel of {node.label}"
    if reshape is None:
        return Patch.replace(
            [layer.op.node, follower.node], replace(node, outputs=follower.node.outputs)
        ).because(reason)
    between = emit.like(node.output(), node.op)
    moved = replace(_with_input(reshape.node, 0, between), outputs=follower.node.outputs)
    removed = [layer.op.node, reshape.node, follower.node]
    return Patch.replace(removed, replace(node, outputs=(between,)), moved).because(reason)


def _scaled_weights(layer: _Layer, factors: Array, emit: Emitter) -> Value:
    weights, sizes = _weights_of(layer.op, emit.facts), np.abs(factors[factors != 0])
    _require_room(layer.op.node.input(1), weights, emit.facts)
    if not ((sizes > 1 / _LARGEST_FACTOR) & (sizes < _LARGEST_FACTOR)).all():
        raise CannotRewrite("its factors are not finite, or would take the weights out of their range")
    shape = [1] * len(weights.shape)
    if layer.groups > 1:
        shape[0] = weights.shape[0]
        factors = np.repeat(factors.reshape(layer.groups, -1), shape[0] // layer.groups, axis=0)
    shape[layer.weight_axis] = weights.shape[layer.weight_axis]
    return emit.stored(scaled(weights, factors.reshape(shape)))


def _new_bias(layer: _Layer, affine: _Affine, facts: Facts) -> Array | None:
    """None if the layer had none and needs none."""
    inputs, place, count = layer.op.node.inputs, layer.bias_input, _channel_count(layer, facts)
    old = inputs[place] if place is not None and place < len(inputs) else None
    bias = affine.shifts
    if old is not None:
        rank = max(len(facts.shape(old)), 1)
        kept = _by_channel(old, rank - 1, rank, count, facts) * (
            layer.op.beta if isinstance(layer.op, Dense) else 1
        )
        with np.errstate(all="ignore"):
            bias = kept * (1 if affine.factors is None else affine.factors) + (0 if bias is None else bias)
    if bias is not None and not (np.abs(bias) <= np.finfo(np.float32).max).all():
        raise CannotRewrite("the new bias would not be finite")
    return bias


def _weights_of(op: Op, facts: Facts) -> Weights:
    value = op.node.input(1)
    if value.constant is None:
        raise CannotRewrite(f"the weights of {op.node.label} are not constants")
    return value.constant


def _require_room(value: Value, weights: Weights, facts: Facts) -> None:
    """Weights that other nodes read too would be stored twice."""
    facts.storage.require_room(weights.nbytes, [value] if facts.has_one_reader(value) else [])


def _with_input(node: Node, place: int, value: Value) -> Node:
    inputs = [*node.inputs, *[None] * (place + 1 - len(node.inputs))]
    inputs[place] = value
    return replace(node, inputs=tuple(inputs))


PASS = Pass(
    "fuse_layers",
    "Fold BatchNorm, and scales and shifts by constants, into the weights and the bias before them.",
    (add_bias_to_product, fold_constant_into_layer, fold_batch_norm),
)
