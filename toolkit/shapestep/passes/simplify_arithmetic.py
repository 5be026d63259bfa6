"""Remove arithmetic and logic that leave a tensor as it is, and copies that broadcasting makes anyway."""

from dataclasses import replace

import numpy as np

from shapestep.ir import Patch, Value
from shapestep.ops import Op
from shapestep.ops.creation import Fill
from shapestep.ops.elementwise import (
    Add,
    And,
    Compare,
    Div,
    Elementwise,
    Mul,
    Neg,
    Not,
    Or,
    Pow,
    Relu,
    Sub,
    Where,
)
from shapestep.ops.layout import Expand
from shapestep.passes.shared.proofs import bypassed, require_plain_copies, shapes_differ, uniform
from shapestep.passes.shared.signed_zeros import sign_of_zero_may_show
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite
from shapestep_kernels.arrays import Array

_NEUTRAL: dict[type[Op], tuple[int, tuple[int, ...]]] = {
    Add: (0, (1, 0)),
    Sub: (0, (1,)),
    Mul: (1, (1, 0)),
    Div: (1, (1,)),
    Pow: (1, (1,)),
    And: (True, (1, 0)),
    Or: (False, (1, 0)),
}
"""For each kind, the number that changes nothing, and the inputs at which it does so."""


@rewrite(on=tuple(_NEUTRAL))
def drop_neutral_operand(op: Elementwise, facts: Facts) -> Patch | Declined:
    """x + 0, x - 0, x * 1, x / 1, x ** 1, x and true, and x or false are x."""
    neutral, places = next(entry for kind, entry in _NEUTRAL.items() if isinstance(op, kind))
    node = op.node
    for place in places:
        number = uniform(node.input(place), facts)
        if number is not None and number.item() == neutral:
            source, result = node.input(1 - place), node.output()
            if not facts.same_shape(source, result) or facts.dtype(source) != facts.dtype(result):
                return shapes_differ(source, result, facts)
            if _clears_negative_zero(op, number) and sign_of_zero_may_show(result, facts):
                return Declined("it turns -0.0 into 0.0, and a later node may tell the two apart")
            return bypassed(op, source, f"every element of {node.input(place).name!r} is {neutral}")
    return Declined(lambda: f"no operand is {neutral} throughout")


def _clears_negative_zero(op: Op, zero: Array) -> bool:
    """Of the four ways to add or subtract a float zero, only x + -0.0 and x - 0.0 keep every x."""
    return isinstance(op, Add | Sub) and zero.dtype.kind == "f" and np.signbit(zero) == isinstance(op, Sub)


@rewrite(on=Where)
def take_decided_side(op: Where, facts: Facts) -> Patch | Declined:
    """A Where whose condition is the same everywhere, or whose sides are one tensor, is that side."""
    node = op.node
    verdict = uniform(node.input(0), facts)
    if verdict is None and node.input(1) is not node.input(2):
        return Declined("its condition is not the same everywhere")
    chosen = node.input(1 if verdict else 2)
    if not facts.same_shape(chosen, node.output()):
        return shapes_differ(chosen, node.output(), facts)
    if facts.dtype(chosen) != facts.dtype(node.output()):
        return Declined("it also converts the side that it takes")
    reason = "its two sides are one" if verdict is None else f"its condition is always {bool(verdict)}"
    return bypassed(op, chosen, reason)


@rewrite(on=Where)
def swap_negated_sides(op: Where, facts: Facts) -> Patch | Declined:
    """A Where on a negated condition is a Where on the condition, with its sides swapped."""
    node = op.node
    negation = facts.producer(node.input(0), Not)
    if negation is None:
        return Declined("its condition is not negated")
    swapped = {0: negation.node.input(0), 1: node.input(2), 2: node.input(1)}
    return Patch.rewire(node, swapped).because(f"its condition comes from {negation.node.label}")


@rewrite(on=(Not, Neg, Relu))
def drop_repeated_function(op: Elementwise, facts: Facts) -> Patch | Declined:
    """A second Not or Neg undoes the first, and a second Relu does nothing."""
    inner = facts.producer(op.node.input(0))
    if inner is None or inner.node.op != op.node.op or type(inner) is not type(op):
        return Declined("its input does not come from the same op")
    if isinstance(op, Relu):
        return bypassed(op, op.node.input(0), f"{inner.node.label} has done the same")
    if op.is_quantized or inner.is_quantized:
        return Declined("quantized values may saturate in between")
    return bypassed(op, inner.node.input(0), f"it undoes {inner.node.label}")


@rewrite(on=(Add, Sub, Mul, Div, Pow, And, Or, Compare, Where))
def leave_to_broadcasting(op: Elementwise, facts: Facts) -> Patch | Declined:
    """Drop an Expand or a fill from an operand that the op would broadcast anyway."""
    node = op.node
    declined = Declined("no operand is expanded or filled")
    for place, operand in enumerate(node.reads):
        producer = facts.producer(operand)
        if not isinstance(producer, Expand | Fill):
            continue
        shape = facts.shape(node.output())
        if not Emitter(op, facts).broadcasts(node, len(shape)):
            return Declined("its kernel may not broadcast")
        source = _unexpanded(producer, op, facts)
        if source is not None:
            edited = replace(node, inputs=(*node.inputs[:place], source, *node.inputs[place + 1 :]))
            if facts.would_give(edited, shape):
                reason = f"it gives {facts.shape_text(node.output())} without {producer.node.label}"
                return Patch.replace(node, edited).because(reason)
        declined = Declined(f"its result may be smaller without {producer.node.label}")
    return declined


def _unexpanded(producer: Expand | Fill, reader: Op, facts: Facts) -> Value | None:
    if isinstance(producer, Expand):
        require_plain_copies(producer)
        return producer.node.input(0)
    number = uniform(producer.node.output(), facts)
    return None if number is None else Emitter(reader, facts).constant(number)


PASS = Pass(
    "simplify_arithmetic",
    "Remove arithmetic and logic that change nothing, and expansions that broadcasting makes needless.",
    (
        drop_neutral_operand,
        take_decided_side,
        swap_negated_sides,
        drop_repeated_function,
        leave_to_broadcasting,
    ),
)
