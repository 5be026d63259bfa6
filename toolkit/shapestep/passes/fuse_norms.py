"""Recognize LayerNorm and RMSNorm. They start with a gain of one, which `fuse_layers` then fills in."""

from typing import NamedTuple

import numpy as np

from shapestep.ir import Patch, Value
from shapestep.ops import Op
from shapestep.ops.elementwise import Add, Div, Mul, Pow, Rsqrt, Sqrt, Square, Sub
from shapestep.ops.reduction import ReduceMean
from shapestep.passes.shared.fusing import plain_producer, require_no_activation
from shapestep.passes.shared.patterns import Product, as_product, number, require_fusable_floats, split_number
from shapestep.passes.shared.proofs import shapes_differ
from shapestep.passes.shared.reshaping import numbers_in
from shapestep.rewriting import CannotRewrite, Declined, Emitter, Facts, Pass, rewrite


class _Deviation(NamedTuple):
    """`sqrt(mean(x * x) + epsilon)` over the last `depth` axes."""

    x: Value
    depth: int
    epsilon: float


@rewrite(on=(Mul, Div))
def fuse_norm(op: Mul | Div, facts: Facts) -> Patch | Declined:
    """x / sqrt(mean(x * x) + epsilon) is RMSNorm, and the same of x - mean(x) is LayerNorm."""
    emit = Emitter(op, facts)
    emit.require("LayerNormalization", "RMSNormalization")
    require_fusable_floats(op, emit)
    require_no_activation(op)
    product = as_product(op, facts)
    deviation = _take_deviation(product, facts)
    if deviation is None or deviation.x not in product.factors or product.divisors:
        return Declined("it does not divide a tensor by its own root mean square over its last axes")
    product.factors.remove(deviation.x)
    if len(product.factors) > 1:
        return Declined("it has further factors")
    if not facts.same_shape(deviation.x, op.node.output()):
        return shapes_differ(deviation.x, op.node.output(), facts)
    result = _normalized(deviation, product.coefficient, emit)
    name = emit.nodes[-1].op
    for gain in product.factors:
        result = emit.elementwise("Mul", result, gain)
    return emit.patch(result).because(f"it spells out {name} with an epsilon of {deviation.epsilon:g}")


def _normalized(deviation: _Deviation, gain: float, emit: Emitter) -> Value:
    x, depth, epsilon = deviation
    shape = emit.facts.shape(x)
    sizes = numbers_in(shape[-depth:])
    if sizes is None or 0 in sizes:
        raise CannotRewrite(f"the normalized axes of {emit.facts.shape_text(x)} must have fixed sizes")
    gains = emit.constant(np.full(sizes, gain), emit.dtype(x), "gain")
    if emit.has("LayerNormalization") and (uncentered := _before_centering(x, depth, emit.facts)):
        return emit.layer_norm(uncentered, gains, depth, epsilon)
    return emit.rms_norm(x, gains, depth, epsilon)


def _take_deviation(product: Product, facts: Facts) -> _Deviation | None:
    """Find the deviation that a product divides by, and take it out."""
    for values, power in ((product.divisors, 0.5), (product.factors, -0.5)):
        for value in values:
            if deviation := _under_root(_base_of(value, power, facts), facts):
                values.remove(value)
                return deviation
    return None


def _under_root(value: Value | None, facts: Facts) -> _Deviation | None:
    plus = plain_producer(value, Add, facts)
    variance, epsilon = (plus and split_number(plus, facts)) or (None, 0.0)
    mean = _as_mean(variance, facts)
    x = mean and _base_of(mean[0], 2, facts)
    return _Deviation(x, mean[1], epsilon) if mean and x and epsilon > 0 else None


def _base_of(value: Value | None, power: float, facts: Facts) -> Value | None:
    """The tensor of which a value is this power."""
    op = plain_producer(value, Op, facts)
    match op:
        case Pow():
            is_power = number(op.node.input(1), facts) == power
        case Mul():
            is_power = power == 2 and op.node.input(0) is op.node.input(1)
        case Square() | Sqrt() | Rsqrt():
            is_power = isinstance(op, {2: Square, 0.5: Sqrt, -0.5: Rsqrt}[power])
        case _:
            return None
    return op.node.input(0) if is_power else None


def _as_mean(value: Value | None, facts: Facts) -> tuple[Value, int] | None:
    """The tensor and the number of its last axes, if a value is its mean over those."""
    mean = plain_producer(value, ReduceMean, facts)
    if mean is None or not mean.keepdims:
        return None
    source, axes = mean.node.input(0), mean.axes(facts.at(mean))
    rank = len(facts.shape(source))
    return (source, len(axes)) if axes and axes == tuple(range(rank - len(axes), rank)) else None


def _before_centering(value: Value, depth: int, facts: Facts) -> Value | None:
    """`x`, if a value is `x - mean(x)` over its last `depth` axes."""
    minus = plain_producer(value, Sub, facts)
    if minus is None or _as_mean(minus.node.input(1), facts) != (minus.node.input(0), depth):
        return None
    return minus.node.input(0)


PASS = Pass(
    "fuse_norms", "Recognize LayerNorm and RMSNorm, where the format and its opset have them.", (fuse_norm,)
)
