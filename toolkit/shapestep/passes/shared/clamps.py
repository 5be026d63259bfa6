"""Reads Relu, Clip, Min and Max as one thing: a clamp between two limits."""

from __future__ import annotations

import math
from typing import NamedTuple

from shapestep.errors import UnsupportedError
from shapestep.ir import Value
from shapestep.ops import Op
from shapestep.ops.core.fused import activation_range
from shapestep.ops.elementwise import Clip, Max, Min, Relu
from shapestep.passes.shared.patterns import split_number
from shapestep.rewriting import Facts


class Limits(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def then(self, later: Limits) -> Limits:
        """The one clamp that is this one followed by another."""
        return Limits(*(min(max(limit, later.low), later.high) for limit in self))

    def __str__(self) -> str:
        return f"[{self.low:g}, {self.high:g}]"


def fused_limits(op: Op) -> Limits | None:
    """What an op's fused activation lets through; None if it is no clamp."""
    try:
        return Limits(*activation_range(op.node))
    except UnsupportedError:
        return None


def as_clamp(op: Op | None, facts: Facts) -> tuple[Value, Limits] | None:
    """The tensor that an op clamps and its constant limits, if that is all it does."""
    if isinstance(op, Relu):
        return op.node.input(0), Limits(0)
    if isinstance(op, Clip) and all(value.constant for value in op.node.reads[1:]):
        low, high = op.limits(facts.at(op))
        source, limits = (
            op.node.input(0),
            Limits(-math.inf if low is None else low, math.inf if high is None else high),
        )
    elif isinstance(op, Min | Max) and (found := split_number(op, facts)):
        source, limits = found[0], Limits(high=found[1]) if isinstance(op, Min) else Limits(found[1])
        if not facts.same_shape(source, op.node.output()):
            return None
    else:
        return None
    return (source, limits) if limits.low <= limits.high else None
