"""Recognize activation functions that an exporter spelled out in arithmetic."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shapestep.ir import Patch, Value
from shapestep.ops import Op
from shapestep.ops.elementwise import Add, Div, Erf, HardSigmoid, Mul, Sigmoid, Tanh
from shapestep.passes.shared.clamps import Limits, as_clamp, fused_limits
from shapestep.passes.shared.fusing import plain_producer, require_no_activation
from shapestep.passes.shared.patterns import (
    Product,
    are_close,
    as_polynomial,
    as_product,
    polynomial_of,
    require_fusable_floats,
    split_number,
)
from shapestep.passes.shared.proofs import shapes_differ
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite
from shapestep_kernels.arrays import Array

_ERF_ARGUMENT = (0, math.sqrt(0.5))
_TANH_ARGUMENT = (0, math.sqrt(2 / math.pi), 0, math.sqrt(2 / math.pi) * 0.044715)


@rewrite(on=(Mul, Div))
def fuse_gelu(op: Mul | Div, facts: Facts) -> Patch | Declined:
    """x * (1 + erf(x / √2)) / 2 is Gelu, and so is its approximation by tanh."""
    emit, product = _start(op, facts, "Gelu")
    for x, gate in _gated(product):
        plus = plain_producer(gate, Add, facts)
        curve, one = (plus and split_number(plus, facts)) or (None, None)
        function = plain_producer(curve, Op, facts)
        if one != 1 or not isinstance(function, Erf | Tanh):
            continue
        is_tanh, argument = isinstance(function, Tanh), as_polynomial(function.node.input(0), x, facts)
        is_half = are_close([product.coefficient], [0.5], x, facts)
        if is_half and are_close(argument, _TANH_ARGUMENT if is_tanh else _ERF_ARGUMENT, x, facts):
            return _fused(emit, x, "Gelu", approximate="tanh" if is_tanh else "none")
    return Declined("it is not x * (1 + erf(x / √2)) / 2, nor the same with tanh")


@rewrite(on=(Mul, Div))
def fuse_hard_swish(op: Mul | Div, facts: Facts) -> Patch | Declined:
    """x * clip(x + 3, 0, 6) / 6 is HardSwish."""
    emit, product = _start(op, facts, "HardSwish")
    for x, gate in _gated(product):
        if ramp := _as_ramp(gate, x, facts):
            line, top = ramp
            scaled = [*(line * product.coefficient), top * product.coefficient]
            if are_close(scaled, (1 / 2, 1 / 6, 1), x, facts) and top > 0:
                return _fused(emit, x, "HardSwish")
    return Declined("it is not x * clip(x + 3, 0, 6) / 6")


@rewrite(on=(Mul, Div))
def fuse_hard_sigmoid(op: Mul | Div, facts: Facts) -> Patch | Declined:
    """clip(x + a, 0, b) / b is HardSigmoid."""
    emit, product = _start(op, facts, "HardSigmoid")
    if len(product.factors) == 1 and not product.divisors:
        source, limits = as_clamp(facts.producer(product.factors[0]), facts) or (None, Limits())
        plus = plain_producer(source, Add, facts)
        shifted = plus and split_number(plus, facts)
        scale = product.coefficient
        if shifted and limits.low == 0 and are_close([limits.high * scale], [1], shifted[0], facts):
            return _fused(emit, shifted[0], "HardSigmoid", alpha=scale, beta=shifted[1] * scale)
    return Declined("it is not clip(x + a, 0, b) / b")


@rewrite(on=Mul)
def fuse_swish(op: Mul, facts: Facts) -> Patch | Declined:
    """x * sigmoid(a * x) is Swish."""
    emit, product = _start(op, facts, "Swish")
    for x, gate in _gated(product) if product.coefficient == 1 else ():
        sigmoid = plain_producer(gate, Sigmoid, facts)
        line = as_polynomial(sigmoid.node.input(0), x, facts) if sigmoid else None
        if line is not None and len(line) == 2 and line[0] == 0:
            return _fused(emit, x, "Swish", alpha=float(line[1]))
    return Declined("it is not x * sigmoid(a * x)")


def _start(op: Mul | Div, facts: Facts, name: str) -> tuple[Emitter, Product]:
    emit = Emitter(op, facts)
    emit.require(name)
    require_fusable_floats(op, emit)
    require_no_activation(op)
    return emit, as_product(op, facts)


def _gated(product: Product) -> Iterator[list[Value]]:
    """Both ways to read a product as a tensor times a function of it."""
    if len(product.factors) == 2 and not product.divisors:
        yield from (product.factors, product.factors[::-1])


def _as_ramp(value: Value, x: Value, facts: Facts) -> tuple[Array, float] | None:
    """The polynomial in `x` and the upper limit, if a value is one clamped from 0 up."""
    op = facts.producer(value)
    if op is None or op.is_quantized:
        return None
    if isinstance(op, HardSigmoid):
        is_direct = op.node.input(0) is x
        return (np.array([op.parameters["beta"], op.parameters["alpha"]]), 1) if is_direct else None
    if clamp := as_clamp(op, facts):
        line, limits = as_polynomial(clamp[0], x, facts), clamp[1]
    else:
        line, limits = polynomial_of(op, x, facts), fused_limits(op) or Limits()
    return (line, limits.high) if line is not None and limits.low == 0 else None


def _fused(emit: Emitter, x: Value, name: str, **attrs: Any) -> Patch | Declined:
    if not emit.facts.same_shape(x, emit.old.output()):
        return shapes_differ(x, emit.old.output(), emit.facts)
    return emit.patch(emit.activation(name, x, **attrs)).because(f"it spells out {name} of {x.name!r}")


PASS = Pass(
    "fuse_activations",
    "Recognize Gelu, HardSwish, HardSigmoid and Swish, where the format and its opset have them.",
    (fuse_gelu, fuse_hard_swish, fuse_hard_sigmoid, fuse_swish),
)
