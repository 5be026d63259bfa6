"""Reads arithmetic back as algebra, so that a fusion need not list each order in which it may be written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shapestep.ir import Value
from shapestep.ops import Op
from shapestep.ops.elementwise import Add, Div, Mul, Pow, Reciprocal, Square, Sub
from shapestep.passes.shared.fusing import plain_producer, require_unquantized
from shapestep.rewriting import CannotRewrite, Emitter, Facts
from shapestep_kernels.arrays import Array

_MOST_FACTORS = 6
_DEEPEST_POLYNOMIAL = 6
_PRECISION = {np.dtype(np.float32): 1e-5, np.dtype(np.float16): 2e-3}
"""How closely a constant must match, in the types for which runtimes have the fused ops."""


def require_fusable_floats(op: Op, emit: Emitter) -> None:
    require_unquantized(op)
    if (dtype := emit.dtype(op.node.output())) not in emit.fused_types:
        raise CannotRewrite(f"runtimes lack the fused op for {dtype}")


def are_close(
    found: Array | Sequence[float] | None, wanted: Sequence[float], like: Value, facts: Facts
) -> bool:
    """Whether numbers are the wanted ones, as far as the type of `like` tells them apart."""
    precision = _PRECISION[facts.dtype(like)]
    if found is None or len(found) != len(wanted):
        return False
    return all(math.isclose(*pair, rel_tol=precision) for pair in zip(found, wanted))


def number(value: Value, facts: Facts) -> float | None:
    """What a constant of one element holds."""
    array = facts.constant(value) if value.constant is not None and value.constant.size == 1 else None
    return None if array is None or value.quantization else float(array.item())


def split_number(op: Op, facts: Facts) -> tuple[Value, float] | None:
    """Of an op with two operands that commute: the tensor and the number, if one is a number."""
    for tensor, other in (op.node.reads, op.node.reads[::-1]) if len(op.node.reads) == 2 else ():
        if (found := number(other, facts)) is not None:
            return tensor, found
    return None


@dataclass
class Product:
    """`coefficient * factors / divisors`."""

    coefficient: float = 1.0
    factors: list[Value] = field(default_factory=list)
    divisors: list[Value] = field(default_factory=list)


def as_product(op: Mul | Div, facts: Facts) -> Product:
    """An op's result before any fused activation, with the products that only it reads multiplied out."""
    product, pending = Product(), _operands(op, divides=False)
    for _ in range(2 * _MOST_FACTORS):
        if not pending:
            return product
        value, divides = pending.pop()
        inner = plain_producer(value, Op, facts)
        if found := number(value, facts):
            product.coefficient *= 1 / found if divides else found
        elif isinstance(inner, Mul | Div | Reciprocal) and facts.has_one_reader(value):
            pending += _operands(inner, divides=divides)
        else:
            (product.divisors if divides else product.factors).append(value)
    raise CannotRewrite("it is a product of too many factors")


def _operands(op: Mul | Div | Reciprocal, *, divides: bool) -> list[tuple[Value, bool]]:
    *first, last = op.node.reads
    return [*((value, divides) for value in first), (last, divides == isinstance(op, Mul))]


def as_polynomial(value: Value, x: Value, facts: Facts, depth: int = _DEEPEST_POLYNOMIAL) -> Array | None:
    """The coefficients, from the constant one up, if a value is a polynomial in `x`."""
    if value is x:
        return np.array([0.0, 1.0])
    if (found := number(value, facts)) is not None:
        return np.array([found])
    op = plain_producer(value, Op, facts)
    return None if op is None or not depth else polynomial_of(op, x, facts, depth - 1)


def polynomial_of(op: Op, x: Value, facts: Facts, depth: int = _DEEPEST_POLYNOMIAL) -> Array | None:
    """As `as_polynomial`, for an op's result before any fused activation."""
    if not isinstance(op, Add | Sub | Mul | Div | Pow | Square):
        return None
    first = as_polynomial(op.node.reads[0], x, facts, depth)
    second = None if first is None else as_polynomial(op.node.reads[-1], x, facts, depth)
    if first is None or second is None:
        return None
    algebra = np.polynomial.polynomial
    with np.errstate(all="ignore"):
        match op:
            case Add():
                return algebra.polyadd(first, second)
            case Sub():
                return algebra.polysub(first, second)
            case Mul() | Square():
                return algebra.polymul(first, second)
            case Div() if len(second) == 1:
                return np.asarray(first / second)
            case Pow() if second.tolist() in ([2], [3]):
                return algebra.polypow(first, int(second[0]))
    return None
