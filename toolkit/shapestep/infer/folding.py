"""Constant folding during inference, and the results that it must not take as known.

IEEE 754 fixes the result of +, -, *, / and sqrt in float32. It does not fix that of Log or Pow, and runtimes
carry float16 chains in float32. Such a result is known only to lie in a range, which later nodes hand on.
It becomes known again at a node that gives the same at both ends, as Floor does for 9.97 but not for 13.0.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from shapestep.ops import Fact, Op, Rearrange, RunContext
from shapestep.ops.elementwise import Cast, Elementwise, Identity, Pow
from shapestep_kernels.arrays import Array
from shapestep_kernels.casts import is_narrow_float

_LARGEST_FOLDED_INPUT = 4096
_MOST_APPROXIMATE_INPUTS = 3
_ULPS = 2
"""How far a good library's Log, Exp or Pow may be from the exact result."""


def can_fold(op: Op, inputs: Sequence[Fact | None], outputs: Sequence[Fact]) -> bool:
    """Whether small constants go in, and small tensors that are not yet known come out."""
    for fact in inputs:
        if (
            fact is not None
            and fact.approximately is None
            and (fact.data is None or fact.data.size > _LARGEST_FOLDED_INPUT)
        ):
            return False
    is_wanted = all(fact.is_small and fact.data is None for fact in outputs)
    return is_wanted and op.is_pure and op.can_run and not op.borrowed_kernel


def folded(op: Op, inputs: Sequence[Fact | None], outputs: Sequence[Fact]) -> Sequence[Fact]:
    """The outputs' facts with what the kernel says of their contents."""
    choices = [_possible(fact) for fact in inputs]
    approximate = sum(len(choice) > 1 for choice in choices)
    if not approximate and not (isinstance(op, Elementwise) and rounds_differently(op, outputs[0])):
        results = op.evaluate(RunContext(op.node, [choice[0] for choice in choices]))
        return [
            Fact.of(data) if isinstance(data, np.ndarray) else fact for fact, data in zip(outputs, results)
        ]
    if (
        len(outputs) != 1
        or approximate > _MOST_APPROXIMATE_INPUTS
        or not isinstance(op, Elementwise | Rearrange | Identity)
    ):
        return outputs
    candidates = [
        result for operands in product(*choices) for result in _candidates(op, operands, inputs, outputs[0])
    ]
    if all(
        np.array_equal(result, candidates[0], equal_nan=result.dtype.kind == "f") for result in candidates
    ):
        return [Fact.of(candidates[0].astype(outputs[0].dtype))]
    if candidates[0].dtype.kind != "f":
        return outputs
    bounds = np.min(candidates, 0), np.max(candidates, 0)
    return [
        Fact(outputs[0].dtype, outputs[0].shape, approximately=(np.asarray(bounds[0]), np.asarray(bounds[1])))
    ]


def rounds_differently(op: Elementwise, result: Fact) -> bool:
    """Whether two correct runtimes may disagree on the last bits of this node's result."""
    if result.dtype is None or op.is_quantized:
        return False
    return is_narrow_float(result.dtype) or (result.dtype.kind == "f" and not op.is_correctly_rounded)


def _possible(fact: Fact | None) -> Sequence[Array | None]:
    """An input's contents, or the two ends of their range."""
    if fact is not None and fact.approximately is not None:
        return fact.approximately
    return [None if fact is None or fact.data is None else fact.data.array]


def _candidates(
    op: Op, operands: Sequence[Array | None], inputs: Sequence[Fact | None], output: Fact
) -> list[Array]:
    """What runtimes may give for these operands. Floats come as float64."""

    def evaluated(arrays: Sequence[Array | None]) -> Array:
        return _widened(np.asarray(op.evaluate(RunContext(op.node, arrays))[0]))

    stored = evaluated(
        [None if x is None or fact is None else x.astype(fact.dtype) for x, fact in zip(operands, inputs)]
    )
    wide = [None if x is None else _widened(x) for x in operands]
    if (
        isinstance(op, Cast)
        and output.dtype is not None
        and is_narrow_float(output.dtype)
        and wide[0] is not None
    ):
        return [stored, wide[0].astype(np.float64)]
    is_narrow = any(f is not None and f.dtype is not None and is_narrow_float(f.dtype) for f in inputs)
    if not isinstance(op, Elementwise) or op.is_correctly_rounded or stored.dtype.kind != "f":
        return [stored, evaluated(wide)] if is_narrow else [stored]
    exact = evaluated(wide)
    # A power with an exponent such as 1/3 may come out whole here and one ulp less elsewhere.
    is_plain = not isinstance(op, Pow) or (
        wide[1] is not None and bool(np.all(wide[1] * 2 == np.rint(wide[1] * 2)))
    )
    is_double = output.dtype == np.float64
    is_exact = (exact == stored) & is_plain & (isinstance(op, Pow) or not is_double or np.isin(exact, (0, 1)))
    slack = np.where(
        is_exact | ~np.isfinite(exact),
        0,
        np.abs(exact) * _ULPS * np.finfo(np.float64 if is_double else np.float32).eps,
    )
    return [stored, exact - slack, exact + slack]


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype.kind == "f" or is_narrow_float(array.dtype) else array
