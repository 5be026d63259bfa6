"""The constants that a model compares its inputs with, such as a pad id, which random numbers rarely hit."""

from __future__ import annotations

import math
from collections.abc import Iterator

from shapestep.compare.case import Case
from shapestep.compare.difference import is_float
from shapestep.compare.ports import paired_inputs
from shapestep.infer import Trace
from shapestep.ir import Value
from shapestep.ops import Rearrange
from shapestep.ops.elementwise import Abs, Cast, Clip, Compare, Identity, Max, Min

_MOST = 12
_LARGEST = 1e6
"""Beyond this, a bound only stands for "none"."""


def landmarks(case: Case) -> dict[str, tuple[float, ...]]:
    """For each generated input: such constants of either model, and numbers on both sides of each."""
    found: dict[str, tuple[float, ...]] = {}
    other = case.other_model
    theirs = paired_inputs(case.module, other.module) if other else {}
    given = {*case.feeds, *case.inputs.values, *case.inference.value_symbols}
    for value in (each for each in case.graph.inputs if each.name not in given and not each.default):
        constants = [*_met_by(value, case.inference.trace)]
        constants += _met_by(theirs[value], other.inference.trace) if other and value in theirs else ()
        dtype = value.declared.dtype
        if dtype is None or dtype.kind not in "iuf" or value.quantization or "mask" in value.name.lower():
            continue
        if is_float(dtype):
            numbers = [number for c in constants if c for number in (c, 1.5 * c)]
        else:
            numbers = [math.floor(c) + step for step in (0, 1, -1) for c in constants]
            # Indices and counts have no use for a negative number that the model does not name.
            numbers = [number for number in numbers if number >= 0 or number in constants]
        if numbers:
            found[value.name] = tuple(dict.fromkeys(numbers))[:_MOST]
    return found


def _met_by(value: Value, trace: Trace) -> Iterator[float]:
    worklist, seen = [value], {value}
    for current in worklist:
        for node in trace.graph.consumers.get(current, ()):
            step = trace.step_of[node]
            op = step.op
            for inner in step.inner:
                yield from _met_by(current, inner)
            if isinstance(op, Compare | Min | Max | Clip):
                data = (trace.fact(operand).data for operand in node.inputs if operand)
                numbers = [each.array.item() for each in data if each and each.size == 1]
                numbers += [node.attrs[bound] for bound in ("min", "max") if bound in node.attrs]
                yield from (
                    each for each in numbers if isinstance(each, int | float) and abs(each) < _LARGEST
                )
            elif isinstance(op, Rearrange | Cast | Identity | Abs) and node.inputs[0] is current:
                worklist += [result for result in node.results if result not in seen]
                seen.update(node.results)
