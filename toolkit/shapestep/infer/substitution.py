"""Inference at new sizes: put the numbers into the formulas of the symbolic walk.

A rule runs again wherever numbers may tell it more: where it fails, warns, left a question open, named a
new symbol, or could now know the elements of its result. So the trace is the one that a fresh walk gives.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, TypeAlias

from shapestep.dims import substitute, symbols_of
from shapestep.infer.numbering import RuleApplier, RuleNumbering, is_plain
from shapestep.infer.trace import DataSymbol, Inferred, Trace
from shapestep.ir import Module, Node, Value
from shapestep.ops import Extent, Fact, Precondition

_Outcome: TypeAlias = tuple[Sequence[Fact], Sequence[Precondition]]


class _NoCounterpart(Exception):
    """A formula has a data-dependent size that the new walk did not make."""


class SizeSubstitution(RuleNumbering):
    def __init__(
        self,
        module: Module,
        trace: Trace,
        made: Mapping[str, DataSymbol],
        *,
        earlier: Trace,
        earlier_made: Mapping[str, DataSymbol],
        sizes: Mapping[str, int],
    ) -> None:
        super().__init__(module, trace, made)
        self._earlier, self._earlier_made, self._sizes = earlier, earlier_made, sizes
        self._makers = {symbol.node for symbol in earlier_made.values()}
        self._differing: set[Value] = set()
        """The values of which the new walk knows something else than the substituted fact."""
        self._has_failed = False
        self._outcomes: dict[int, _Outcome | None] = {}
        self._scalar = lru_cache(None, typed=True)(self._substituted_scalar)
        self._fact_at_sizes = cache(self._substituted_fact)

    def step(self, node: Node, apply_rule: RuleApplier) -> Inferred:
        old = self._earlier.step_of[node]
        # The old formulas rest on every earlier requirement, so after a failure they mean nothing.
        if not self._has_failed and self._differing.isdisjoint(node.inputs):
            if (twins := id(old.outputs)) not in self._outcomes:
                self._outcomes[twins] = self._outcome(old)
            if outcome := self._outcomes[twins]:
                return old if outcome[0] is old.outputs else Inferred(old.op, *outcome)
        step = super().step(node, apply_rule)
        self._has_failed |= step.failure is not None
        for value, before, now in zip(node.outputs, old.outputs, step.outputs):
            if value is not None and self._fact_at_sizes(before) is not now:
                self._differing.add(value)
        return step

    def _outcome(self, old: Inferred) -> _Outcome | None:
        if old.inner or old.has_open_question or old.node in self._makers or not is_plain(old):
            return None
        outputs = [fact for before in old.outputs if (fact := self._fact_at_sizes(before))]
        if len(outputs) < len(old.outputs) or any(self._may_learn_more(old, fact) for fact in outputs):
            return None
        try:
            needs = [need for need in old.needs if self._scalar(need.condition) is not True]
        except (_NoCounterpart, ArithmeticError):
            return None
        # The solver must hear of a requirement that is new, or that the numbers have changed.
        if any(need.is_new or self._scalar(need.condition) != need.condition for need in needs):
            return None
        is_same = outputs == old.outputs and len(needs) == len(old.needs)
        return (old.outputs, old.needs) if is_same else (outputs, needs)

    def _may_learn_more(self, old: Inferred, output: Fact) -> bool:
        """Whether a result's elements, or its range, may follow from its inputs' once those are numbers."""
        if output.data is not None or (output.formulas is not None and None not in output.formulas.flat):
            return False
        has_range = output.dtype is not None and output.dtype.kind in "iub" and output.extent is None
        if not has_range and not output.is_small:
            return False
        inputs = map(self._trace.fact, old.node.reads)
        return any(fact.has_elements or fact.extent is not None for fact in inputs)

    def _substituted_fact(self, fact: Fact) -> Fact | None:
        """None for a fact that is not just a shape with perhaps its integer contents."""
        if fact.data is not None:
            return self._canonical(fact)
        if (
            fact.shape is None
            or fact.columns
            or fact.choice
            or fact.approximately
            or fact.present is not True
        ):
            return None
        try:
            if fact.formulas is None:
                extent = fact.extent and Extent(*map(self._scalar, fact.extent))
                shape = tuple(map(self._simplified, fact.shape))
                is_same = (shape, extent) == (fact.shape, fact.extent)
                return self._canonical(fact if is_same else replace(fact, shape=shape, extent=extent))
            if fact.dtype is None or fact.dtype.kind not in "iub":
                return None
            elements = [None if x is None else self._simplified(x) for x in fact.formulas.flat]
            return self._canonical(Fact.holding(fact.dtype, elements, fact.formulas.shape))
        except (_NoCounterpart, ArithmeticError):
            return None

    def _simplified(self, formula: Any) -> Any:
        return formula if isinstance(formula, int) else self._trace.solver.simplify(self._scalar(formula))

    def _substituted_scalar(self, formula: Any) -> Any:
        for name in symbols_of(formula) & self._earlier_made.keys():
            if name not in self._made or self._made[name].node is not self._earlier_made[name].node:
                raise _NoCounterpart
        return substitute(formula, self._sizes)
