"""Size arithmetic that a plain run leaves out, because inference has a formula for each of its results."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from shapestep.dims import Scalar, evaluate, symbols_of
from shapestep.execute.walk import Plan
from shapestep.heap import collector_paused
from shapestep.infer import Inference, Inferred
from shapestep.ir import Value
from shapestep.ops import Basis, Datum, Fact
from shapestep.ops.core.fact import SMALL


class ProvedSizes:
    """A plan without those nodes. The results that it still reads are further inputs of its graph."""

    @collector_paused()
    def __init__(self, inference: Inference) -> None:
        graph, symbols = inference.module.graph, set(inference.inputs.free_symbols)
        is_known = cache(partial(_is_known, symbols))  # Equal facts are mostly one object.
        kept: list[Inferred] = []
        skipped: list[Value | None] = []
        used = set(graph.outputs)
        for step in inference.trace.steps:
            if all(map(is_known, step.outputs)) and _may_skip(step, symbols):
                skipped += step.node.outputs
            else:
                kept.append(step)
                used.update(step.node.reads)
        nodes = tuple(step.node for step in kept)
        given = [value for value in skipped if value is not None and value in used]
        shorter = replace(graph, nodes=nodes, inputs=(*graph.inputs, *given))
        self.plan = Plan(inference.module, shorter, inference.ops, [step.op for step in kept])
        self._facts = [inference.trace.fact(value) for value in given]
        self._last: tuple[Mapping[str, int], list[Datum]] | None = None

    def inputs_at(self, sizes: Mapping[str, int]) -> list[Datum] | None:
        """The further inputs; None if one has no value or does not fit its type, which a run must report."""
        if (last := self._last) is None or last[0] != sizes:
            numbers: dict[Scalar, int | float] = {}

            def number(formula: Scalar) -> int | float:
                if formula not in numbers:
                    numbers[formula] = evaluate(formula, sizes)
                return numbers[formula]

            def datum(fact: Fact) -> Datum:
                if fact.formulas is None:
                    return None if fact.data is None else fact.data.array
                return np.array([*map(number, fact.formulas.flat)], fact.dtype).reshape(fact.formulas.shape)

            try:
                last = self._last = dict(sizes), [*map(datum, self._facts)]
            except ArithmeticError:
                return None
        return last[1]


def _may_skip(step: Inferred, symbols: set[str]) -> bool:
    # A requirement on a size that data decides is checked only by running the node.
    is_safe = not step.needs or all(symbols_of(need.condition) <= symbols for need in step.needs)
    return is_safe and bool(step.outputs) and not step.inner and step.op.is_pure and not step.op.has_effects


def _is_known(symbols: set[str], fact: Fact) -> bool:
    if fact.basis is not Basis.PROVED or fact.present is not True:
        return False
    if fact.formulas is None:
        return fact.data is not None and fact.data.size <= SMALL
    is_exact = fact.dtype is not None and fact.dtype.kind in "iub"
    return is_exact and all(x is not None and symbols_of(x) <= symbols for x in fact.formulas.flat)
